"""Tuned settings of LightGBM and XGBoost, through `params_from`: test loss and fit time.

The loss is RMSE or log loss, and its ratio is Quickset's over the source's. Each library gets the
same frame, with text as pandas categories. Where rows or columns are sampled, a single ratio also
holds the luck of the draw, which `--seeds` averages away.
"""

import argparse
import re
import warnings
from statistics import geometric_mean
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import log_loss, root_mean_squared_error
from timing import DATA, THREADS, race, sized

import quickset

MOST_ROWS = 20_000
TOLERANCE = 1.01
SETS = {
    "adult": "Classifier",
    "give_me_credit": "Classifier",
    "magic": "Classifier",
    "california": "Regressor",
    "protein_casp": "Regressor",
}
# fmt: off
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "lightgbm": [
        {},
        {"n_estimators": 300, "learning_rate": 0.03, "num_leaves": 63, "min_child_samples": 50},
        {"n_estimators": 200, "learning_rate": 0.05, "colsample_bytree": 0.8, "subsample": 0.8,
         "subsample_freq": 1},
        {"n_estimators": 400, "num_leaves": 15, "max_depth": 4, "reg_lambda": 5},
        {"n_estimators": 150, "learning_rate": 0.05, "num_leaves": 127, "min_child_samples": 100,
         "reg_alpha": 1, "reg_lambda": 1},
        {"n_estimators": 300, "learning_rate": 0.05, "colsample_bytree": 0.9, "subsample": 0.8,
         "subsample_freq": 5},
        {"n_estimators": 200, "max_depth": 7, "num_leaves": 50, "min_child_weight": 10,
         "min_split_gain": 0.1},
        {"n_estimators": 500, "learning_rate": 0.02, "num_leaves": 34, "max_depth": 8,
         "colsample_bytree": 0.6, "reg_alpha": 0.04, "reg_lambda": 0.07, "min_child_weight": 40},
        {"n_estimators": 200, "max_bin": 63, "num_leaves": 20, "feature_fraction_bynode": 0.5},
        {"n_estimators": 200, "learning_rate": 0.05, "max_bin": 511, "subsample": 0.7,
         "reg_lambda": 10},
    ],
    "xgboost": [
        {},
        {"n_estimators": 300, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.8},
        {"n_estimators": 400, "learning_rate": 0.1, "max_depth": 3},
        {"n_estimators": 200, "learning_rate": 0.05, "max_depth": 8, "min_child_weight": 50},
        {"n_estimators": 200, "learning_rate": 0.1, "max_depth": 5, "gamma": 1,
         "min_child_weight": 5},
        {"n_estimators": 300, "learning_rate": 0.05, "max_depth": 7, "reg_alpha": 2,
         "reg_lambda": 10, "subsample": 0.7},
        {"n_estimators": 150, "learning_rate": 0.05, "max_depth": 10, "min_child_weight": 10,
         "colsample_bytree": 0.7, "colsample_bylevel": 0.7},
        {"n_estimators": 200, "learning_rate": 0.05, "grow_policy": "lossguide", "max_depth": 0,
         "max_leaves": 48},
        {"n_estimators": 500, "learning_rate": 0.02, "max_depth": 4, "min_child_weight": 3,
         "subsample": 0.9, "colsample_bynode": 0.5},
        {"n_estimators": 200, "learning_rate": 0.1, "max_bin": 64, "max_delta_step": 1},
    ],
}
# fmt: on


def source_of(library: str, role: str, options: dict[str, Any]) -> Any:
    if library == "lightgbm":
        return getattr(lightgbm, f"LGBM{role}")(verbose=-1, **options)
    return getattr(xgboost, f"XGB{role}")(enable_categorical=True, **options)


def rows_of(name: str, role: str, most_rows: int) -> tuple[Any, Any, Any, Any]:
    """Up to `most_rows` to train on, and the rest, a quarter at least, to test on."""
    frame = pd.read_parquet(DATA / f"{name}.parquet").sample(frac=1, random_state=0)
    frame = frame[: 3 * most_rows]
    y = frame.pop("target").to_numpy()
    y = y * 1.0 if role == "Regressor" else np.unique(y, return_inverse=True)[1]
    texts = [column for column in frame if not pd.api.types.is_numeric_dtype(frame[column])]
    frame, cut = frame.astype(dict.fromkeys(texts, "category")), min(most_rows, len(y) * 3 // 4)
    return frame[:cut], y[:cut], frame[cut:], y[cut:]


def compare(library: str, role: str, rows: Any, options: dict[str, Any]) -> list[float]:
    """Our loss and the source's, then our seconds and the source's."""
    X, y, test_X, test_y = rows
    ours = getattr(quickset, f"Quickset{role}")(**quickset.params_from(library, options))
    source = source_of(library, role, options)
    seconds, _ = race({"ours": lambda: ours.fit(X, y), "source": lambda: source.fit(X, y)}, 1)
    losses = [
        root_mean_squared_error(test_y, model.predict(test_X))
        if role == "Regressor"
        else log_loss(test_y, model.predict_proba(test_X))
        for model in (ours, source)
    ]
    return [*losses, *seconds.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that 'library set' must contain")
    parser.add_argument("--rows", type=int, default=sized(MOST_ROWS, 500))
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Values at levels that were unseen")
    for library, settings in SETTINGS.items():
        ratios = []
        for name, role in SETS.items():
            if not re.search(args.only, f"{library} {name}"):
                continue
            rows, figures = rows_of(name, role, args.rows), []
            for options in settings:
                options = options | {"n_jobs": args.threads} | sized({}, {"n_estimators": 3})
                brief = quickset.params_from(library, options | {"n_estimators": 2})
                getattr(quickset, f"Quickset{role}")(**brief).fit(*rows[:2])  # loads its kernels
                seeded = [options | {"random_state": seed} for seed in range(args.seeds)]
                figures.append(np.mean([compare(library, role, rows, o) for o in seeded], axis=0))
            ours, theirs, our_seconds, their_seconds = np.transpose(figures)
            ratios.append([ours / theirs, their_seconds / our_seconds])
            print(f"{library} {name:15} loss", *(f"{100 * r - 100:+5.1f}%" for r in ratios[-1][0]))
            print(f"{'':{len(library) + 15}} speed", *(f"{r:5.1f}x" for r in ratios[-1][1]))
        if ratios:
            loss, speed = np.concatenate(ratios, axis=1)
            print(
                f"{library}: loss {geometric_mean(loss):.4f}, worst {loss.max():.4f}, over "
                f"{TOLERANCE} in {(loss > TOLERANCE).sum()} of {len(loss)}; fit "
                f"{geometric_mean(speed):.2f}x as fast, worst {speed.min():.2f}x\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
