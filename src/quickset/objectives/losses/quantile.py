"""The pinball loss, whose best prediction is a quantile, and absolute error, for the median."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from quickset.objectives.links import IDENTITY, SORTED
from quickset.objectives.objective import Objective, Sample
from quickset.objectives.pointwise import LOSS_LANES, Formula, Pair, derivative_kernel, error_kernel
from quickset.objectives.quantiles import quantile_of
from quickset.runtime.errors import ParameterError
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.vectors import Vector, splat, where

TAIL_ROWS = 4  # that a leaf of the default fit should expect beyond its quantile


@inline
def _derivatives(y: Vector, score: Vector, level: float) -> Pair:
    return where(y > score, -level, where(y < score, 1 - level, 0.0)), splat(1.0, LOSS_LANES)


@inline
def _pinball_errors(y: Vector, score: Vector, level: float) -> Pair:
    return (y - score) * where(y > score, level, level - 1), (score - y) * (score - y)


@inline
def _absolute_errors(y: Vector, score: Vector, _: float) -> Pair:
    return abs(score - y), (score - y) * (score - y)


class _OfLevels(Objective):
    """Each output's setting is its level."""

    quantile_leaves = True

    @classmethod
    def of(cls, name: str, errors: Formula, levels: list[float], scale: float) -> Objective:
        kernels = derivative_kernel(_derivatives), error_kernel(errors)
        link = SORTED if len(levels) > 1 else IDENTITY
        return cls(
            name,
            *kernels,
            link,
            np.array(levels),
            flat_hessian=True,
            has_unit_hessian=True,
            loss_per_gradient=scale,
        )

    def intercept(self, sample: Sample) -> np.ndarray:
        rests = sample.target - (0 if sample.offset is None else sample.offset)
        rests = np.broadcast_to(rests, (self.n_outputs, len(sample.target)))
        pairs = zip(rests, self.settings, strict=True)
        return np.array([quantile_of(r, sample.weight, q, sample.communicator) for r, q in pairs])

    def fewest_rows_in_leaf(self, n_rows: int) -> int:
        tail = min(self.settings.min(), 1 - self.settings.max())
        return min(math.ceil(TAIL_ROWS / tail), max(1, n_rows // 20))

    def null_predictions(self, sample: Sample, exposure: np.ndarray | None) -> Any:
        target, weight = sample.target, sample.weight
        return np.quantile(target, self.settings, method="inverted_cdf", weights=weight)


class AbsoluteError(_OfLevels):
    main_metric = "mae"


class Quantiles(_OfLevels):
    metric_names = (*Objective.metric_names[:-1], "coverage")  # a quantile has no total

    @property
    def quantile_levels(self) -> list[float]:
        return list(self.settings.tolist())

    @property
    def prediction_labels(self) -> list[str]:
        return [f"quantile_{level:g}" for level in self.settings]

    @property
    def prediction_names(self) -> list[str]:
        names = self.prediction_labels
        return names if len(names) > 1 else super().prediction_names

    def reduced(
        self, predicted: np.ndarray, target: np.ndarray, labels_of: Callable[..., np.ndarray]
    ) -> dict[str, np.ndarray]:
        columns, middle = predicted.reshape(len(target), -1), np.abs(self.settings - 0.5).argmin()
        return {"expected": columns[:, middle], "quantiles": columns}


def absolute_error(params: Mapping[str, Any], classes: None) -> Objective:
    return AbsoluteError.of("absolute_error", _absolute_errors, [0.5], 2.0)


def quantile(params: Mapping[str, Any], classes: None) -> Objective:
    given = params.get("quantile", 0.5)
    levels = list(given) if isinstance(given, list | tuple) else [given]
    are_shares = all(isinstance(level, float) and 0 < level < 1 for level in levels)
    if not (levels and are_shares and levels == sorted(set(levels))):
        message = f"quantile must be between 0 and 1, or an ascending list of such; got {given!r}."
        raise ParameterError(message, "quantile")
    return Quantiles.of("quantile", _pinball_errors, levels, 1 / len(levels))
