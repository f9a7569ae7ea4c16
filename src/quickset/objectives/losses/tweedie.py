"""The Tweedie deviances under the log link: Poisson at power 1, gamma at 2, and those between."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from quickset.objectives.links import LOG
from quickset.objectives.objective import FitRows, Objective, Sample
from quickset.objectives.pointwise import Pair, derivative_kernel, error_kernel
from quickset.runtime import portable_math
from quickset.runtime.errors import DataError
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import Vector, where

LOWEST_INTERCEPT = -40.0
FEWEST_EFFECTIVE_ROWS = 10


@inline
def _poisson_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    mean = exp(score)
    return mean - y, mean


@inline
def _poisson_errors(y: Vector, score: Vector, _: float) -> Pair:
    excess = exp(score) - y
    return 2.0 * (y * (log(y) - score) + excess), excess * excess


@inline
def _gamma_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    ratio = y * exp(-score)
    return 1.0 - ratio, ratio


@inline
def _gamma_errors(y: Vector, score: Vector, _: float) -> Pair:
    mean = exp(score)
    return 2.0 * (score - log(y) + y / mean - 1.0), (mean - y) * (mean - y)


@inline
def _tweedie_derivatives(y: Vector, score: Vector, power: float) -> Pair:
    observed, expected = y * exp((1 - power) * score), exp((2 - power) * score)
    return expected - observed, (2 - power) * expected + (power - 1) * observed


@inline
def _tweedie_errors(y: Vector, score: Vector, power: float) -> Pair:
    saturated = where(y > 0.0, exp((2 - power) * log(y)), 0.0) / ((1 - power) * (2 - power))
    fitted = exp((2 - power) * score) / (2 - power) - y * exp((1 - power) * score) / (1 - power)
    excess = exp(score) - y
    return 2.0 * (saturated + fitted), excess * excess


class Tweedie(Objective):
    """Its setting is the power."""

    valid_targets = "of at least 0"

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return target < 0

    def fitted_to(self, rows: FitRows) -> Self:
        super().fitted_to(rows)
        target, total = rows.targets.target[: rows.n_train], rows.communicator.total
        if not rows.communicator.peak(target):
            raise DataError(f"The {self.name} loss needs at least one target above 0.")
        weight = 1.0 if rows.targets.weight is None else rows.targets.weight[: rows.n_train]
        claim = total(weight * target) / total(weight * (target > 0))
        return replace(self, hessian_unit=portable_math.power(claim, 2 - self.settings[0]))

    def intercept(self, sample: Sample) -> np.ndarray:
        mean = sample.mean(sample.target)
        guess = portable_math.log(mean) if mean else LOWEST_INTERCEPT
        return np.array([guess]) if sample.offset is None else self._root_from(guess, sample)

    def matches_total(self, is_rebalanced: bool) -> bool:
        return True

    def totals_to_match(self, sample: Sample) -> np.ndarray | None:
        """Where a few outliers make up the total, matching it would inflate every other row."""
        amounts = sample.target if sample.weight is None else sample.target * sample.weight
        total = sample.communicator.total(amounts)
        concentration = sample.communicator.total(np.square(amounts / total)) if total else 1.0
        return np.array([total]) if concentration < 1 / FEWEST_EFFECTIVE_ROWS else None

    def null_predictions(self, sample: Sample, exposure: np.ndarray | None) -> Any:
        if exposure is None:
            return super().null_predictions(sample, exposure)
        scale = exposure ** (1 - self.settings[0]) * (1 if sample.weight is None else sample.weight)
        return exposure * ((scale * sample.target).sum() / (scale * exposure).sum())


class Gamma(Tweedie):
    valid_targets = "above 0"

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return target <= 0


def poisson(params: Mapping[str, Any], classes: None) -> Objective:
    kernels = derivative_kernel(_poisson_derivatives), error_kernel(_poisson_errors)
    return Tweedie("poisson", *kernels, LOG, np.array([1.0]))


def gamma(params: Mapping[str, Any], classes: None) -> Objective:
    kernels = derivative_kernel(_gamma_derivatives), error_kernel(_gamma_errors)
    return Gamma("gamma", *kernels, LOG, np.array([2.0]))


def tweedie(params: Mapping[str, Any], classes: None) -> Objective:
    power = float(params.get("tweedie_power", 1.5))
    if power in (1, 2):  # where the general formulas divide by zero
        return (poisson if power == 1 else gamma)(params, classes)
    kernels = derivative_kernel(_tweedie_derivatives), error_kernel(_tweedie_errors)
    return Tweedie("tweedie", *kernels, LOG, np.array([power]))
