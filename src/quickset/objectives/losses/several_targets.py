"""Several targets in one model: numbers under squared error, or labels that are each 0 or 1.

The target is (rows, targets), and each column has an output. NaN is a missing target, which has
no loss and no gradient. The loss is the mean over the targets, in which a number's squared error
counts in units of its variance, so that no target matters more for being measured in smaller units.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np

from quickset.objectives.links import LOGIT
from quickset.objectives.losses import log_loss, squared_error
from quickset.objectives.objective import FitRows, Objective, Sample
from quickset.objectives.pointwise import LOSS_LANES, Formula, LossRows, fetch_lanes
from quickset.runtime.errors import DataError, ParameterError, listing
from quickset.runtime.jit.kernels import Kernel, kernel
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vectors import load, splat, store, where


@cache
def _kernels(derivatives: Formula, errors: Formula) -> tuple[Kernel, Kernel]:
    """Each output's setting is the factor on its loss."""

    @kernel
    def fill_derivatives(rows: LossRows, start: int, stop: int) -> None:
        for first in range(0, rows.n_outputs * rows.stride, rows.stride):
            for at in range(first + start, first + stop, LOSS_LANES):
                fetch_lanes(rows.scores, at + 4 * LOSS_LANES)
                fetch_lanes(rows.target, at + 4 * LOSS_LANES)
                y = load(rows.target, at, LOSS_LANES)
                gradient, hessian = derivatives(y, load(rows.scores, at, LOSS_LANES), 0.0)
                store(rows.gradients, at, where(y == y, gradient, 0.0))
                if not rows.skips_hessians:
                    store(rows.hessians, at, where(y == y, hessian, 0.0))

    @kernel
    def fill_errors(
        rows: LossRows, start: int, stop: int, losses: Float64s, squares: Float64s
    ) -> None:
        for i in range(start, stop, LOSS_LANES):
            loss_sum = square_sum = splat(0.0, LOSS_LANES)
            for output in range(rows.n_outputs):
                at = output * rows.stride + i
                y, score = load(rows.target, at, LOSS_LANES), load(rows.scores, at, LOSS_LANES)
                loss, square = errors(y, score, 0.0)
                loss_sum += where(y == y, loss * rows.settings[output], 0.0)
                square_sum += where(y == y, square, 0.0)
            store(losses, i - start, loss_sum * (1 / rows.n_outputs))
            store(squares, i - start, square_sum * (1 / rows.n_outputs))

    return fill_derivatives, fill_errors


