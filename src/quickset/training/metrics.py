"""Validation scores that early stopping can follow, other than those the kernels record."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions
from quickset.runtime.errors import ParameterError
from quickset.training.booster import Booster
from quickset.training.state import VALIDATE


def validation_metric(wanted: Any, model: Model) -> Callable[[Booster], float]:
    """A function of a booster's validation rows, lower being better."""
    metric = wanted if callable(wanted) else _named(wanted, model)

    def score(booster: Booster) -> float:
        data, rows = booster.plan.data, np.flatnonzero(booster.plan.balance.roles == VALIDATE)
        shift = booster.plan.balance.prior_shift
        raw = booster.scores[:, rows].T + (0.0 if shift is None else shift)
        weight = np.ones(len(rows)) if data.weight is None else data.weight[rows]
        parts = data.peers.gather((data.target[rows], np.ascontiguousarray(raw), weight))
        y, raw, weight = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        predicted = predictions(model, raw)
        return float(metric(y, predicted[:, 1] if model.link == "logit" else predicted, weight))

    return score


def _named(name: str, model: Model) -> Callable[..., Any]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    def error(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> Any:
        both = np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted
        return np.average(label_codes(model, both) != y, weights=weight)

    available: dict[str, Callable[..., Any]] = {"error": error}
    if model.classes is None:
        available = {"mae": lambda y, p, w: np.average(np.abs(p.T - y), -1, w).mean()}
    elif model.link == "logit":
        available["auc"] = lambda y, p, w: -roc_auc_score(y, p, sample_weight=w)
        available["average_precision"] = lambda y, p, w: (
            -average_precision_score(y, p, sample_weight=w)
        )
    if name not in available:
        usable = ", ".join(map(repr, ["loss", "mse", *available]))
        raise ParameterError(f"eval_metric for this target is one of {usable}.", "eval_metric")
    return available[name]
