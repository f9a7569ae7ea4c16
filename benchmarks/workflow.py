"""Cross-validation, grids, scoring each iteration and the command line, against the peers.

python benchmarks/workflow.py [folds] [grid] [scoring] [files]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import IS_TRIAL, THREADS, duration, race, report, sized

import quickset
from quickset.data.files import write_batches

FOLDS, TREES = sized((5, 100), (2, 4))
OURS = {"max_depth": 6, "learning_rate": 0.1, "min_samples_leaf": 20, "n_jobs": THREADS}
LIGHTGBM = {"max_depth": 6, "num_leaves": 64, "learning_rate": 0.1, "reg_lambda": 1.0}
LIGHTGBM |= {"n_jobs": THREADS, "verbose": -1}
XGBOOST = {"max_depth": 6, "learning_rate": 0.1, "n_jobs": THREADS}

PEER_SCRIPTS = {
    "lightgbm": (
        f"import lightgbm as peer; params = {LIGHTGBM | {'objective': 'binary'}}\n"
        f"peer.train(params, peer.Dataset(rows, y), {TREES}).save_model('peer.txt')",
        "import lightgbm as peer; p = peer.Booster(model_file='peer.txt').predict(rows)",
    ),
    "xgboost": (
        f"import xgboost as peer; params = {XGBOOST | {'objective': 'binary:logistic'}}\n"
        f"peer.train(params, peer.QuantileDMatrix(rows, y), {TREES}).save_model('peer.ubj')",
        "import xgboost as peer; p = peer.Booster(model_file='peer.ubj').inplace_predict(rows)",
    ),
}
# pandas reads with Arrow, which is its fastest way.
READ = {"csv": "read_csv('rows.csv', engine='pyarrow')", "parquet": "read_parquet('rows.parquet')"}
WRITE = {"csv": "to_csv('peer.csv', index=False)", "parquet": "to_parquet('peer.parquet')"}
SCORES = "pd.DataFrame({'prediction': (p >= 0.5) * 1, 'p_0': 1 - p, 'p_1': p})"


def table(n_rows: int, n_columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)).astype(np.float32)
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:10].sum(axis=1) / 2
    y = (score + rng.logistic(size=n_rows) > 0).astype(int)
    return pd.DataFrame(X, columns=[f"c{i}" for i in range(n_columns)]).assign(y=y)


def losses(results: dict[str, float]) -> str:
    return "log loss " + ", ".join(f"{loss:.4f}" for loss in results.values())


def folds(n_rows: int, n_columns: int) -> None:
    """Ours also fits the model on all rows and returns out-of-fold predictions; theirs do not."""
    import lightgbm
    import xgboost

    rows = table(n_rows, n_columns)
    X, y = rows.drop(columns="y"), rows.y

    def ours() -> float:
        run = quickset.train(rows, "y", n_folds=FOLDS, n_estimators=TREES, **OURS)
        return run.metrics["log_loss"]

    def with_lightgbm() -> float:
        params = LIGHTGBM | {"objective": "binary"}
        history = lightgbm.cv(params, lightgbm.Dataset(X, y), TREES, nfold=FOLDS)
        return history["valid binary_logloss-mean"][-1]

    def with_xgboost() -> float:
        params = XGBOOST | {"objective": "binary:logistic"}
        history = xgboost.cv(params, xgboost.DMatrix(X, y), TREES, nfold=FOLDS, stratified=True)
        return history["test-logloss-mean"].iloc[-1]

    runners = {"quickset": ours, "lightgbm": with_lightgbm, "xgboost": with_xgboost}
    seconds, results = race(runners)
    report(f"five folds, {n_rows:,} x {n_columns}", seconds, losses(results))


def grid(n_rows: int, n_columns: int) -> None:
    """Both end with the best candidate refitted on all rows."""
    from lightgbm import LGBMClassifier
    from sklearn.model_selection import GridSearchCV

    rows = table(n_rows, n_columns)
    axes = {"n_estimators": [2 * TREES, TREES, TREES // 2], "max_depth": [3, 5, 7]}

    def ours() -> float:
        board = quickset.grid(rows, "y", n_folds=FOLDS, **OURS | axes)
        assert board.best.model.n_estimators_
        return board.best.metrics["log_loss"]

    def theirs() -> float:
        model = LGBMClassifier(**LIGHTGBM | {"num_leaves": 128})
        search = GridSearchCV(model, axes, scoring="neg_log_loss", cv=FOLDS)
        return -search.fit(rows.drop(columns="y"), rows.y).best_score_

    seconds, results = race({"quickset": ours, "GridSearchCV": theirs}, repeats=1)
    report(f"3 x 3 grid, {n_rows:,} x {n_columns}", seconds, losses(results))


def scoring(n_rows: int, n_columns: int) -> None:
    rows = table(n_rows, n_columns)
    X, y = rows.drop(columns="y"), rows.y

    def fit(**options: bool) -> None:
        quickset.QuicksetClassifier(n_estimators=TREES, **OURS, **options).fit(X, y)

    runners = {"plain": fit, "scored": lambda: fit(score_each_iteration=True)}
    seconds, _ = race(runners, repeats=7)
    case, extra = f"{n_rows:,} x {n_columns}", seconds["scored"] / seconds["plain"] - 1
    print(f"scoring each iteration, {case}: {extra:+.1%} on {duration(seconds['plain'])}")


def files(n_rows: int, n_columns: int, suffix: str) -> None:
    """New processes, from a table's file to a model file and to a file of scores.

    Each runs once untimed, so that all start with compiled bytecode and kernels, as when installed.
    """
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OURS.items()]
    flags += ["--response=y", f"--n-estimators={TREES}", "--overwrite"]
    ours = (
        ["train", f"rows.{suffix}", "-o", "m.qs", *flags],
        ["predict", "m.qs", f"rows.{suffix}", "-o", f"scores.{suffix}", f"--n-jobs={THREADS}"],
    )
    read = f"import pandas as pd; rows = pd.{READ[suffix]}; y = rows.pop('y')"
    with tempfile.TemporaryDirectory() as folder:
        write_batches(Path(folder, f"rows.{suffix}"), [table(n_rows, n_columns)])
        settings = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": sized(folder, ""),
        }

        def process(*words: str):
            command = [sys.executable, *words]
            run = partial(subprocess.run, command, cwd=folder, env=settings, capture_output=True)
            if not IS_TRIAL:
                run(check=True)
            return partial(run, check=True)

        for step, words in enumerate(ours):
            runners = {"quickset": process("-m", "quickset", *words)}
            for peer, scripts in PEER_SCRIPTS.items():
                write = f"{SCORES}.{WRITE[suffix]}" if words[0] == "predict" else ""
                runners[peer] = process("-c", "\n".join([read, scripts[step], write]))
            report(f"{words[0]}, {suffix}, {n_rows:,} x {n_columns}", race(runners)[0])


CASES = {
    "folds": (folds, [(5_000, 20), (50_000, 28)]),
    "grid": (grid, [(10_000, 20)]),
    "scoring": (scoring, [(20_000, 20), (300_000, 28)]),
    "files": (files, [(n, 28, suffix) for n in (5_000, 300_000) for suffix in READ]),
}

if __name__ == "__main__":
    assert quickset.train(table(5_000, 20), "y", n_folds=2, n_estimators=2).model  # compiles
    for name in sys.argv[1:] or CASES:
        compare, shapes = CASES[name]
        for shape in sized(shapes, [(300, *shapes[0][1:])]):
            compare(*shape)
