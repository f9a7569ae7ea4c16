"""The log loss of classes. Two have one output, the second's log-odds; more have one each."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from quickset.data.frames.values import level_text
from quickset.objectives.links import SOFTMAX, TWO_CLASSES
from quickset.objectives.objective import Objective, Sample
from quickset.objectives.pointwise import (
    LOSS_LANES,
    LossRows,
    Pair,
    derivative_kernel,
    error_kernel,
    fetch_lanes,
    target_at,
)
from quickset.runtime import portable_math
from quickset.runtime.errors import ParameterError
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import Vector, load, splat, store, where

MOST_SCALING_STEPS = 100


@inline
def binary_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    odds_against = exp(-score)
    yes = 1.0 / (1.0 + odds_against)
    no = odds_against * yes  # 1 - yes would round to zero
    return where(y > 0.0, -no, yes), yes * no


@inline
def binary_errors(y: Vector, score: Vector, _: float) -> Pair:
    odds_wrong = exp(where(y > 0.0, -score, score))
    wrong = odds_wrong / (1.0 + odds_wrong)
    return log(1.0 + odds_wrong), wrong * wrong


@inline
def _fetch_planes(rows: LossRows, at: int) -> None:
    fetch_lanes(rows.scores, at + 2 * LOSS_LANES)
    fetch_lanes(rows.gradients, at + 2 * LOSS_LANES)
    fetch_lanes(rows.hessians, at + 2 * LOSS_LANES)


@inline
def _derivatives_from_odds(rows: LossRows, first: int, whole: Vector) -> None:
    """The odds are in the gradients' place. The setting is the factor on the hessian."""
    gradients, hessians, factor = rows.gradients, rows.hessians, rows.settings[0]
    share, label = 1.0 / whole, target_at(rows, first)
    for at in range(first, rows.n_outputs * rows.stride, rows.stride):
        probability = load(gradients, at, LOSS_LANES) * share
        store(gradients, at, probability - where(label == 0.0, 1.0, 0.0))
        store(hessians, at, factor * probability * (1.0 - probability))
        label -= 1.0


@kernel
def _softmax_derivatives(rows: LossRows, start: int, stop: int) -> None:
    scores, gradients, stride = rows.scores, rows.gradients, rows.stride
    for i in range(start, stop, LOSS_LANES):
        top, whole = load(scores, i, LOSS_LANES), splat(0.0, LOSS_LANES)
        for at in range(i, rows.n_outputs * stride, stride):
            top = max(top, load(scores, at, LOSS_LANES))
        for at in range(i, rows.n_outputs * stride, stride):
            _fetch_planes(rows, at)
            odds = exp(load(scores, at, LOSS_LANES) - top)
            store(gradients, at, odds)
            whole += odds
        _derivatives_from_odds(rows, i, whole)


@kernel
def _softmax_errors(
    rows: LossRows, start: int, stop: int, losses: Float64s, squares: Float64s
) -> None:
    scores, shifts, stride, gradients = rows.scores, rows.score_shift, rows.stride, rows.gradients
    for i in range(start, stop, LOSS_LANES):
        top = truth = load(scores, i, LOSS_LANES) + shifts[0]
        label, whole = target_at(rows, i), splat(0.0, LOSS_LANES)
        for output in range(rows.n_outputs):
            score = load(scores, output * stride + i, LOSS_LANES) + shifts[output]
            top, truth = max(top, score), where(label == float(output), score, truth)
        for output in range(rows.n_outputs):
            odds = exp(load(scores, output * stride + i, LOSS_LANES) + shifts[output] - top)
            whole += odds
            if len(gradients):
                _fetch_planes(rows, output * stride + i)
                store(gradients, output * stride + i, odds)
        if len(gradients):
            _derivatives_from_odds(rows, i, whole)
        wrong = 1.0 - exp(truth - top) / whole
        store(losses, i - start, log(whole) + (top - truth))
        store(squares, i - start, wrong * wrong)


