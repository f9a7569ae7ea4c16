"""Small seeded tables that many tests train on."""

import numpy as np
import pandas as pd

from quickset.data.rows.source import InMemory
from quickset.data.targets import Targets


def numeric(n_rows=400, n_columns=5, seed=0, missing=0.0, digits=None):
    """Columns and a noisy number that depends on the first three."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] * X[:, 1] + 2 * np.sin(X[:, 2]) + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X if digits is None else X.round(digits), y


def classes_of(y, count):
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def mixed(n_rows=3000, seed=0, n_levels=40):
    """A frame with gaps, a mostly-zero column and two categories."""
    X, y = numeric(n_rows, 4, seed, missing=0.05)
    rng = np.random.default_rng(seed + 1)
    town = rng.integers(n_levels, size=n_rows)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        town=[f"t{code}" for code in town],
        colour=rng.choice(np.array(["red", "green", "blue", None]), n_rows),
        rare=np.where(rng.random(n_rows) < 0.1, rng.normal(size=n_rows), 0),
    )
    effects = np.random.default_rng(7).normal(size=n_levels)
    return frame, y + effects[town] + (frame.colour == "red").to_numpy() + frame.rare.to_numpy()


def in_memory(X, *fields, **named):
    return InMemory(X, Targets(*fields, **named))
