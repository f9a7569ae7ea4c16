"""The Huber loss: squared for errors up to `delta`, and linear beyond."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from quickset.objectives.losses.squared_error import SquaredError
from quickset.objectives.objective import FitRows, Objective, Sample
from quickset.objectives.pointwise import Pair, derivative_kernel, error_kernel
from quickset.objectives.quantiles import quantile_of
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.vectors import Vector

NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal
DEVIATIONS = 1.345


@inline
def _derivatives(y: Vector, score: Vector, delta: float) -> Pair:
    """The hessian is that of a parabola above the loss, so that far leaves take full steps."""
    return min(max(score - y, -delta), delta), delta / max(abs(score - y), delta)


@inline
def _errors(y: Vector, score: Vector, delta: float) -> Pair:
    error = abs(score - y)
    return min(error, delta) * (error - 0.5 * min(error, delta)), error * error


class Huber(Objective):
    """Its setting is delta, which is NaN until the targets have chosen an 'auto' one."""

    metric_names = SquaredError.metric_names

    def fitted_to(self, rows: FitRows) -> Self:
        if not np.isnan(self.settings[0]):
            return self
        training, everyone = slice(rows.n_train), rows.communicator
        rest = rows.targets.target[training] - (
            0 if rows.targets.score_offset is None else rows.targets.score_offset[0, training]
        )
        weight = None if rows.targets.weight is None else rows.targets.weight[training]
        deviations = np.abs(rest - quantile_of(rest, weight, 0.5, everyone))
        spread = quantile_of(deviations, weight, 0.5, everyone) / NORMAL_MAD
        spread = spread or everyone.total(deviations) / everyone.count(rows.n_train) or 1.0
        return replace(self, settings=np.array([DEVIATIONS * spread]))

    @property
    def chosen(self) -> dict[str, Any]:
        return super().chosen | {"huber_delta": float(self.settings[0])}

    def intercept(self, sample: Sample) -> np.ndarray:
        rest = sample.target if sample.offset is None else sample.target - sample.offset[0]
        return self._root_from(sample.mean(rest), sample)


def huber(params: Mapping[str, Any], classes: None) -> Objective:
    delta = params.get("huber_delta", "auto")
    settings = np.array([np.nan if delta == "auto" else float(delta)])
    kernels = derivative_kernel(_derivatives), error_kernel(_errors)
    return Huber("huber", *kernels, settings=settings, flat_hessian=True, loss_per_gradient=1.0)