class OfClasses(Objective):
    """A target is a position in `classes`, and -1 where it is missing."""

    classes: np.ndarray
    task = "classification"
    target_dtype = np.intp
    main_metric = "log_loss"
    metric_names: ClassVar[tuple[str, ...]] = (
        "log_loss", "error", "accuracy", "balanced_accuracy", "f1", "mse", "deviance",
        "deviance_explained",
    )  # fmt: skip

    def neutral_intercept(self, sample: Sample) -> np.ndarray:
        return np.zeros(self.n_outputs)

    def matches_total(self, is_rebalanced: bool) -> bool:
        return is_rebalanced and not self.outputs_compete

    def totals_to_match(self, sample: Sample) -> np.ndarray:
        return sample.class_sizes(len(self.classes))

    @property
    def prediction_labels(self) -> list[str]:
        return self.class_names

    @property
    def class_names(self) -> list[str]:
        return [str(level_text(label) or label) for label in self.classes]

    @property
    def prediction_names(self) -> list[str]:
        return [f"p_{label}" for label in self.prediction_labels]

    def is_known(self, target: np.ndarray) -> np.ndarray:
        return target >= 0

    def reduced(
        self, predicted: np.ndarray, target: np.ndarray, labels_of: Callable[..., np.ndarray]
    ) -> dict[str, np.ndarray]:
        rows, labels = np.arange(len(target)), labels_of(predicted)
        judged = 1 if self.n_outputs == 1 else labels
        return {
            "labels": labels,
            "truth": predicted[rows, target],
            "expected": predicted[rows, judged],
            "actual": (target == judged).astype(np.float64),
        }

    def squared_errors(self, predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.square(1 - predicted[np.arange(len(target)), target])


def log_sizes(sizes: np.ndarray) -> np.ndarray:
    """A class with no rows gets a share far below any that has some."""
    return np.array([portable_math.log(size or sizes[sizes > 0].min() / 1000) for size in sizes])


class TwoClasses(OfClasses):
    metric_names = (
        *OfClasses.metric_names, "auc", "average_precision", "precision", "recall", "ks", "gini",
    )  # fmt: skip

    def intercept(self, sample: Sample) -> np.ndarray:
        if self.function is not None:
            return super().intercept(sample)
        guess = np.diff(log_sizes(sample.class_sizes(2)))
        return guess if sample.offset is None else self._root_from(float(guess[0]), sample)


class ManyClasses(OfClasses):
    """Each output's setting is the factor on its hessian."""

    outputs_compete = errors_give_derivatives = True

    def intercept(self, sample: Sample) -> np.ndarray:
        """With an offset, by iterative scaling."""
        sizes = sample.class_sizes(self.n_outputs)
        logs = log_sizes(sizes)
        guess = logs - math.fsum(logs) / len(logs)
        is_solved = sample.offset is None or self.function is not None
        for _ in range(0 if is_solved else MOST_SCALING_STEPS):
            expected = sizes + np.array(
                list(map(sample.total, self._gradients_with(guess, sample)))
            )
            pairs = zip(sizes, expected, strict=True)
            steps = [portable_math.log(a / b) if a and b > 0 else 0 for a, b in pairs]
            guess = guess + steps
            if np.abs(steps).max() < 1e-10:
                break
        return guess

    def outputs_by_worth(self, sample: Sample) -> list[int]:
        return list(np.argsort(-sample.class_sizes(self.n_outputs), kind="stable"))


def log_loss(params: Mapping[str, Any], classes: np.ndarray) -> Objective:
    if (count := len(classes)) == 2:
        return binary_log_loss(params, classes)
    factor = params.get("multiclass_hessian", "auto")
    factors = np.full(count, count / (count - 1) if factor == "auto" else float(factor))
    kernels = _softmax_derivatives, _softmax_errors
    return ManyClasses(
        "log_loss",
        *kernels,
        SOFTMAX,
        factors,
        classes,
        has_bounded_gradients=True,
        loss_per_gradient=1.0,
    )


def binary_log_loss(params: Mapping[str, Any], classes: np.ndarray) -> Objective:
    if len(classes) != 2:
        message = f"The binary (bernoulli) log loss needs two classes, not {len(classes)}."
        raise ParameterError(message, "loss")
    kernels = derivative_kernel(binary_derivatives), error_kernel(binary_errors)
    return TwoClasses(
        "log_loss",
        *kernels,
        TWO_CLASSES,
        classes=classes,
        has_bounded_gradients=True,
        loss_per_gradient=1.0,
    )
