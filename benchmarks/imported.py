"""Importing XGBoost and LightGBM models and predicting with them, against oneDAL."""

import daal4py
import lightgbm as lgb
import numpy as np
import xgboost as xgb
from sklearn.datasets import make_classification
from timing import THREADS, race, report, sized, summarise

from quickset.interop.importers import import_model
from quickset.model.prediction import predictions, raw_scores

SHAPES = sized([(100, 6), (100, 10), (1000, 6)], [(10, 3)])  # trees and depth


def compare(library: str, X: np.ndarray, y: np.ndarray, n_trees: int, depth: int) -> float:
    shared = {
        "n_estimators": n_trees,
        "max_depth": depth,
        "learning_rate": 5 / n_trees,
        "n_jobs": 1,
    }
    if library == "xgboost":
        source = xgb.XGBClassifier(**shared)
    else:
        source = lgb.LGBMClassifier(**shared, num_leaves=2**depth, verbose=-1)
    source.fit(X[:5000], y[:5000])
    case, rows = f"{library}, {n_trees} trees, depth {depth}", X[: 10_000_000 // n_trees]
    seconds, models = race(
        {
            "quickset": lambda: import_model(source),
            "onedal": lambda: daal4py.mb.convert_model(source),
        },
        repeats=1,
    )
    report(f"{case}: import", seconds)
    ours, onedal = models.values()
    raw_scores(ours, rows)
    seconds, results = race(
        {
            "quickset": lambda: predictions(ours, raw_scores(ours, rows, n_jobs=THREADS)),
            "onedal": lambda: onedal.predict_proba(rows),
        }
    )
    error = np.abs(results["quickset"][:5000] - source.predict_proba(rows[:5000])).max()
    return report(f"{case}: predict", seconds, f"differs from the source by {error:.0e}")


def main() -> None:
    daal4py.daalinit(THREADS)
    X, y = make_classification(
        sized(100_000, 300), 28, n_informative=20, flip_y=0.1, random_state=0
    )
    X = X.astype(np.float32)
    ratios = [compare(name, X, y, *shape) for name in ("xgboost", "lightgbm") for shape in SHAPES]
    summarise("Prediction with imported models", ratios)


if __name__ == "__main__":
    main()
