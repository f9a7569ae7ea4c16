"""Dropping columns by held-out value."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from quickset import QuicksetClassifier, QuicksetRegressor, select_columns
from quickset.runtime.errors import ParameterError

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(900, 6)), columns=list("uavbwc"))
X["shop"] = RNG.choice(list("pqr"), 900)
X["code"] = [f"c{each}" for each in RNG.integers(60, size=900)]
SIGNAL = 2 * X.a + X.b + 2.0 * (X.shop == "p")
Y = SIGNAL + RNG.normal(size=900)
SMALL = {"n_estimators": 25, "learning_rate": 0.25, "max_depth": 3}


def test_noise_goes_first_and_the_loss_rises_when_signal_goes():
    model = QuicksetRegressor(**SMALL, monotonic_cst={"u": 1})
    found = select_columns(model, X, Y, step=1)
    assert [len(step.columns) for step in found.steps] == [*range(8, 0, -1)]
    assert found.columns == ["a", "b", "shop"]
    assert [step.loss for step in found.steps[-3:]] == pytest.approx([1.1, 2, 3], rel=0.25)
    assert str(found).splitlines()[6].split()[0] == "3*"
    assert not hasattr(model, "model_")


def test_choosing_among_noise_does_not_flatter_the_loss():
    rows, y = RNG.normal(size=(240, 40)), RNG.normal(size=240)
    new, truth = RNG.normal(size=(3000, 40)), RNG.normal(size=3000)
    found = select_columns(QuicksetRegressor(**SMALL), rows, y, eval_set=(new, truth), step=0.7)
    assert min(step.loss for step in found.steps) > truth.var()


def test_sparse_rows_classes_and_groups():
    rows, groups = sparse.csr_matrix(X.iloc[:, :6].clip(lower=0)), np.arange(900) // 5
    model = QuicksetClassifier(**SMALL)
    found = select_columns(model, rows, Y > 1, groups=groups, step=0.5, min_columns=2)
    assert found.steps[-1].columns == ["x1", "x3"]


def test_a_default_fit_with_exposure():
    years = RNG.uniform(0.5, 2, 900)
    rows, counts = X.assign(years=years), RNG.poisson(years * np.exp(X.a))
    model = QuicksetRegressor(loss="poisson", effort=0.05)
    assert select_columns(model, rows, counts, exposure="years", step=7).steps[-1].columns == ["a"]


def test_several_targets_keep_the_columns_of_each():
    found = select_columns(QuicksetRegressor(**SMALL), X, X[["u", "w"]], step=6, min_columns=2)
    assert found.steps[-1].columns == ["u", "w"]


@pytest.mark.parametrize("step", [0, 1.0, -1, "half"])
def test_a_step_must_drop_something(step):
    with pytest.raises(ParameterError, match="step must be"):
        select_columns(QuicksetRegressor(), X, Y, step=step)
