"""Each metric, from `Outcomes`. It is NaN where these rows give it no meaning, and None where
it does not apply to such targets at all.
"""

from typing import Any

import numpy as np

from quickset.objectives.metrics.outcomes import Outcomes, varies
from quickset.runtime.jit.array_math import logarithms


def log_loss(rows: Outcomes) -> Any:
    return rows.deviance / 2


def auc(rows: Outcomes) -> Any:
    """With more than two classes, the mean of each that occurs against the rest."""
    if rows.probabilities is not None:
        return np.mean([auc(rows.against_rest(label)) for label in np.unique(rows.target)])
    false_rate, true_rate = rows.roc
    return np.trapezoid(true_rate, false_rate)


def average_precision(rows: Outcomes) -> Any:
    return (np.diff(rows.roc[1]) * rows.ranking.outcomes / rows.ranking.rows).sum()


def ks(rows: Outcomes) -> Any:
    return np.abs(np.subtract(*rows.roc)).max()


def error(rows: Outcomes) -> Any:
    assert rows.labels is not None
    return rows.mean(np.not_equal, rows.target, rows.labels)


def accuracy(rows: Outcomes) -> Any:
    return 1 - error(rows)


def balanced_accuracy(rows: Outcomes) -> Any:
    actual, _, right = rows.class_totals
    return np.nanmean(right / actual)


def precision(rows: Outcomes) -> Any:
    _, predicted, right = rows.class_totals
    return right[1] / predicted[1]


def recall(rows: Outcomes) -> Any:
    actual, _, right = rows.class_totals
    return right[1] / actual[1]


def f1(rows: Outcomes) -> Any:
    actual, predicted, right = rows.class_totals
    by_class = 2 * right / (actual + predicted)
    return by_class[1] if len(by_class) == 2 else np.nanmean(by_class)


def mse(rows: Outcomes) -> Any:
    return rows.mse


def rmse(rows: Outcomes) -> Any:
    return np.sqrt(rows.mse)


def mae(rows: Outcomes) -> Any:
    return rows.mean(lambda y, fitted: np.abs(y - fitted), rows.actual, rows.expected)


def mape(rows: Outcomes) -> Any:
    return rows.mean(lambda y, fitted: np.abs((y - fitted) / y), rows.actual, rows.expected)


def r2(rows: Outcomes) -> Any:
    if not varies(rows.actual):
        return np.nan
    return 1 - rows.mse / rows.mean(lambda y: np.square(y - rows.mean_actual), rows.actual)


def deviance(rows: Outcomes) -> Any:
    return rows.deviance


def deviance_explained(rows: Outcomes) -> Any:
    if not varies(rows.actual_rates if rows.truth is None else rows.target):
        return np.nan
    if rows.truth is not None and rows.offset is None:  # quicker, from the classes' sizes
        sizes = rows.class_totals[0]
        shares = sizes[sizes > 0] / sizes.sum()
        return 1 + log_loss(rows) / (shares * logarithms(shares)).sum()
    return 1 - rows.deviance / rows.null.deviance


def gini(rows: Outcomes) -> Any:
    if rows.truth is not None:
        return 2 * auc(rows) - 1
    return rows.ranking.gini() if rows.has_lorenz_curve else None


def normalised_gini(rows: Outcomes) -> Any:
    if not rows.has_lorenz_curve:
        return None
    return gini(rows) / rows.perfect_ranking.gini() if varies(rows.actual_rates) else np.nan


def actual_over_expected(rows: Outcomes) -> Any:
    if not rows.has_lorenz_curve:
        return None
    return rows.mean_actual / rows.mean(np.asarray, rows.expected)


def is_covered(y: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    is_above_lowest = y >= quantiles[:, 0] if quantiles.shape[1] > 1 else True
    return is_above_lowest & (y <= quantiles[:, -1])


def coverage(rows: Outcomes) -> Any:
    assert rows.quantiles is not None
    return rows.mean(is_covered, rows.actual, rows.quantiles)


def ndcg(rows: Outcomes) -> Any:
    return rows.by_query.mean(rows.by_query.ndcgs())


def mean_average_precision(rows: Outcomes) -> Any:
    return rows.by_query.mean(rows.by_query.average_precisions())


def mrr(rows: Outcomes) -> Any:
    return rows.by_query.mean(rows.by_query.reciprocal_ranks())


def concordance(rows: Outcomes) -> Any:
    ordered, paired = rows.censored.pairs_as_earlier.sum(axis=1)
    return ordered / paired


def brier(rows: Outcomes) -> Any:
    return (
        rows.mean(np.asarray, rows.censored.brier_scores()) if rows.censored.has_curves else np.nan
    )


def log_likelihood(rows: Outcomes) -> Any:
    return rows.mean(np.asarray, rows.log_likelihoods)


def crps(rows: Outcomes) -> Any:
    return rows.mean(np.asarray, rows.crps)


def coverage_90(rows: Outcomes) -> Any:
    return rows.mean(np.subtract, rows.shares_at_most(0.95), rows.shares_at_most(0.05))


def value_of(metric: str, rows: Outcomes) -> Any:
    """Of several targets, the mean over those for which it has a meaning."""
    formula = globals()[metric]
    if not rows.objective.target_names:
        return formula(rows)
    values = [value for value in map(formula, rows.by_target.values()) if not np.isnan(value)]
    return np.mean(values) if values else np.nan
