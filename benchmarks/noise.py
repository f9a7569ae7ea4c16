"""How much the default fit makes of columns of pure noise that are added to real tables."""

import argparse
import warnings

import numpy as np
import pandas as pd
from timing import DATA, THREADS, sized

import quickset

SETS = ["give_me_credit", "adult", "magic", "california", "telco_churn"]
MOST_ROWS, EXPLAINED_ROWS = sized(40_000, 400), sized(2000, 50)


def measure(name: str) -> None:
    frame = pd.read_parquet(DATA / f"{name}.parquet").sample(frac=1, random_state=0)[:MOST_ROWS]
    y, rng = frame.pop("target"), np.random.default_rng(0)
    noise = {
        f"{count} levels": pd.Categorical([f"n{code}" for code in rng.integers(count, size=len(y))])
        for count in (20, 200, 2000)
    } | {"gaussian": rng.normal(size=len(y))}
    X = frame.assign(**noise)
    kind = quickset.QuicksetClassifier if y.nunique() == 2 else quickset.QuicksetRegressor
    model = kind(n_jobs=THREADS, effort=sized(1, 0.05)).fit(X[EXPLAINED_ROWS:], y[EXPLAINED_ROWS:])
    pushes = model.explain(X[:EXPLAINED_ROWS])[:, :-1]
    is_reason = (pushes > 0) & (pushes >= np.sort(pushes, axis=1)[:, [-4]])
    shares = zip(noise, model.feature_importances_[-4:], is_reason.mean(axis=0)[-4:], strict=True)
    shown = (f"{column}: importance {a:.1%}, reason {b:.1%}" for column, a, b in shares)
    print(f"{name:16}", "; ".join(shown), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    warnings.simplefilter("ignore")
    for each in parser.parse_args().sets:
        measure(each)
