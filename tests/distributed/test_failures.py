"""A cluster that freezes or goes away gives a model or an error, and never a hang."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clusters import local_client
from tables import numeric

import quickset
from quickset import QuicksetRegressor
from quickset.distributed import relay
from quickset.distributed.errors import ClusterError
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError

X, Y = numeric(900)
ROWS = da.from_array(X, (150, 5)), da.from_array(Y, 150)


def fitted(rows, callbacks=(), **params):
    model = QuicksetRegressor(**{"n_estimators": 4} | params)
    return model_bytes(model.fit(*rows, callbacks=callbacks).model_)


def test_without_a_client_the_fit_runs_here():
    assert fitted(ROWS) == fitted((X, Y))


def test_five_workers_that_share_a_process():
    with local_client(5, processes=False, protocol="tcp://"):
        assert fitted(ROWS) == fitted((X, Y))


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs job control")
def test_a_frozen_worker_is_given_up():
    with local_client(2) as client:
        pid = max(client.run(os.getpid).items())[1]

        def freeze(progress):
            if progress.iteration == 2:
                os.kill(pid, signal.SIGSTOP)
                # What the scheduler does once worker-ttl has passed.
                client.sync(
                    client.cluster.scheduler.remove_worker,
                    max(client.nthreads()),
                    stimulus_id="frozen",
                )

        try:
            assert fitted(ROWS, [freeze]) == fitted((X, Y))
        finally:
            os.kill(pid, signal.SIGCONT)


def test_a_lost_scheduler_gives_an_error_and_the_checkpoint(monkeypatch):
    monkeypatch.setattr(relay, "SAVE_SECONDS", 0)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        local_client(2, processes=False, protocol="tcp://") as client,
    ):

        def close(progress):
            if progress.iteration == 3:
                client.sync(client.cluster.scheduler.close)

        with pytest.raises(ClusterError) as failure:
            fitted(ROWS, [close], n_estimators=50)
    assert failure.value.checkpoint.forest.n_iterations == 2


def test_a_worker_that_keeps_dying_ends_the_fit():
    def fatal(y, raw):
        os._exit(1)

    with local_client(1), pytest.raises(ClusterError, match="failed 3 times"):
        fitted(ROWS, loss=fatal)


def test_too_many_rows_are_refused_before_any_is_computed(tmp_path):
    never = da.zeros((2**31, 2), chunks=(2**24, 2)).map_blocks(lambda _: 1 / 0, dtype=float)
    with pytest.raises(DataError, match=r"2,147,483,648 rows.* limit"):
        fitted((never, never[:, 0]))
    pq.write_table(pa.table({"x": pa.nulls(2**23), "y": pa.nulls(2**23)}), tmp_path / "t.parquet")
    for number in range(255):
        (tmp_path / f"{number}.parquet").hardlink_to(tmp_path / "t.parquet")
    rows = dd.read_parquet(tmp_path)
    with pytest.raises(DataError, match=r"2,147,483,648 rows.* limit"):
        fitted((rows[["x"]], rows.y))


def test_an_adaptive_cluster_starts_from_no_workers(tmp_path):
    table = pd.DataFrame(X).add_prefix("c").assign(y=Y)
    table.to_parquet(path := tmp_path / "rows.parquet")
    options = {"n_estimators": 2, "n_folds": 2, "low_memory": True, "importance": False}
    expected = quickset.train(path, "y", **options).metrics
    for work in (
        lambda: fitted(ROWS) == fitted((X, Y)),
        lambda: quickset.train(path, "y", scheduler=client, **options).metrics == expected,
    ):
        with local_client(0, processes=False, protocol="tcp://") as client:
            client.cluster.adapt(minimum=0, maximum=2, interval="200ms")
            assert work()
