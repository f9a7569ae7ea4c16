"""The jobs that `race.py` times. Each gives a training job, test rows and their targets."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from peers import Job, Settings
from timing import DATA, sized

Case = tuple[Job, Any, np.ndarray]
TEST_ROWS = 100_000
MOST_ROWS = sized(10**9, 600)


def _signal(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth effects and pairwise products of up to 20 columns, with noise."""
    used = X[:, :20]
    effects = np.sin(used * np.linspace(0.5, 2, used.shape[1])) @ rng.normal(size=used.shape[1])
    signal = effects + (used[:, :-1:2] * used[:, 1::2]).sum(axis=1) / 2
    return signal / signal.std() + 0.7 * rng.normal(size=len(X))


def synthetic(
    n_rows: int,
    n_columns: int,
    n_classes: int = 2,
    form: Callable[[np.ndarray], Any] = np.asarray,
    weighted: bool = False,
    **settings: Any,
) -> Case:
    rng, n_rows = np.random.default_rng(0), min(n_rows, MOST_ROWS)
    X = rng.standard_normal((n_rows + min(n_rows, TEST_ROWS), n_columns), np.float32)
    y = _signal(X, rng)
    y = (y > 0).astype(int) if n_classes else y
    weight = rng.uniform(0.2, 3, n_rows) if weighted else None
    job = Job(form(X[:n_rows]), y[:n_rows], n_classes, weight, Settings(**settings))
    return job, form(X[n_rows:]), y[n_rows:]


def sparse(n_rows: int, n_columns: int, density: float) -> Case:
    rng, n_rows = np.random.default_rng(0), min(n_rows, MOST_ROWS)
    X = scipy.sparse.random_array((2 * n_rows, n_columns), density=density, rng=rng, format="csr")
    X = scipy.sparse.csr_matrix(X)
    signal = X @ (rng.normal(size=n_columns) * (rng.random(n_columns) < 0.1))
    y = (signal / signal.std() + 0.5 * rng.normal(size=len(signal)) > 0).astype(int)
    return Job(X[:n_rows], y[:n_rows], 2), X[n_rows:], y[n_rows:]


def real(name: str, is_regression: bool = False, **settings: Any) -> Case:
    frame = pd.read_parquet(DATA / f"{name}.parquet").sample(frac=1, random_state=0)[:MOST_ROWS]
    y, n_classes, cut = frame.pop("target").to_numpy(), 0, len(frame) * 4 // 5
    if not is_regression:
        classes, y = np.unique(y, return_inverse=True)
        n_classes = len(classes)
    job = Job(frame, y[:cut], n_classes, settings=Settings(**settings))
    X: Any = frame if job.text_columns else np.ascontiguousarray(frame.to_numpy(np.float32))
    return replace(job, X=X[:cut]), X[cut:], y[cut:]


def _pandas(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X.astype(np.float64)).add_prefix("x")


def _polars(X: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(X.astype(np.float64))


HEADLINE: dict[str, Callable[[], Case]] = {
    "1,000,000 x 28": lambda: synthetic(1_000_000, 28),
    "100,000 x 200": lambda: synthetic(100_000, 200),
    "20,000 x 20": lambda: synthetic(20_000, 20),
}
SMALL = {"trees": 1000, "rate": 0.01}
WIDER: dict[str, Callable[[], Case]] = {
    "covertype, 30 rounds": lambda: real("covertype", trees=30),
    "mnist_10k, 10 rounds": lambda: real("mnist_10k", trees=10),
    "letter": lambda: real("letter"),
    "airlines, strings": lambda: real("airlines"),
    "adult, strings": lambda: real("adult"),
    "give_me_credit, gaps": lambda: real("give_me_credit"),
    "fremtpl2, strings": lambda: real("fremtpl2", True),
    "protein_casp": lambda: real("protein_casp", True),
    "prostate, 1,000 trees": lambda: real("prostate", **SMALL),
    "concrete, 1,000 trees": lambda: real("concrete", True, **SMALL),
    "spam, 1,000 trees": lambda: real("spam", **SMALL),
    "3,000,000 x 4": lambda: synthetic(3_000_000, 4, 0, trees=50),
    "10,000 x 2,000": lambda: synthetic(10_000, 2000, trees=20),
    "100,000 x 2,000, 99% zeros": lambda: sparse(100_000, 2000, 0.01),
    "200,000 x 60, flags": lambda: synthetic(200_000, 60, form=lambda X: np.float32(X > 1)),
    "200,000 x 30, depth 3": lambda: synthetic(200_000, 30, depth=3),
    "200,000 x 30, depth 9": lambda: synthetic(200_000, 30, depth=9),
    "200,000 x 30, depth 12": lambda: synthetic(200_000, 30, depth=12, trees=50),
    "200,000 x 30, 255 leaves": lambda: synthetic(200_000, 30, depth=None, leaves=255, trees=50),
    "200,000 x 30, weights": lambda: synthetic(200_000, 30, 0, weighted=True),
    "200,000 x 30, sampling": lambda: synthetic(200_000, 30, subsample=0.5, features=0.5),
    "100,000 x 150, 30% a tree": lambda: synthetic(100_000, 150, tree_features=0.3),
    "200,000 x 60, 25% a node": lambda: synthetic(200_000, 60, features=0.25),
    "200,000 x 30, 16 bins": lambda: synthetic(200_000, 30, bins=16),
    "200,000 x 30, float64": lambda: synthetic(200_000, 30, form=np.float64),
    "200,000 x 30, column-major": lambda: synthetic(200_000, 30, form=np.asfortranarray),
    "200,000 x 30, pandas": lambda: synthetic(200_000, 30, form=_pandas),
    "200,000 x 30, Polars": lambda: synthetic(200_000, 30, form=_polars),
}
