"""Validation scores that early stopping can follow, other than those the kernels record."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from quickset.engine.state import VALIDATE
from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions
from quickset.runtime.errors import ParameterError
from quickset.training.booster import Booster


def validation_metric(wanted: Any, model: Model) -> Callable[[Booster], float]:
    """A function of a booster's validation rows, lower being better."""
    metric = wanted if callable(wanted) else _named(wanted, model)

    def score(booster: Booster) -> float:
        data, rows = booster.plan.data, np.flatnonzero(booster.plan.balance.roles == VALIDATE)
        shift = booster.plan.balance.prior_shift
        raw = booster.scores[:, rows].T + (0.0 if shift is None else shift)
        weight = np.ones(len(rows)) if data.weight is None else data.weight[rows]
        parts = data.communicator.gather((data.target[rows], np.ascontiguousarray(raw), weight))
        y, raw, weight = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        predicted = predictions(model, raw)
        value = metric(y, predicted[:, 1] if model.link == "logit" else predicted, weight)
        if not (isinstance(value, Real) and math.isfinite(value)):
            message = f"eval_metric must return one finite number; got {value!r}."
            raise ParameterError(message, "eval_metric")
        return float(value)

    return score


def change_in_custom_loss() -> Callable[[Booster], float]:
    """A user's loss gives only derivatives, so its change is their integral, round by round."""
    last: dict[Booster, tuple[float, np.ndarray, np.ndarray]] = {}

    def score(booster: Booster) -> float:
        data, rows = booster.plan.data, np.flatnonzero(booster.plan.balance.roles == VALIDATE)
        scores, shift = booster.scores[:, rows], booster.plan.balance.prior_shift
        scores += 0.0 if shift is None else shift[:, None]
        weight = np.ones(len(rows)) if data.weight is None else data.weight[rows]
        gradients = booster.plan.loss.derivatives_at(data.target[rows], scores)[0]
        change, old_scores, old_gradients = last.get(booster, (0.0, scores, gradients))
        areas = (0.5 * (gradients + old_gradients) * (scores - old_scores)).sum(axis=0)
        change += data.communicator.total(weight * areas) / data.communicator.total(weight)
        last[booster] = change, scores, gradients
        return change

    return score


def _ranking(measure: Callable[..., Any], y: np.ndarray, predicted: Any, weight: Any) -> Any:
    """A fold of one class has no opinion on any round."""
    return -0.5 if y.min() == y.max() else -measure(y, predicted, sample_weight=weight)


def _named(name: str, model: Model) -> Callable[..., Any]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    def error(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> Any:
        both = np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted
        return np.average(label_codes(model, both) != y, weights=weight)

    available: dict[str, Callable[..., Any]] = {"error": error}
    if model.classes is None:
        available = {"mae": lambda y, p, w: np.average(np.abs(p.T - y), -1, w).mean()}
    elif model.link == "logit":
        available["auc"] = partial(_ranking, roc_auc_score)
        available["average_precision"] = partial(_ranking, average_precision_score)
    if name not in available:
        usable = ", ".join(map(repr, ["loss", "mse", *available]))
        raise ParameterError(f"eval_metric for this target is one of {usable}.", "eval_metric")
    return available[name]
