"""Race Quickset's estimators against XGBoost, LightGBM, CatBoost and oneDAL.

Runs alternate, on two threads, with binning included. A ratio is the fastest peer's time over
Quickset's, and "loss" is each one's test loss over the median of the peers'.
"""

import argparse
import re
import warnings
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import cases
import numpy as np
import peers
from chart import write_chart
from timing import race, report, sized, summarise

BATCHES = (1, 100, 10_000, 1_000_000)
MOST_BATCH_VALUES = sized(30_000_000, 10_000)
# A peer this many times slower than the fastest is not timed again.
OUT_OF_THE_RACE = 1.4


def held_out_loss(predicted: np.ndarray, y: np.ndarray) -> float:
    if predicted.ndim == 1:
        return float(np.sqrt(np.mean((predicted - y) ** 2)))
    return float(-np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-9)).mean())


def rows_of(X: Any, count: int) -> Any:
    """`count` rows in X's own form, repeating them if need be."""
    rows = np.arange(count) % X.shape[0]
    taken = X.iloc[rows] if hasattr(X, "iloc") else X[rows]
    return np.asfortranarray(taken) if isinstance(X, np.ndarray) and np.isfortran(X) else taken


def contest(runners: dict[str, Any], repeats: int, seconds: dict[str, float]) -> dict[str, float]:
    """Time again those whose first `seconds` were close, each for at least 20 ms at a go."""
    fastest = min(time for name, time in seconds.items() if name != "quickset")
    close = [n for n in runners if n == "quickset" or seconds[n] < OUT_OF_THE_RACE * fastest]
    calls = max(1, int(0.02 / fastest))
    return seconds | race({name: runners[name] for name in close}, repeats, calls)[0]


def run_case(name: str, case: cases.Case, repeats: int, ratios: dict[str, list[float]]) -> None:
    job, X_test, y_test = case
    fits = {library: partial(fit, job) for library, fit in peers.libraries(job).items()}
    peers.fit_quickset(job.briefly())(X_test)  # compile, as `quickset warmup` would have
    seconds, models = race(fits, repeats=1)
    losses = {
        library: held_out_loss(predict(X_test), y_test) for library, predict in models.items()
    }
    usual = median(loss for library, loss in losses.items() if library != "quickset")
    seconds = contest(fits, repeats, seconds)
    ratios["fit"].append(report(f"{name}: fit", seconds))
    print("  loss", ", ".join(f"{library} {loss / usual:.3f}" for library, loss in losses.items()))
    del models["quantized"]  # predicts as LightGBM does
    leaders: list[str] = []
    for count in BATCHES:
        X = rows_of(X_test, min(count, MOST_BATCH_VALUES // X_test.shape[1]))
        scorers = {library: partial(predict, X) for library, predict in models.items()}
        if count == BATCHES[-1]:  # the slow ones have shown themselves at the size before
            scorers = {library: scorers[library] for library in ["quickset", *leaders]}
        calls = 20 if count <= 100 else 1  # a single short call would time only cold caches
        trials = (race(scorers, 1, calls)[0] for _ in range(2))
        first = min(trials, key=lambda times: sum(times.values()))
        seconds = contest(scorers, repeats + 2, first)
        leaders = sorted(set(seconds) - {"quickset"}, key=seconds.__getitem__)[:2]
        ratio = report(f"  predict {X.shape[0]:,}", seconds)
        ratios[f"predict {count:,}"].append(ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="add real data and other shapes")
    parser.add_argument("--only", default="", help="a pattern that case names must contain")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios: dict[str, list[float]] = {"fit": []} | {f"predict {n:,}": [] for n in BATCHES}
    known = cases.HEADLINE | (cases.WIDER if args.all or args.only else {})
    names = [name for name in known if re.search(args.only, name)]
    for name in names:
        run_case(name, known[name](), args.repeats, ratios)
    for title, values in ratios.items():
        summarise(title, values)
    if args.chart:
        pairs = zip(names, ratios["fit"], ratios[f"predict {BATCHES[-1]:,}"], strict=True)
        write_chart(args.chart, ["fit", "batch prediction"], {name: both for name, *both in pairs})


if __name__ == "__main__":
    main()
