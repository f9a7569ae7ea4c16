"""Default settings against CatBoost's, both run here: test loss, fit time and prediction time.

Each data set is capped at 40,000 rows. The loss is RMSE, or log loss plus 0.01 so that ratios on
nearly separable data mean something. Ratios are Quickset's over CatBoost's; the summary clips
each loss ratio to 10% and takes geometric means.
"""

import argparse
import json
import re
import warnings
from statistics import geometric_mean
from typing import Any

import catboost
import numpy as np
import pandas as pd
from timing import DATA, THREADS, race, sized

import quickset

MOST_ROWS = sized(40_000, 200)
SCORED_ROWS = sized(50_000, 100)
LOSS_FLOOR = 0.01
CLIP = 1.1


def one_split(X: pd.DataFrame, y: np.ndarray, is_test: np.ndarray, role: str, effort: float) -> Any:
    """For each library: the test rows' losses, seconds to fit, and seconds to predict."""
    plain = X.astype(dict.fromkeys(X.select_dtypes("datetime"), "int64"))  # CatBoost takes no dates
    text = [name for name in X if not pd.api.types.is_numeric_dtype(plain[name])]
    inputs = {"quickset": X, "catboost": plain.fillna(dict.fromkeys(text, "(missing)"))}
    models = {
        "quickset": getattr(quickset, f"Quickset{role}")(n_jobs=THREADS, effort=effort),
        "catboost": getattr(catboost, f"CatBoost{role}")(
            thread_count=THREADS,
            verbose=0,
            allow_writing_files=False,
            cat_features=text,
            iterations=sized(None, 5),
        ),
    }
    fits, _ = race(
        {n: lambda n=n: models[n].fit(inputs[n][~is_test], y[~is_test]) for n in models}, repeats=1
    )
    predict = {
        name: model.predict if role == "Regressor" else model.predict_proba
        for name, model in models.items()
    }
    losses = {}
    for name, model in models.items():
        predicted = predict[name](inputs[name][is_test])
        if role == "Regressor":
            losses[name] = (predicted - y[is_test]) ** 2
        else:
            truth = (predicted * (y[is_test, None] == model.classes_)).sum(axis=1)
            losses[name] = -np.log(np.maximum(truth, 1e-6))
    batches = {name: rows.iloc[np.arange(SCORED_ROWS) % len(X)] for name, rows in inputs.items()}
    scoring, _ = race({n: lambda n=n: predict[n](batches[n]) for n in models})
    return {name: (losses[name], fits[name], scoring[name]) for name in models}


def compare(entry: dict[str, Any], most_rows: int, effort: float) -> np.ndarray:
    frame = pd.read_parquet(DATA / f"{entry['name']}.parquet")
    frame = frame.iloc[np.random.RandomState(0).permutation(len(frame))[:most_rows]]
    y, is_regression = frame.pop("target").to_numpy(), entry["task"] == "regression"
    y = y * 1.0 if is_regression else np.unique(y, return_inverse=True)[1]
    n_folds, n_used = (4, 1) if len(y) > 10_000 else (5, 5 if len(y) < 3000 else 3)
    role = "Regressor" if is_regression else "Classifier"
    folds = np.arange(len(y)) % n_folds
    splits = [one_split(frame, y, folds == fold, role, effort) for fold in range(n_used)]
    figures = []
    for name in ("quickset", "catboost"):
        losses, fits, scorings = zip(*(split[name] for split in splits), strict=True)
        loss = np.concatenate(losses).mean()
        figures.append(
            [loss**0.5 if is_regression else loss + LOSS_FLOOR, np.mean(fits), np.mean(scorings)]
        )
    ratios = np.divide(*figures)
    print(
        f"{entry['name']:16} loss {ratios[0]:.3f}  fit {ratios[1]:.2f} ({figures[0][1]:.2f} s)  "
        f"predict {ratios[2]:.2f}",
        flush=True,
    )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that data set names must contain")
    parser.add_argument("--rows", type=int, default=MOST_ROWS)
    parser.add_argument("--effort", type=float, default=1.0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", quickset.QuicksetWarning)  # of levels in the test rows alone
    rows = np.random.default_rng(0).random((500, 3))
    for n_classes in (2, 3):  # compile, as `quickset warmup` would have
        frame = pd.DataFrame({"x": rows[:, 0], "kind": (rows[:, 1] * 50).astype(int).astype(str)})
        quickset.QuicksetClassifier().fit(frame, (rows[:, 2] * n_classes).astype(int)).predict(
            frame
        )
    quickset.QuicksetRegressor().fit(rows, rows[:, 0])
    entries = [
        entry
        for entry in json.loads((DATA / "manifest.json").read_text())
        if re.search(args.only, entry["name"]) and not entry["exposure"] and entry["columns"] < 500
    ]
    loss, fit, scoring = np.transpose([compare(entry, args.rows, args.effort) for entry in entries])
    print(
        f"loss {geometric_mean(loss.clip(1 / CLIP, CLIP)):.3f}, lower on {(loss < 1).sum()} of "
        f"{len(loss)}, worst {loss.max():.3f}; fit {geometric_mean(fit):.2f}; "
        f"predict {geometric_mean(scoring):.2f}, worst {scoring.max():.2f}"
    )


if __name__ == "__main__":
    main()
