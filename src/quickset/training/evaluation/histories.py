"""A history holds each score before any tree and after every round. Here, how it is read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quickset.training.results import History

MEASURES = ("training_loss", "training_mse", "validation_loss", "validation_mse")
METRIC = "validation_metric"  # what is followed if it is none of those, with lower being better
# Metrics that cost nothing, since they come from the engine's sum of this name.
RECORDED = {"loss": "loss", "log_loss": "loss", "mse": "mse", "rmse": "mse"}


def recorded_as(metric: Any) -> str:
    """The engine's sum that is followed for a metric, unless the metric itself is."""
    return RECORDED.get(metric, "loss") if isinstance(metric, str) else "loss"


def with_recorded(history: History, metrics: Sequence[str]) -> History:
    """With some of `RECORDED` under their own names, for each set of rows."""
    return history | {
        key.removesuffix(RECORDED[name]) + name: np.sqrt(values) if name == "rmse" else values
        for name in metrics
        for key, values in history.items()
        if key in MEASURES and key.endswith(RECORDED[name])
    }


def improves(history: History, follows: str, iteration: int, best: int, first: int = 0) -> bool:
    """Until a metric moves, as F1 does not while no row is predicted positive, the loss decides."""
    if (followed := history.get(follows)) is None:
        return False
    if followed[iteration] == followed[best] == followed[first]:
        followed = history.get("validation_loss", followed)
    return bool(followed[iteration] < followed[best])


def followed_in(history: History, first_metric: Any) -> str | None:
    """The key of the score that the last rounds of a model followed, if they had any."""
    keys = METRIC, f"validation_{recorded_as(first_metric)}"
    return next((key for key in keys if key in history and not np.isnan(history[key][-1])), None)


def best_round(history: History, follows: str, first: int = 0) -> int:
    """From round `first` on, or from wherever the score was first recorded after that."""
    best = first = max([first, *(np.flatnonzero(np.isnan(history[follows])) + 1).tolist()])
    for iteration in range(first + 1, len(history[follows])):
        best = iteration if improves(history, follows, iteration, best, first) else best
    return best


def between(knots: Sequence[int], values: np.ndarray, every: np.ndarray) -> np.ndarray:
    """Straight lines between rounds that were measured, and level after the last."""
    slopes = np.append(np.diff(values) / np.diff(knots), 0.0)
    before = np.searchsorted(knots, every, "right") - 1
    return values[before] + slopes[before] * (every - np.take(knots, before))


def trial_curves(history: History, kept: int, n_rounds: int) -> History:
    """A trial's validation scores up to round `kept`, spread over the rounds of the model."""
    rounds = np.arange(n_rounds + 1) * kept // max(1, n_rounds)
    return {
        key.replace("validation", "held_out", 1): values[rounds]
        for key, values in history.items()
        if key.startswith("validation")
    }


def stage_curve(losses: Mapping[int, float], n_rounds: int) -> History:
    """From the held-out loss at the end of each stage of a fit in one pass."""
    values = np.array(list(losses.values()))
    return {"held_out_loss": between(list(losses), values, np.arange(n_rounds + 1))}
