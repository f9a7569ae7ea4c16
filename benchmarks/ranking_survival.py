"""Ranking and survival fits against LightGBM and XGBoost, at matched settings.

Every library grows as many trees of depth 6 on 255 bins, and its time includes binning.
"""

import argparse
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import xgboost
from sklearn.metrics import ndcg_score
from timing import THREADS, race, report, sized

import quickset

N_COLUMNS, QUERY_ROWS, TEST_ROWS, RATE, DEPTH = 28, 100, 20_000, 0.1, 6
PAIRED_ROWS = 3000  # of the test rows, for the concordance


def table(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and a noisy signal whose last TEST_ROWS are for testing."""
    draw = np.random.default_rng(0)
    X = draw.standard_normal((n_rows + TEST_ROWS, N_COLUMNS), np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 0.3 * X[:, 4:8].sum(axis=1)
    return X, 0.6 * (signal + draw.normal(size=len(X)))


def ours(kind: Any, args: Any, **params: Any) -> Any:
    shape = {"learning_rate": RATE, "max_depth": DEPTH, "min_samples_leaf": 20}
    return kind(n_estimators=args.trees, n_jobs=args.threads, **shape, **params)


def theirs(args: Any, X: np.ndarray, params: dict[str, Any], **labels: Any) -> Any:
    rows = xgboost.QuantileDMatrix(X, max_bin=255, nthread=args.threads, **labels)
    shape = {"eta": RATE, "max_depth": DEPTH, "max_bin": 255, "nthread": args.threads}
    return xgboost.train(shape | params, rows, args.trees)


def scores_of(model: Any, X: np.ndarray) -> np.ndarray:
    return getattr(model, "inplace_predict", model.predict)(X)


def ranking(args: Any) -> None:
    n = args.rows
    X, signal = table(n)
    grades, query = np.clip(np.round(signal), 0, 4), np.arange(n) // QUERY_ROWS
    ranker = ours(quickset.QuicksetRanker, args, loss="lambdamart")
    ranker.fit(X[:5000], grades[:5000], query=np.arange(len(X[:5000])) // 50)  # loads its kernels
    light = lightgbm.LGBMRanker(
        n_estimators=args.trees,
        max_depth=DEPTH,
        num_leaves=2**DEPTH,
        n_jobs=args.threads,
        verbose=-1,
    )
    pairs = {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 30}
    runners = {
        "quickset": partial(ranker.fit, X[:n], grades[:n], query=query),
        "lightgbm": partial(light.fit, X[:n], grades[:n], group=np.bincount(query)),
        "xgboost": partial(theirs, args, X[:n], pairs, label=grades[:n], qid=query),
    }
    seconds, models = race(runners, 1)
    gains = (2 ** grades[n:] - 1).reshape(-1, QUERY_ROWS)
    found = [
        ndcg_score(gains, scores_of(m, X[n:]).reshape(gains.shape), k=10) for m in models.values()
    ]
    report(f"lambdamart, {n:,} rows", seconds, "NDCG " + " ".join(f"{x:.4f}" for x in found))


def survival(args: Any, loss: str) -> None:
    n = args.rows // 2
    X, signal = table(n)
    ends = np.random.default_rng(1).exponential(3, len(X))
    time, event = np.minimum(np.exp(-signal), ends), np.exp(-signal) <= ends
    model = ours(quickset.QuicksetSurvival, args, loss=loss)
    model.fit(X[:5000], {"time": time[:5000], "event": event[:5000]})  # loads its kernels
    labels = {"label": np.where(event, time, -time)[:n]}
    if loss == "aft":
        upper = np.where(event, time, np.inf)
        labels = {"label_lower_bound": time[:n], "label_upper_bound": upper[:n]}
    runners = {
        "quickset": partial(model.fit, X[:n], {"time": time[:n], "event": event[:n]}),
        "xgboost": partial(theirs, args, X[:n], {"objective": f"survival:{loss}"}, **labels),
    }
    seconds, models = race(runners, 1)
    X, time, event = X[: n + PAIRED_ROWS], time[: n + PAIRED_ROWS], event[: n + PAIRED_ROWS]
    risks = [scores_of(each, X[n:]) for each in models.values()]
    risks[1] *= -1 if loss == "aft" else 1  # a time
    is_before = event[n:, None] & (time[n:, None] < time[n:])
    found = [(risk[:, None] > risk)[is_before].mean() for risk in risks]
    report(f"{loss}, {n:,} rows", seconds, "concordance " + " ".join(f"{x:.4f}" for x in found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=sized(1_000_000, 2000), help="half for survival"
    )
    parser.add_argument("--trees", type=int, default=sized(50, 2))
    parser.add_argument("--threads", type=int, default=THREADS)
    args = parser.parse_args()
    ranking(args)
    survival(args, "cox")
    survival(args, "aft")


if __name__ == "__main__":
    main()
