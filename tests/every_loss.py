"""Every loss with its textbook formula and targets that suit it, for tests that cover them all."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, huber, logsumexp, xlogy
from tables import classes_of

from quickset import QuicksetClassifier, QuicksetRegressor

LEVELS = np.array([0.1, 0.5, 0.8])


@dataclass(frozen=True)
class Case:
    params: dict
    formula: Callable  # (y (rows, 1), scores (rows, outputs)) -> each row's loss
    target: Callable = lambda signal: signal
    reported: float = 1.0  # the history's loss over the formula's mean
    estimator: type = field(default=QuicksetRegressor)
    has_shapes: bool = False  # outputs after the first, which no offset or constraint acts on
    # Of the scores: the first output's step is its gradient times this, with a hessian to suit.
    step_factor: Callable | None = None

    def model(self, **params):
        return self.estimator(**{"n_estimators": 8, "max_depth": 3} | self.params | params)

    def loss(self, y, scores):
        return self.formula(y.reshape(len(y), -1), scores.reshape(len(y), -1)).sum(axis=1)


def raw_of(model, X, **more):
    method = model.raw_predict if isinstance(model, QuicksetRegressor) else model.decision_function
    return method(X, **more)


def _pinball(level):
    return lambda y, f: np.maximum(level * (y - f), (level - 1) * (y - f))


def _tweedie(y, f, p=1.3):
    saturated = y ** (2 - p) / (1 - p) / (2 - p)
    return saturated - y * np.exp((1 - p) * f) / (1 - p) + np.exp((2 - p) * f) / (2 - p)


def _softmax(y, f):
    return logsumexp(f, axis=1, keepdims=True) - np.take_along_axis(f, y, axis=1)


def _positive(signal):
    return np.exp(signal / 3)


def _ordinal(y, f):
    odds = f[:, :1] - np.cumsum(np.pad(np.exp(f[:, 1:]), ((0, 0), (1, 0))), axis=1)
    reaches = np.pad(expit(odds), ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))
    return -np.log(np.take_along_axis(-np.diff(reaches), y, axis=1))


def _distribution(family, log_likelihood, target, step_factor):
    """`log_likelihood` takes the target, the first score and the others' exponentials."""

    def formula(y, f):
        return -log_likelihood(y[:, 0], f[:, 0], *np.exp(f[:, 1:].T))[:, None]

    params = {"distribution": family}
    return Case(params, formula, target, has_shapes=True, step_factor=step_factor)


def _variance(f):
    return np.exp(2 * f[:, 1])


def _labels(signal):
    labels = np.column_stack([signal > 0.5, signal > -1, signal > 2]) * 1.0
    labels[::5, 1] = np.nan
    return labels


DISTRIBUTIONS = {
    "normal": _distribution("normal", stats.norm.logpdf, lambda signal: signal, _variance),
    "student_t": _distribution(
        "student_t",
        lambda y, mean, scale, df: stats.t.logpdf(y, df, mean, scale),
        lambda signal: signal,
        _variance,
    ),
    "log_normal": _distribution(
        "log_normal",
        lambda y, f, sigma: stats.lognorm.logpdf(y, sigma, scale=np.exp(f - sigma**2 / 2)),
        _positive,
        _variance,
    ),
    "gamma_distribution": _distribution(
        "gamma",
        lambda y, f, cv: stats.gamma.logpdf(y, cv**-2, scale=np.exp(f) * cv**2),
        _positive,
        _variance,
    ),
    "negative_binomial": _distribution(
        "negative_binomial",
        lambda y, f, spread: stats.nbinom.logpmf(y, 1 / spread, 1 / (1 + np.exp(f) * spread)),
        lambda signal: np.floor(4 * _positive(signal)),
        lambda f: 1,
    ),
}
CASES = {
    "squared_error": Case({}, lambda y, f: (y - f) ** 2 / 2, reported=2),
    "absolute_error": Case({"loss": "absolute_error"}, _pinball(0.5), reported=2),
    "huber": Case({"loss": "huber", "huber_delta": 0.8}, lambda y, f: huber(0.8, y - f)),
    "quantile": Case({"loss": "quantile", "quantile": 0.8}, _pinball(0.8)),
    "quantiles": Case(
        {"loss": "quantile", "quantile": LEVELS.tolist()}, _pinball(LEVELS), reported=1 / 3
    ),
    "poisson": Case(
        {"loss": "poisson"},
        lambda y, f: xlogy(y, y) - y * f - y + np.exp(f),
        lambda signal: np.floor(_positive(signal)),
        reported=2,
    ),
    "gamma": Case({"loss": "gamma"}, lambda y, f: f - np.log(y) + y / np.exp(f) - 1, _positive, 2),
    "tweedie": Case(
        {"loss": "tweedie", "tweedie_power": 1.3},
        _tweedie,
        lambda signal: _positive(signal) * (signal > -1),
        reported=2,
    ),
    "cross_entropy": Case(
        {"loss": "cross_entropy"},
        lambda y, f: np.logaddexp(0, f) - y * f + xlogy(y, y) + xlogy(1 - y, 1 - y),
        lambda signal: expit(signal).round(1),
        reported=2,
    ),
    "binary": Case(
        {},
        lambda y, f: np.logaddexp(0, f) - y * f,
        lambda signal: (signal > 0.5) * 1,
        estimator=QuicksetClassifier,
    ),
    "multiclass": Case(
        {}, _softmax, lambda signal: classes_of(signal, 3), estimator=QuicksetClassifier
    ),
    "ordinal": Case(
        {"loss": "ordinal"},
        _ordinal,
        lambda signal: classes_of(signal, 4),
        estimator=QuicksetClassifier,
        has_shapes=True,
    ),
    "targets": Case(
        {},
        lambda y, f: np.nan_to_num((y - f) ** 2 / 2),
        lambda signal: np.column_stack(
            [signal, np.where(np.abs(signal) < 0.2, np.nan, signal / 2)]
        ),
        reported=None,  # each in units of its variance
    ),
    "labels": Case(
        {},
        lambda y, f: np.nan_to_num(np.logaddexp(0, f) - y * f),
        _labels,
        reported=1 / 3,
        estimator=QuicksetClassifier,
    ),
    **DISTRIBUTIONS,
}


def each_loss(*but):
    """Run a test with each `case`, but for those named."""
    kept = {name: case for name, case in CASES.items() if name not in but}
    return pytest.mark.parametrize("case", kept.values(), ids=kept)
