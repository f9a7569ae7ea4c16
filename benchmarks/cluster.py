"""Training on Dask and from files: `python benchmarks/cluster.py race | memory | traffic`.

race     two one-thread workers against xgboost.dask, lightgbm.dask and our own two threads
memory   the peak memory of `quickset train` on a folder of Parquet files
traffic  the bytes that a worker sends, and the times it meets the others, for each tree

This file is not called distributed.py, which would hide Dask's package from every benchmark.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from cases import synthetic
from timing import THREADS, duration, race, report, sized

import quickset

COLUMNS, DEPTH, RATE = 28, 6, 0.1
ROWS = {"race": 5_000_000, "memory": 20_000_000, "traffic": 200_000}
ROWS_PER_FILE = 1_000_000
LOOPBACK = "127.0.0.1"


def local_cluster(n_workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host=LOOPBACK,
        memory_limit=0,
        silence_logs=logging.ERROR,
        dashboard_address=None,
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
    )


def on_workers(client: Any, values: np.ndarray) -> Any:
    """An equal run of the rows on each worker, as one Dask array."""
    import dask.array as da

    workers = sorted(client.nthreads())
    parts = zip(np.array_split(values, len(workers)), workers, strict=True)
    blocks = [
        da.from_delayed(client.scatter(part, workers=[address]), part.shape, part.dtype)
        for part, address in parts
    ]
    return da.concatenate(blocks).persist()


def run_race(n_rows: int, n_trees: int, repeats: int) -> None:
    import lightgbm
    import xgboost.dask
    from sklearn.metrics import log_loss
    from xgboost.collective import Config

    job, test_X, test_y = synthetic(n_rows, COLUMNS)
    shared = {"max_depth": DEPTH, "learning_rate": RATE}

    def runners(X: Any, y: Any, trees: int, rows: slice = slice(None)) -> dict[str, Any]:
        def ours() -> Any:
            return quickset.QuicksetClassifier(n_estimators=trees, n_jobs=THREADS, **shared)

        def theirs() -> Any:
            options = {"num_leaves": 2**DEPTH, "reg_lambda": 1.0, "verbose": -1} | shared
            return lightgbm.DaskLGBMClassifier(n_estimators=trees, **options).fit(X, y).to_local()

        def xgb() -> Any:
            options = shared | {"objective": "binary:logistic", "tree_method": "hist"}
            matrix = xgboost.dask.DaskQuantileDMatrix(client, X, y)
            tracker = Config(tracker_host_ip=LOOPBACK)
            return xgboost.dask.train(client, options, matrix, trees, coll_cfg=tracker)["booster"]

        return {
            "quickset": lambda: ours().fit(X, y).predict_proba,
            "xgboost.dask": lambda: xgb().inplace_predict,
            "lightgbm.dask": lambda: theirs().predict_proba,
            "threads": lambda: ours().fit(job.X[rows], job.y[rows]).predict_proba,
        }

    with local_cluster(THREADS) as cluster, cluster.get_client() as client:
        few = slice(20_000)
        race(runners(on_workers(client, job.X[few]), on_workers(client, job.y[few]), 2, few), 1)
        X, y = on_workers(client, job.X), on_workers(client, job.y)
        seconds, predictors = race(runners(X, y, n_trees), repeats)
    losses = {name: log_loss(test_y, predict(test_X)) for name, predict in predictors.items()}
    threads = seconds.pop("threads")
    note = "log loss " + ", ".join(f"{loss:.4f}" for loss in losses.values())
    report(f"{n_rows:,} x {COLUMNS}, {n_trees} trees", seconds, note)
    ratio = seconds["quickset"] / threads
    print(f"Our workers take {ratio:.2f} times as long as our threads, {duration(threads)}")


def write_parts(folder: Path, n_rows: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number, first in enumerate(range(0, n_rows, ROWS_PER_FILE)):
        rng, size = np.random.default_rng(number), min(ROWS_PER_FILE, n_rows - first)
        X = rng.standard_normal((COLUMNS, size), np.float32)
        y = X[0] * X[1] + np.sin(2 * X[2]) + X[3:12].sum(axis=0) / 3 + rng.normal(size=size) > 0
        columns = {f"x{index}": values for index, values in enumerate(X)} | {"y": y.astype(int)}
        pq.write_table(pa.table(columns), folder / f"part-{number}.parquet", use_dictionary=False)


def run_memory(n_rows: int, n_trees: int, flags: list[str]) -> None:
    with TemporaryDirectory() as folder:
        # A child's peak starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_parts, Path(folder), n_rows).result()
        program = [sys.executable, "-c", "from quickset.cli import main; main()"]
        words = ["train", folder, "--response", "y", "--n-estimators", str(n_trees), *flags]
        started = time.perf_counter()
        child = subprocess.Popen([*program, *words, "--output", f"{folder}/model.qs"])
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("Training failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = duration(time.perf_counter() - started)
    print(f"{n_rows:,} x {COLUMNS}, {n_trees} trees: {peak / 1e9:.2f} GB at the peak, {seconds}")


def run_traffic(n_rows: int, n_trees: int) -> None:
    from dataclasses import replace

    from quickset.data.targets import Targets
    from quickset.distributed.driver import run_job
    from quickset.distributed.partitions import Partitions
    from quickset.training.checks import checked_settings
    from quickset.training.fitting import fit_model
    from quickset.training.rows.dataset import prepare
    from quickset.training.session import FitControl

    options = checked_settings({"n_estimators": n_trees + 1, "n_jobs": 1}, "classification")

    def measured(context: Any) -> Any:
        communicator, counts = context.communicator, []
        data = prepare(context.shares[0], options, communicator=communicator)
        for size in (1, 1, n_trees + 1):
            fit_model(
                data, replace(options, n_estimators=size), FitControl(None, context.callbacks)
            )
            counts.append((communicator.bytes_sent, communicator.n_meetings))
        started = time.perf_counter()
        for _ in range(200):
            communicator.count(1)
        per_tree = np.diff(counts, 2, axis=0)[0] / n_trees
        return counts[0][0], *per_tree, (time.perf_counter() - started) / 200

    job = synthetic(n_rows, COLUMNS)[0]
    for n_workers in sized((2, 4), (2,)):
        with local_cluster(n_workers) as cluster, cluster.get_client() as client:
            rows = on_workers(client, job.X), Targets(on_workers(client, job.y))
            start, sent, meetings, latency = np.max(
                run_job(client, measured, [Partitions(*rows)]), 0
            )
        print(
            f"{n_workers} workers: a tree costs each {sent / 1e6:.2f} MB and {meetings:.1f} "
            f"meetings of {duration(latency)}, after at most {start / 1e6:.1f} MB to start"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Other flags go to `quickset train`.")
    parser.add_argument("what", choices=ROWS)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    given, flags = parser.parse_known_args()
    size = given.rows or ROWS[given.what], given.trees
    if given.what == "race":
        run_race(*size, given.repeats)
    elif given.what == "memory":
        run_memory(*size, flags)
    else:
        run_traffic(*size)
