"""Thousands of rounds, under every metric and way of stopping, with the other parameters drawn."""

import itertools
import random

import numpy as np
import pytest
from every_loss import CASES
from tables import numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.file import model_bytes, model_from_bytes
from quickset.runtime.errors import ParameterError
from quickset.training.parameters import PARAMETERS

ROUNDS = 2000
DRAWN = {
    "learning_rate": [0.002, 0.1, 1.0],
    "max_depth": [1, 2, 4],
    "max_leaves": [None, 3],
    "min_samples_leaf": [1, 10],
    "l1_regularization": [0.0, 0.5],
    "l2_regularization": [0.0, 1.0],
    "subsample": [0.5, 1.0],
    "max_features": [0.5, 1.0],
    "max_bins": [4, 255],
    "n_jobs": [1, 2],
    "random_state": [0, 2**63 - 1],
}
STOPS = {
    "never": {},
    "small patience": {"early_stopping_rounds": 1, "learning_rate": 0.002},
    "long patience": {"early_stopping_rounds": 1500},
    "time limit": {"time_limit": 1e6},
    "callback": {},
}
METRICS = {
    "loss": list(CASES),
    "mse": list(CASES),
    "mae": ["squared_error", "quantiles", "poisson"],
    "error": ["binary", "multiclass"],
    "auc": ["binary", "multiclass"],
    "average_precision": ["binary"],
    "rmse": ["squared_error", "quantiles", "poisson"],
    "r2": ["squared_error", "poisson"],
    "log_loss": ["binary", "multiclass"],
    "f1": ["binary", "multiclass"],
    "function": ["squared_error"],
    "own loss": ["squared_error"],
}
FUNCTIONS = {
    "function": {"eval_metric": lambda y, p, w: float(np.abs(y - p).mean())},
    "own loss": {"loss": lambda y, scores: (scores - y, np.ones(len(y)))},
}


@pytest.mark.parametrize(("metric", "stop"), list(itertools.product(METRICS, STOPS)))
def test_a_long_fit_ends_in_a_whole_model(metric, stop):
    draw = random.Random(metric + stop)
    case, (X, signal) = CASES[draw.choice(METRICS[metric])], numeric(150, 3)
    params = {name: draw.choice(values) for name, values in DRAWN.items()} | STOPS[stop]
    model = case.model(**params, **FUNCTIONS.get(metric, {"eval_metric": metric}))
    model.set_params(n_estimators=ROUNDS)
    y, callbacks = case.target(signal), [lambda progress: progress.iteration == 1234]
    model.fit(X, y, eval_set=(X[:99], y[:99]), callbacks=callbacks * (stop == "callback"))
    size = model.n_estimators_
    if "patience" not in stop:
        assert size == (1234 if stop == "callback" else ROUNDS)
    assert 1 <= size <= ROUNDS
    assert all(len(values) == size + 1 for values in model.history_.values())
    assert all(np.isfinite(values).all() for values in model.history_.values())
    assert model_from_bytes(model_bytes(model.model_)).forest.n_iterations == size


def test_the_default_follows_auc_for_as_long_as_it_takes():
    X, signal = numeric(1000)
    model = QuicksetClassifier(eval_metric="auc", learning_rate=0.01, effort=0.2)
    assert model.fit(X, signal > 0).n_estimators_ > 340


@pytest.mark.parametrize("name", [name for name, each in PARAMETERS.items() if each.kind is int])
def test_whole_parameters_reach_their_stated_limit_and_no_further(name):
    parameter = PARAMETERS[name]
    largest = min(parameter.high, 2**63 - 1)
    assert parameter.check(largest) == largest
    for beyond in (largest + 1, 10**400):
        with pytest.raises(ParameterError, match=name):
            parameter.check(beyond)


@pytest.mark.parametrize("name", ["random_state", "min_samples_leaf", "min_bin_size"])
@pytest.mark.parametrize("size", [{"n_estimators": 3, "subsample": 0.5}, {"effort": 0.1}])
def test_the_largest_whole_values_fit(name, size):
    X, y = numeric()
    assert np.isfinite(QuicksetRegressor(**size, **{name: 2**63 - 1}).fit(X, y).predict(X)).all()
