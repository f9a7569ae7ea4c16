"""Held-out log likelihood of a normal, and how many rows its 90% interval holds, all untuned.

The peers are CatBoost's RMSEWithUncertainty and, if it is installed, NGBoost. Each set is cut to
at most 6,000 rows, of which a quarter is held out; a small one is held out a quarter at a time.
"""

import argparse
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.stats import norm
from timing import DATA, THREADS, sized

import quickset

SETS = "concrete", "abalone", "wine_white", "california"
MOST_ROWS, SMALL_ROWS = sized(6000, 200), sized(2000, 0)


def fit_quickset(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    model = quickset.QuicksetRegressor(distribution="normal", effort=sized(1.0, 0.05))
    return model.fit(X, y).predict_parameters(new)


def fit_catboost(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    from catboost import CatBoostRegressor

    quiet = {"thread_count": THREADS, "verbose": 0, "allow_writing_files": False}
    model = CatBoostRegressor(loss_function="RMSEWithUncertainty", **quiet)
    mean, variance = model.set_params(**sized({}, {"iterations": 5})).fit(X, y).predict(new).T
    return np.column_stack([mean, np.sqrt(variance)])


def fit_ngboost(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    from ngboost import NGBRegressor

    model = NGBRegressor(verbose=False, random_state=0, **sized({}, {"n_estimators": 5}))
    found = model.fit(X, y).pred_dist(new).params
    return np.column_stack([found["loc"], found["scale"]])


FITS = {"quickset": fit_quickset, "catboost": fit_catboost, "ngboost": fit_ngboost}


def measure(name: str, library: str) -> tuple[float, float]:
    frame = pd.read_parquet(DATA / f"{name}.parquet").sample(frac=1, random_state=0)[:MOST_ROWS]
    y, X = frame.pop("target").to_numpy(float), pd.get_dummies(frame).to_numpy(float)
    X, fold, found = np.nan_to_num(X), np.arange(len(y)) % 4, []
    for held in (fold == k for k in range(4 if len(y) < SMALL_ROWS else 1)):
        mean, sd = FITS[library](X[~held], y[~held], X[held]).T
        found.append([norm.logpdf(y[held], mean, sd), abs(y[held] - mean) < norm.ppf(0.95) * sd])
    log_likelihood, coverage = np.hstack(found).mean(axis=1)
    return log_likelihood, coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", default=list(filter(find_spec, FITS)))
    parser.add_argument("--sets", nargs="+", default=sized(SETS, SETS[:1]))
    arguments = parser.parse_args()
    for name in arguments.sets:
        results = {library: measure(name, library) for library in arguments.libraries}
        shown = (f"{library} {fit:.3f}, {share:.1%}" for library, (fit, share) in results.items())
        print(f"{name:12}", *shown, sep="   ", flush=True)


if __name__ == "__main__":
    main()
