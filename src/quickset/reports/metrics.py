"""Single-number scores of a set of rows. All honour weights; one with no meaning is None."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from quickset.model.model import Model
from quickset.reports.evaluation import Evaluation, Outcomes, loss_of, outcomes_of, quantile_levels

Metrics = dict[str, float | None]
SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


class Metric(NamedTuple):
    label: str
    higher_is_better: bool | None  # None where neither is
    help: str


# fmt: off
METRICS = {
    "log_loss": Metric("Log loss", False, "Mean of -log(probability of the true class)."),
    "auc": Metric("AUC", True, "Area under the ROC curve."),
    "average_precision": Metric("Average precision", True, "Precision averaged over recall."),
    "error": Metric("Error rate", False, "Share of rows given the wrong class."),
    "accuracy": Metric("Accuracy", True, "Share of rows given the right class."),
    "balanced_accuracy": Metric("Balanced accuracy", True, "Recall averaged over the classes."),
    "precision": Metric("Precision", True, "Share of predicted positives that are positive."),
    "recall": Metric("Recall", True, "Share of positives that are predicted positive."),
    "f1": Metric("F1", True, "Of the positive class; with more than two, the classes' mean."),
    "ks": Metric("KS", True, "Largest gap between the true and false positive rates."),
    "rmse": Metric("RMSE", False, "Root mean squared error."),
    "mae": Metric("MAE", False, "Mean absolute error."),
    "r2": Metric("R²", True, "Share of the target's variance that is explained."),
    "mse": Metric("MSE", False,
                  "Mean squared error; for classes, of 1 - probability of the true class."),
    "deviance": Metric("Deviance", False, "Mean deviance under the model's loss."),
    "deviance_explained": Metric("Deviance explained", True,
                                 "Share of the best constant's deviance that is removed."),
    "gini": Metric("Gini", True,
                   "Twice the area between the Lorenz curve and the diagonal; for two classes, "
                   "2 AUC - 1."),
    "normalised_gini": Metric("Normalised Gini", True, "Gini over that of a perfect ranking."),
    "actual_over_expected": Metric("Actual / expected", None, "Total target over total predicted."),
    "coverage": Metric("Coverage", None,
                       "Share of rows at or below the quantile, or between the outer two."),
}
# fmt: on


def metrics_of(model: Model, evaluation: Evaluation) -> Metrics:
    """Every metric that applies to the model, in the order of METRICS."""
    return metrics_from(model, outcomes_of(model, evaluation))


def main_metric(model: Model) -> str:
    """The metric that follows the model's loss, by which models are ranked unless told."""
    if model.classes is not None:
        return "log_loss"
    named = {"squared_error": "rmse", "custom": "rmse", "absolute_error": "mae"}
    return named.get(loss_of(model), "deviance")


def metrics_from(model: Model, outcomes: Outcomes) -> Metrics:
    with np.errstate(all="ignore"):
        if model.classes is None:
            found = _regression(model, outcomes)
        else:
            found = _classification(outcomes, len(model.classes))
    return {name: _finite(found[name]) for name in METRICS if name in found}


def _finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def _classification(outcomes: Outcomes, n_classes: int) -> dict[str, Any]:
    truth: Any = outcomes.truth
    labels: Any = outcomes.labels
    target, weight = outcomes.target, outcomes.weight if outcomes.is_weighted else None
    actual, predicted = (np.bincount(codes, weight, n_classes) for codes in (target, labels))
    right = np.bincount(target, outcomes.weighted(target == labels), n_classes)
    shares = actual[actual > 0] / actual.sum()
    log_loss = outcomes.mean(lambda p: -np.log(np.maximum(p, SMALLEST_PROBABILITY)), truth)
    error = outcomes.mean(np.not_equal, target, labels)
    f1 = 2 * right / (actual + predicted)
    found = {
        "log_loss": log_loss,
        "error": error,
        "accuracy": 1 - error,
        "balanced_accuracy": np.nanmean(right / actual),
        "f1": f1[1] if n_classes == 2 else np.nanmean(f1),
        "mse": outcomes.mean(lambda p: (1 - p) ** 2, truth),
        "deviance": 2 * log_loss,
        "deviance_explained": 1 + log_loss / (shares * np.log(shares)).sum(),
    }
    if n_classes > 2:
        return found
    found |= {"precision": right[1] / predicted[1], "recall": right[1] / actual[1]}
    if not actual.all():
        return found | dict.fromkeys(("auc", "average_precision", "ks", "gini"), np.nan)
    ranking = outcomes.ranking
    false_rate, true_rate = ranking.roc_points()
    auc = np.trapezoid(true_rate, false_rate)
    return found | {
        "auc": auc,
        "average_precision": (np.diff(true_rate) * ranking.outcomes / ranking.rows).sum(),
        "ks": np.abs(true_rate - false_rate).max(),
        "gini": 2 * auc - 1,
    }


