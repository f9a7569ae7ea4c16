"""Twenty targets in one model, against XGBoost's and CatBoost's joint models.

All grow one tree a round for all targets, with the same rounds, rate, depth, bins and threads.
The error is the targets' mean RMSE on new rows, of which the noise alone is 1.
"""

import numpy as np
from catboost import CatBoostRegressor
from timing import THREADS, race, report, sized
from xgboost import XGBRegressor

from quickset import QuicksetRegressor

N_ROWS, N_NEW, N_COLUMNS, N_TARGETS, N_FACTORS = sized(50_000, 1000), 10_000, 30, 20, 5
MATCHED = {"n_estimators": sized(100, 3), "learning_rate": 0.1, "max_depth": 6}


def table() -> tuple[np.ndarray, np.ndarray]:
    """Each target is a different mix of a few factors, plus noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS + N_NEW, N_COLUMNS)).astype(np.float32)
    first, second, third = np.split(X[:, : 3 * N_FACTORS], 3, axis=1)
    factors = np.sin(2 * first) + second * (third > 0)
    signal = factors @ rng.normal(size=(N_FACTORS, N_TARGETS)) / np.sqrt(N_FACTORS)
    return X, signal + rng.normal(size=signal.shape)


def main() -> None:
    X, Y = table()
    models = {
        "quickset": QuicksetRegressor(shared_trees=True, n_jobs=THREADS, **MATCHED),
        "xgboost": XGBRegressor(
            multi_strategy="multi_output_tree", max_bin=255, n_jobs=THREADS, **MATCHED
        ),
        "catboost": CatBoostRegressor(
            loss_function="MultiRMSE",
            border_count=254,
            bootstrap_type="No",
            thread_count=THREADS,
            verbose=0,
            allow_writing_files=False,
            **MATCHED,
        ),
    }
    models["quickset"].fit(X[:5000], Y[:5000])  # so that no kernel is loaded while it is timed
    fits = {name: lambda m=model: m.fit(X[:N_ROWS], Y[:N_ROWS]) for name, model in models.items()}
    seconds, fitted = race(fits, repeats=1)
    errors = (
        f"{name} {np.sqrt(np.square(model.predict(X[N_ROWS:]) - Y[N_ROWS:]).mean(0)).mean():.4f}"
        for name, model in fitted.items()
    )
    report(f"{N_ROWS:,} x {N_COLUMNS}, {N_TARGETS} targets", seconds, "RMSE " + ", ".join(errors))


if __name__ == "__main__":
    main()
