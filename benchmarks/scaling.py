"""How a fit's cost grows with the job, and how well threads share it."""

import ctypes
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import cases
import numpy as np
import pandas as pd
from memory import in_new_process, peak_megabytes
from timing import duration, race, sized

import quickset
from quickset.data.binning import bins as binning
from quickset.data.binning import panels
from quickset.runtime import team
from quickset.runtime.jit.signatures import Routine
from quickset.runtime.threads import map_threads

BASE = {"rows": sized(50_000, 50), "columns": 20, "levels": sized(2000, 5), "trees": sized(30, 2)}


def cost(rows: int, columns: int, levels: int, trees: int) -> tuple[float, float]:
    job = cases.synthetic(rows, columns)[0]
    X = pd.DataFrame(job.X).add_prefix("x")
    X["town"] = pd.Categorical(np.random.default_rng(0).integers(levels, size=rows))
    quickset.QuicksetClassifier(n_estimators=1).fit(X[:5000], job.y[:5000]).predict(X[:5000])
    start = time.perf_counter()
    peak = peak_megabytes(
        lambda: quickset.QuicksetClassifier(n_estimators=trees).fit(X, job.y).predict(X)
    )
    return time.perf_counter() - start, peak


def growth() -> None:
    base = in_new_process(cost, *BASE.values())
    print(f"{BASE}: {duration(base[0])}, {base[1]:.0f} MB")
    for name, size in BASE.items():
        seconds, peak = np.divide(in_new_process(cost, *(BASE | {name: 10 * size}).values()), base)
        print(f"ten times the {name:8} {seconds:.1f}x the time, {peak:.1f}x the memory", flush=True)


def threads() -> None:
    for name in list(cases.HEADLINE)[:2]:
        job = cases.HEADLINE[name]()[0]

        def fit(n_jobs: int, job: Any = job) -> Any:
            return quickset.QuicksetClassifier(n_estimators=sized(100, 3), n_jobs=n_jobs).fit(
                job.X, job.y
            )

        seconds, _ = race({"one": lambda: fit(1), "two": lambda: fit(2)}, repeats=7)
        print(
            f"{name}: two threads are {seconds['one'] / seconds['two']:.2f}x one; "
            f"{serial_seconds(lambda: fit(2)) / seconds['one']:.1%} of a one-thread fit is serial",
            flush=True,
        )


def serial_seconds(fit: Callable[[], Any]) -> float:
    """The time outside the calls that have several tasks for threads."""
    shared = 0.0

    def timed(work: Callable[..., Any], count_tasks: Callable[..., int]) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            nonlocal shared
            before, start = shared, time.perf_counter()
            result = work(*args)
            if count_tasks(*args) > 1:  # from `before`, so that calls within it count once
                shared = before + time.perf_counter() - start
            return result

        return run

    compiled = team._post._c_function
    post = type(compiled)(timed(compiled, lambda *args: args[-1]))
    address = ctypes.cast(post, ctypes.c_void_p).value
    timed_map = timed(map_threads, lambda work, tasks, n_threads: len(tasks))
    with (
        patch.object(team, "_post", Routine(address, team._post.signature)),
        patch.object(binning, "map_threads", timed_map),
        patch.object(panels, "map_threads", timed_map),
    ):
        start = time.perf_counter()
        fit()
        return time.perf_counter() - start - shared


if __name__ == "__main__":
    growth()
    threads()
