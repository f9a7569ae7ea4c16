"""SHAP values against XGBoost's and LightGBM's own, each on the model that it trained."""

import lightgbm as lgb
import numpy as np
import xgboost as xgb
from sklearn.datasets import make_classification
from timing import THREADS, duration, race, report, sized, summarise

from quickset.explain.dependence import interaction_strength, partial_dependence
from quickset.explain.shap import contributions, interaction_values
from quickset.interop.importers import import_model

TREES = sized(50, 2)


def against_peers(X: np.ndarray, y: np.ndarray, depth: int, n_rows: int) -> list[float]:
    shared = {"max_depth": depth, "learning_rate": 0.1, "nthread": 1, "verbosity": 0}
    xgboost = xgb.train(shared | {"objective": "binary:logistic"}, xgb.DMatrix(X, y), TREES)
    own = {"objective": "binary", "num_leaves": 2**depth, "verbosity": -1}
    lightgbm = lgb.train(shared | own, lgb.Dataset(X, y), TREES)
    xgboost.set_param({"nthread": THREADS})
    from_xgboost, from_lightgbm = import_model(xgboost), import_model(lightgbm)
    rows, few = X[:n_rows], X[: n_rows // 4]
    interaction_values(from_xgboost, X[:1])
    contributions(from_lightgbm, X[:1])
    cases = {
        "XGBoost's": {
            "quickset": lambda: contributions(from_xgboost, rows, n_jobs=THREADS),
            "xgboost": lambda: xgboost.predict(xgb.DMatrix(rows), pred_contribs=True),
        },
        "LightGBM's": {
            "quickset": lambda: contributions(from_lightgbm, rows, n_jobs=THREADS),
            "lightgbm": lambda: lightgbm.predict(rows, pred_contrib=True, num_threads=THREADS),
        },
        "interactions": {
            "quickset": lambda: interaction_values(from_xgboost, few, n_jobs=THREADS),
            "xgboost": lambda: xgboost.predict(xgb.DMatrix(few), pred_interactions=True),
        },
        "latency": {
            "quickset": lambda: contributions(from_xgboost, X[:1], n_jobs=THREADS),
            "xgboost": lambda: xgboost.predict(xgb.DMatrix(X[:1]), pred_contribs=True),
        },
    }
    ratios = []
    for name, runners in cases.items():
        seconds, results = race(runners, calls=20 if name == "latency" else 1)
        ours, theirs = results.values()
        note = f"differ by {np.abs(ours - theirs).max():.0e}"
        ratios.append(report(f"depth {depth}, {len(ours):,} row(s), {name}", seconds, note))
    seconds, _ = race(
        {
            "dependence on one column": lambda: partial_dependence(from_xgboost, X, 0),
            "on two": lambda: partial_dependence(from_xgboost, X, [0, 1]),
            "strength of all pairs": lambda: interaction_strength(from_xgboost, X),
        }
    )
    print(", ".join(f"{name} {duration(time)}" for name, time in seconds.items()))
    return ratios[:2]


def main() -> None:
    X, y = make_classification(sized(10_000, 300), 28, n_informative=20, flip_y=0.1, random_state=0)
    X = X.astype(np.float32)
    summarise("Batch contributions", against_peers(X, y, 6, 1024) + against_peers(X, y, 10, 256))


if __name__ == "__main__":
    main()
