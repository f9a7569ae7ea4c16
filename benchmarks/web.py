"""How fast `quickset ui` answers while a job trains, and whether it bears many scoring clients."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from timing import duration, sized

import quickset

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import serving

REPEATS, CLIENTS, CALLS = sized((10, 50, 20), (1, 4, 2))
PAGE_LIMIT = 0.2
PAGES = (
    "/data", "/data/wide", "/train?data=wide", "/jobs", "/jobs/{job}", "/jobs/{job}/live",
    "/models", "/models/wide", "/models/wide/java", "/models/letters", "/models/letters/java",
    "/models/letters/score", "/grids/search", "/api",
)  # fmt: skip


def table(n_rows: int, n_columns: int, n_classes: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(2)
    signal = values[:, :8].sum(axis=1) + values[:, 0] * values[:, 1]
    frame = pd.DataFrame(values).add_prefix("x")
    return frame.assign(y=pd.qcut(signal, n_classes, labels=False))


def fill(workspace: quickset.Workspace) -> dict[str, float]:
    """A 784-column and a 26-class model, and a leaderboard. Returns a row to score."""
    tables = {
        "wide": table(*sized((2000, 784), (200, 10)), 2),
        "letters": table(sized(20_000, 1000), 16, 26),
    }
    shared = {"response": "y", "classification": True, "holdout_fraction": 0.2}
    for name, frame in tables.items():
        workspace.add_data(name, frame)
        quickset.train(
            name, workspace=workspace, destination=name, n_estimators=sized(20, 2), **shared
        )
    quickset.grid(
        "wide",
        workspace=workspace,
        destination="search",
        n_estimators=sized("1:20", "1:2"),
        max_depth=2,
        **shared,
    )
    return tables["letters"].iloc[0].to_dict()


def time_pages(server, job: str) -> None:
    slowest = 0.0
    for page in PAGES:
        seconds = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            server.get(page.format(job=job)).raise_for_status()
            seconds.append(time.perf_counter() - start)
        slowest = max(slowest, *seconds)
        print(
            f"{page:24} median {duration(np.median(seconds)):>8}  worst {duration(max(seconds)):>8}"
        )
    print(
        f"Slowest answer, first visits included: {duration(slowest)} (goal: {duration(PAGE_LIMIT)})"
    )


def time_scoring(server, row: dict[str, float]) -> int:
    def call(_: int) -> tuple[float, int, str]:
        start = time.perf_counter()
        answer = server.post("/api/models/letters/predict", json={"rows": [row]})
        return time.perf_counter() - start, answer.status_code, answer.text

    expected, start = call(0)[2], time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        results = list(clients.map(call, range(CLIENTS * CALLS)))
    rate = len(results) / (time.perf_counter() - start)
    errors = sum(result[1:] != (200, expected) for result in results)
    median, tail = map(duration, np.quantile([result[0] for result in results], [0.5, 0.99]))
    print(f"{CLIENTS} clients, {len(results):,} requests: {errors} errors")
    print(f"{rate:,.0f} requests a second, median {median}, 99th percentile {tail}")
    return errors


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        row = fill(quickset.Workspace(folder))
        with serving(folder) as server:
            endless = {"n_estimators": 1_000_000, "learning_rate": 0.001, "max_depth": 3}
            job = server.start("letters", response="y", classification=False, **endless)
            server.wait(job, lambda status: status["done"] > 0)
            time_pages(server, job)
            errors = time_scoring(server, row)
            assert server.wait(job, lambda _: True)["state"] == "running", "the job ended too soon"
            server.post(f"/api/jobs/{job}/stop")
            server.wait(job)
    return int(errors > 0)


if __name__ == "__main__":
    sys.exit(main())
