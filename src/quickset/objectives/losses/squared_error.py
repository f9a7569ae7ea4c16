"""Squared error, whose best prediction is the mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quickset.objectives.objective import Objective, Sample
from quickset.objectives.pointwise import LOSS_LANES, Pair, derivative_kernel, error_kernel
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.vectors import Vector, splat


@inline
def derivatives(y: Vector, score: Vector, _: float) -> Pair:
    return score - y, splat(1.0, LOSS_LANES)


@inline
def errors(y: Vector, score: Vector, _: float) -> Pair:
    return (score - y) * (score - y), (score - y) * (score - y)


class SquaredError(Objective):
    main_metric = "rmse"
    # R² is its deviance explained.
    metric_names = tuple(name for name in Objective.metric_names if name != "deviance_explained")

    def intercept(self, sample: Sample) -> np.ndarray:
        if self.function is not None:
            return super().intercept(sample)
        rest = sample.target if sample.offset is None else sample.target - sample.offset[0]
        return np.array([sample.mean(rest)])

    def deviances(self, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.square(predicted - target)


def squared_error(params: Mapping[str, Any], classes: None) -> Objective:
    kernels = derivative_kernel(derivatives), error_kernel(errors)
    return SquaredError("squared_error", *kernels, flat_hessian=True, has_unit_hessian=True)
