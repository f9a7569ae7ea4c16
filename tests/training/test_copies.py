import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from tables import in_memory

import quickset
from quickset.data.matrix import Matrix
from quickset.engine.backend import VALIDATE
from quickset.training.parameters import Settings
from quickset.training.rows.copies import copies_in, row_keys
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import make_folds

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(size=(300, 6)), columns=list("abcdey"))


def dataset(X, y, task="regression"):
    return prepare(in_memory(X, y), Settings(task))


@pytest.mark.parametrize("n_rows", [350, 1200, 6000])
@pytest.mark.parametrize("options", [{"effort": 0.3}, {"n_estimators": 60, "n_folds": 3}])
def test_copies_of_noise_get_no_out_of_fold_score(n_rows, options):
    frame = NOISE.iloc[np.random.default_rng(1).permutation(n_rows) % 300]
    assert quickset.train(frame, "y", **options).metrics["r2"] < 0.05


def test_an_oversampled_class_stays_together_and_is_spread_evenly():
    y = np.arange(300) < 20
    rows = np.r_[np.arange(300), np.repeat(np.arange(20), 2)]
    data = dataset(NOISE.to_numpy()[rows], y[rows], "classification")
    assert copies_in(data).are_many
    for roles in make_folds(data, 4, 0):
        held = roles == VALIDATE
        assert not set(rows[held]) & set(rows[~held])
        assert y[rows[held]].sum() == 15


@pytest.mark.parametrize(
    ("n_patterns", "n_columns", "n_values", "noise"),
    [(3000, 3, 2, 0), (3000, 5, 4, 0), (100, 20, 5, 0), (500, 20, 5, 1), (100, 2, 10**6, 1)],
)
def test_rows_that_repeat_by_nature_are_not_copies(n_patterns, n_columns, n_values, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(n_patterns, n_columns))[rng.integers(n_patterns, size=3000)]
    y = (X.sum(axis=1) + noise * (rng.random(3000) < 0.3)) % 2
    assert copies_in(dataset(X, y, "classification")) is None


def test_keys_depend_on_values_alone():
    X = np.array([[0, 1, 2], [1, 0, 2], [0, 0, 0], [np.nan, 1, 2], [-0.0, 1, 2]])
    keys = row_keys(Matrix(X))
    assert len(set(keys)) == 4 and keys[0] == keys[4]
    others = Matrix(X.astype("f4")), Matrix.of_columns(X.T), Matrix(scipy.sparse.csr_array(X))
    assert all((row_keys(each) == keys).all() for each in others)