def _regression(model: Model, outcomes: Outcomes) -> dict[str, Any]:
    actual, expected = outcomes.actual, outcomes.expected
    mse = outcomes.mean(lambda y, fitted: (y - fitted) ** 2, actual, expected)
    mean = outcomes.mean(np.asarray, actual)
    variance = outcomes.mean(lambda y: (y - mean) ** 2, actual) if _varies(actual) else np.nan
    found = {
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mae": outcomes.mean(lambda y, fitted: np.abs(y - fitted), actual, expected),
        "r2": 1 - mse / variance,
    }
    found |= _deviances(model, outcomes) or {"deviance": mse}
    if outcomes.has_lorenz_curve:
        found["gini"] = outcomes.ranking.gini()
        ideal = outcomes.perfect_ranking.gini() if _varies(outcomes.actual_rates) else 0
        found["normalised_gini"] = found["gini"] / ideal
        if outcomes.quantiles is None:
            found["actual_over_expected"] = mean / outcomes.mean(np.asarray, expected)
    if outcomes.quantiles is not None:
        found["coverage"] = outcomes.mean(_is_covered, actual, outcomes.quantiles)
    return found


def _is_covered(y: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    is_above_lowest = y >= quantiles[:, 0] if quantiles.shape[1] > 1 else True
    return is_above_lowest & (y <= quantiles[:, -1])


def _deviances(model: Model, outcomes: Outcomes) -> dict[str, Any]:
    """The mean of the training loss, and how much of the best constant's it removes."""
    loss, actual, fitted = loss_of(model), outcomes.actual, outcomes.expected
    formula: Callable[..., np.ndarray]
    if loss == "huber" and "huber_delta" in model.chosen:
        formula = partial(_huber, delta=model.chosen["huber_delta"])
        return {"deviance": outcomes.mean(formula, actual, fitted)}
    if loss in ("quantile", "absolute_error"):
        levels = np.array(quantile_levels(model) or [0.5])
        formula = partial(_pinball, levels=levels, scale=1 if loss == "quantile" else 2)
        fitted = fitted[:, None] if outcomes.quantiles is None else outcomes.quantiles
        weight = outcomes.weight if outcomes.is_weighted else None
        constant = np.quantile(actual, levels, method="inverted_cdf", weights=weight)
    elif loss in ("poisson", "gamma", "tweedie"):
        power = {"poisson": 1, "gamma": 2}.get(loss) or model.params.get("tweedie_power", 1.5)
        formula, constant = partial(_tweedie, power=power), _best_means(outcomes, power)
    else:
        return {}
    deviance = outcomes.mean(formula, actual, fitted)
    null = outcomes.mean(formula, actual, np.broadcast_to(constant, fitted.shape))
    explained = 1 - deviance / null if _varies(outcomes.actual_rates) else np.nan
    return {"deviance": deviance, "deviance_explained": explained}


def _varies(values: np.ndarray) -> bool:
    """Otherwise a constant is perfect, and a comparison with it would divide by rounding error."""
    return bool((values != values[0]).any())


def _best_means(outcomes: Outcomes, power: float) -> Any:
    """What the constant rate with the least Tweedie deviance predicts."""
    actual, exposure = outcomes.actual, outcomes.exposure
    if exposure is None:
        return outcomes.mean(np.asarray, actual)
    scale = exposure ** (1 - power)
    claimed, exposed = (outcomes.mean(np.multiply, scale, each) for each in (actual, exposure))
    return exposure * (claimed / exposed)


def _huber(y: np.ndarray, fitted: np.ndarray, delta: float) -> np.ndarray:
    errors = np.abs(y - fitted)
    inner = np.minimum(errors, delta)
    return inner * (errors - inner / 2)


def _pinball(y: np.ndarray, fitted: np.ndarray, levels: np.ndarray, scale: float) -> np.ndarray:
    errors = y[:, None] - fitted
    return scale * (errors * (levels - (errors < 0))).mean(axis=1)


def _tweedie(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    if power == 1:
        return 2 * (y * np.log(np.where(y == 0, 1, y / mean)) - y + mean)
    if power == 2:
        return 2 * (np.log(mean / y) + y / mean - 1)
    saturated = y ** (2 - power) / ((1 - power) * (2 - power))
    fitted = mean ** (2 - power) / (2 - power) - y * mean ** (1 - power) / (1 - power)
    return 2 * (saturated + fitted)