class _OfSeveral(Objective):
    def fitted_to(self, rows: FitRows) -> Self:
        super().fitted_to(rows)
        counts = rows.communicator.sum((~np.isnan(rows.targets.target[: rows.n_train])).sum(axis=0))
        if empty := [name for name, n in zip(self.target_names, counts, strict=True) if not n]:
            raise DataError(f"The target {listing(empty)} is missing in every training row.")
        return self

    def intercept(self, sample: Sample) -> np.ndarray:
        """A fold may have no value of a target."""
        assert self.of_each is not None
        columns = (self._known(sample, output) for output in range(self.n_outputs))
        count, intercept = sample.communicator.count, self.of_each.intercept
        return np.array([intercept(own)[0] if count(len(own.target)) else 0.0 for own in columns])

    def _known(self, sample: Sample, output: int) -> Sample:
        assert self.of_each is not None
        column = np.ascontiguousarray(sample.target[:, output])
        is_known, offset = ~np.isnan(column), sample.offset
        rows: Any = slice(None) if is_known.all() else is_known
        return Sample(
            column[rows].astype(self.of_each.target_dtype, copy=False),
            None if sample.weight is None else sample.weight[rows],
            sample.communicator,
            None if offset is None else offset[output % len(offset), None][:, rows],
        )

    def loss_slopes(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return super().loss_slopes(target, scores) * (self.settings / self.n_outputs)[:, None]

    def outputs_by_worth(self, sample: Sample) -> list[int]:
        return list(range(self.n_outputs))

    @property
    def prediction_labels(self) -> list[str]:
        return list(self.target_names)

    def is_known(self, target: np.ndarray) -> np.ndarray:
        return np.asarray(~np.isnan(target).all(axis=1))

    def reduced(
        self, predicted: np.ndarray, target: np.ndarray, labels_of: Callable[..., np.ndarray]
    ) -> dict[str, np.ndarray]:
        return {"expected": predicted}

    def squared_errors(self, predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.nansum(np.square(predicted - target), axis=1) / self.n_outputs


class SeveralNumbers(_OfSeveral):
    main_metric = "r2"  # the others mix the targets' units
    metric_names = ("rmse", "mae", "r2", "mse")
    unsupported = ("prediction_intervals",)

    def fitted_to(self, rows: FitRows) -> Self:
        super().fitted_to(rows)
        training = rows.targets.take(slice(rows.n_train))
        whole = Sample(training.target, training.weight, rows.communicator, training.score_offset)
        variances = np.zeros(self.n_outputs)
        for output in range(self.n_outputs):
            own = self._known(whole, output)
            rest = own.target if own.offset is None else own.target - own.offset[0]
            if len({*np.concatenate(rows.communicator.gather(_ends(rest))).tolist()}) > 1:
                variances[output] = own.mean(np.square(rest - own.mean(rest)))
        is_complete = not rows.communicator.count(np.isnan(rows.targets.target).any())
        factors = np.divide(1, variances, np.zeros_like(variances), where=variances > 1e-200)
        return replace(self, settings=factors, has_unit_hessian=is_complete)

    @property
    def chosen(self) -> dict[str, Any]:
        return super().chosen | {"target_weights": self.settings.tolist()}

    @property
    def output_scales(self) -> np.ndarray:
        return np.sqrt(self.settings)

    @property
    def prediction_names(self) -> list[str]:
        return [f"prediction_{name}" for name in self.target_names]


def _ends(values: np.ndarray) -> np.ndarray:
    """A constant target is told by these, since rounding would give it a tiny variance."""
    return np.array([values.min(), values.max()]) if len(values) else values


class SeveralLabels(_OfSeveral):
    task = "classification"
    valid_targets = "of 0 or 1, when there are several"
    main_metric = "log_loss"
    metric_names = (
        "log_loss", "error", "accuracy", "balanced_accuracy", "f1", "mse", "auc",
        "average_precision", "precision", "recall",
    )  # fmt: skip
    unsupported = (
        "class_weight", "balance_classes", "n_classes", "class_order", "calibration", "threshold",
    )  # fmt: skip

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return np.asarray(((target != 0) & (target != 1) & ~np.isnan(target)).any(axis=1))

    def neutral_intercept(self, sample: Sample) -> np.ndarray:
        return np.zeros(self.n_outputs)

    @property
    def prediction_names(self) -> list[str]:
        return [f"p_{name}" for name in self.target_names]


def several_targets(params: Mapping[str, Any], names: tuple[str, ...], task: str) -> Objective:
    name = "log_loss" if task == "classification" else "squared_error"
    if params["loss"] not in ("auto", name):
        given = "a function" if callable(params["loss"]) else repr(params["loss"])
        message = f"Several targets take the {name} loss, not {given}. Fit a model for each."
        raise ParameterError(message, "loss")
    if params.get("distribution") is not None:
        message = "distribution needs one target, not several. Fit a model for each."
        raise ParameterError(message, "distribution")
    if task == "classification":
        return SeveralLabels(
            name,
            *_kernels(log_loss.binary_derivatives, log_loss.binary_errors),
            LOGIT,
            np.ones(len(names)),
            has_bounded_gradients=True,
            loss_per_gradient=1.0,
            target_names=names,
            of_each=log_loss.binary_log_loss(params, np.arange(2)),
        )
    return SeveralNumbers(
        name,
        *_kernels(squared_error.derivatives, squared_error.errors),
        settings=np.array(params.get("target_weights", [1.0] * len(names)), np.float64),
        flat_hessian=True,
        target_names=names,
        of_each=squared_error.squared_error(params, None),
    )
