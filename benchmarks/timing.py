"""What every benchmark shares: alternating runs, and one way to print a ratio."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, TypeVar

Size = TypeVar("Size")

THREADS = 2
# The tests run each benchmark once on very little, to show that it still works.
IS_TRIAL = bool(os.environ.get("QUICKSET_BENCHMARK_TRIAL"))
DATA = Path(__file__).parents[2] / "shared" / "data"
# Peers' OpenMP threads spin for a while after a call, which would slow the next runner.
SETTLE_SECONDS = 0 if IS_TRIAL else 0.03


def sized(full: Size, in_trial: Size) -> Size:
    return in_trial if IS_TRIAL else full


def race(
    runners: dict[str, Callable[[], Any]], repeats: int = 3, calls: int = 1
) -> tuple[dict[str, float], dict[str, Any]]:
    """Each runner's median seconds per call over alternating runs, and its last result."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    results, (repeats, calls) = {}, sized((repeats, calls), (1, 1))
    for _ in range(repeats):
        for name, run in runners.items():
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            for _ in range(calls):
                results[name] = run()
            seconds[name].append((time.perf_counter() - start) / calls)
    return {name: median(times) for name, times in seconds.items()}, results


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def report(case: str, seconds: dict[str, float], note: str = "") -> float:
    """Print and return how many times as fast as the fastest peer Quickset is."""
    peers = {name: time for name, time in seconds.items() if name != "quickset"}
    ratio = min(peers.values()) / seconds["quickset"]
    times = ", ".join(f"{name} {duration(time)}" for name, time in seconds.items())
    print(f"{case:38} {ratio:5.2f}x  {times}  {note}".rstrip(), flush=True)
    return ratio


def summarise(title: str, ratios: list[float]) -> None:
    print(f"{title}: geometric mean {geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x\n")
