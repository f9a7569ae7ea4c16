"""How soon the default fit reaches the test loss of a well-set LightGBM.

Each table is fitted three times: by LightGBM, by the default with a fifth of that time as its
limit, and by the default with no limit. `--shapes` instead fits very wide and many-class tables,
with and without a limit of three seconds; add `--peer` to time LightGBM's default on them too.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from cases import real, synthetic
from sklearn.metrics import log_loss, mean_poisson_deviance
from timing import DATA, THREADS, sized

import quickset


@dataclass(frozen=True)
class Task:
    X: Any
    y: np.ndarray
    test_X: Any
    test_y: np.ndarray
    lightgbm: dict[str, Any] = field(default_factory=dict)
    exposures: tuple[np.ndarray, np.ndarray] | None = None


def _of_case(case: Any, **settings: Any) -> Task:
    job, X, y = case
    return Task(
        job.X[: sized(None, 3000)],
        job.y[: sized(None, 3000)],
        X[: sized(None, 500)],
        y[: sized(None, 500)],
        settings,
    )


def _claims(**settings: Any) -> Task:
    frame = pd.read_parquet(DATA / "fremtpl2.parquet").sample(frac=sized(1, 0.01), random_state=0)
    y, exposure = frame.pop("target").to_numpy(), frame.pop("Exposure").to_numpy()
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    cut = len(frame) * 4 // 5
    return Task(
        frame[:cut], y[:cut], frame[cut:], y[cut:], settings, (exposure[:cut], exposure[cut:])
    )


def _many_columns() -> Task:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, sized(20_000, 20)), np.float32)
    y = X[:, :10] @ np.linspace(1, 0.3, 10) + rng.normal(size=len(X)) > 0
    return Task(X[:1000], y[:1000], X[1000:], y[1000:])


def _many_classes() -> Task:
    rng, (n_rows, n_classes) = np.random.default_rng(0), sized((20_000, 1000), (400, 4))
    y = np.arange(n_rows * 5 // 4) % n_classes
    X = rng.normal(size=(n_classes, 20))[y] + 0.7 * rng.normal(size=(len(y), 20))
    return Task(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


QUANTIZED = {"num_leaves": 63, "n_estimators": 500, "use_quantized_grad": True}
TASKS: dict[str, Callable[[], Task]] = {
    "1,000,000 x 28": lambda: _of_case(synthetic(sized(1_000_000, 3000), 28), **QUANTIZED),
    "200,000 x 120": lambda: _of_case(synthetic(sized(200_000, 3000), 120), **QUANTIZED),
    "covertype": lambda: _of_case(
        real("covertype"), num_leaves=255, n_estimators=150, reg_lambda=1
    ),
    "fremtpl2": partial(
        _claims, num_leaves=31, n_estimators=300, learning_rate=0.05, min_child_samples=100
    ),
}
SHAPES = {"1,000 x 20,000": _many_columns, "20,000 x 20, 1,000 classes": _many_classes}


def _timed_classifier(model: Any, task: Task) -> tuple[float, float]:
    start = time.perf_counter()
    model.fit(task.X, task.y)
    seconds = time.perf_counter() - start
    return seconds, log_loss(task.test_y, model.predict_proba(task.test_X), labels=model.classes_)


def fit_lightgbm(task: Task) -> tuple[float, float]:
    settings = {"n_jobs": THREADS, "verbose": -1} | task.lightgbm | sized({}, {"n_estimators": 3})
    if task.exposures is None:
        return _timed_classifier(lightgbm.LGBMClassifier(**settings), task)
    model, start = lightgbm.LGBMRegressor(objective="poisson", **settings), time.perf_counter()
    model.fit(task.X, task.y / task.exposures[0], sample_weight=task.exposures[0])
    seconds, claims = time.perf_counter() - start, model.predict(task.test_X) * task.exposures[1]
    return seconds, mean_poisson_deviance(task.test_y, claims)


def fit_quickset(task: Task, limit: float | None) -> tuple[float, float]:
    settings = {"n_jobs": THREADS, "time_limit": limit, "effort": sized(1, 0.05)}
    if task.exposures is None:
        return _timed_classifier(quickset.QuicksetClassifier(**settings), task)
    model, start = quickset.QuicksetRegressor(loss="poisson", **settings), time.perf_counter()
    model.fit(task.X, task.y, exposure=task.exposures[0])
    seconds = time.perf_counter() - start
    claims = model.predict(task.test_X, exposure=task.exposures[1])
    return seconds, mean_poisson_deviance(task.test_y, claims)


def show(name: str, what: str, result: tuple[float, float]) -> None:
    print(f"{name:28} {what:22} {result[0]:6.1f} s  test loss {result[1]:.5f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of a table's name")
    parser.add_argument("--shapes", action="store_true")
    parser.add_argument("--peer", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, make in (SHAPES if args.shapes else TASKS).items():
        if args.only not in name:
            continue
        task = make()
        fit_quickset(task, 0.1)  # loads or compiles the kernels
        limit = 3.0
        if not args.shapes:
            show(name, "lightgbm", peer := fit_lightgbm(task))
            limit = peer[0] / 5
        elif args.peer:
            show(name, "lightgbm", fit_lightgbm(task))
        show(name, f"default, limit {limit:.1f} s", fit_quickset(task, limit))
        show(name, "default", fit_quickset(task, None))


if __name__ == "__main__":
    main()
