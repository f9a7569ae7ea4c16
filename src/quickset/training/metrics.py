"""Validation scores that early stopping can follow, other than those the kernels record."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.registry import METRICS, metrics_from
from quickset.runtime.errors import ParameterError
from quickset.training.booster import Booster, Plan
from quickset.training.parameters import PARAMETERS


def validation_metric(wanted: Any, plan: Plan) -> Callable[[Booster], float]:
    """A function of a booster's validation rows, lower being better."""
    data = plan.data
    model = replace(plan.start, chosen=plan.objective.chosen)
    metric = _users(wanted, model) if callable(wanted) else _named(wanted, model)

    def score(booster: Booster) -> float:
        rows, raw = booster.validation_rows, np.ascontiguousarray(booster.validation_scores().T)
        weight = np.ones(len(rows)) if data.targets.weight is None else data.targets.weight[rows]
        parts = data.communicator.gather((data.targets.target[rows], raw, weight))
        y, raw, weight = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        value = metric(y, predictions(model, raw), weight)
        if not (isinstance(value, Real) and math.isfinite(value)):
            message = f"eval_metric must return one finite number; got {value!r}."
            raise ParameterError(message, "eval_metric")
        return float(value)

    return score


def change_in_custom_loss() -> Callable[[Booster], float]:
    """A user's loss gives only derivatives, so its change is their integral, round by round."""
    last: dict[Booster, tuple[float, np.ndarray, np.ndarray]] = {}

    def score(booster: Booster) -> float:
        data, rows, scores = booster.plan.data, booster.validation_rows, booster.validation_scores()
        weight = np.ones(len(rows)) if data.targets.weight is None else data.targets.weight[rows]
        gradients = booster.plan.objective.derivatives_at(data.targets.target[rows], scores)[0]
        change, old_scores, old_gradients = last.get(booster, (0.0, scores, gradients))
        areas = (0.5 * (gradients + old_gradients) * (scores - old_scores)).sum(axis=0)
        change += data.communicator.total(weight * areas) / data.communicator.total(weight)
        last[booster] = change, scores, gradients
        return change

    return score


def _named(name: str, model: Model) -> Callable[..., Any]:
    objective = model.objective
    usable = [
        n for n in PARAMETERS["eval_metric"].choices if n in ("loss", *objective.metric_names)
    ]
    if name not in usable:
        shown = ", ".join(map(repr, usable))
        raise ParameterError(f"eval_metric for this target is one of {shown}.", "eval_metric")

    def metric(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        found = {"actual": y} | objective.reduced(predicted, y, partial(label_codes, model))
        outcomes = Outcomes(objective, slice(None), y, weight, bool((weight != 1).any()), **found)
        value = metrics_from(outcomes, [name])[name]
        value = 0.5 if value is None else value  # a fold of one class has no opinion on any round
        return -value if METRICS[name].higher_is_better else value

    return metric


def _users(function: Callable[..., Any], model: Model) -> Callable[..., Any]:
    """Of two classes, it receives the probability of the second."""
    if model.objective.link.values_per_output == 1:
        return function
    return lambda y, predicted, weight: function(y, predicted[:, 1], weight)
