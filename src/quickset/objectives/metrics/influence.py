"""Each row's influence on a metric: its part in the metric's sampling error, to first order.

It is the row's weight times the metric's derivative by that weight. Influences add up to zero, and
their squares to the metric's variance. Each function is named after its metric in `formulas`.
"""

from typing import Any

import numpy as np

from quickset.objectives.metrics import formulas
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.ranking import Ranking


def _of_mean(rows: Outcomes, values: np.ndarray) -> np.ndarray:
    return rows.weighted(values - rows.mean(np.asarray, values)) / rows.total_weight


def _of_ratio(rows: Outcomes, above: Any, below: Any) -> np.ndarray:
    """Of one weighted sum over another."""
    above, below = rows.weighted(above), rows.weighted(below)
    total = below.sum()
    return (above - above.sum() / total * below) / total


def _of_concordance(ranking_rows: Any, ranking_outcomes: Any, places: Any, each: Any) -> np.ndarray:
    """Of the chance that a unit of outcome outranks a unit of rows, where a tie counts half.

    The first two are running totals down a ranking, and `each` holds every row's share of both.
    """
    rows_above, outcomes_above = (
        (totals + np.append(0.0, totals[:-1])) / (2 * totals[-1])
        for totals in (ranking_rows, ranking_outcomes)
    )
    chance = (np.diff(ranking_rows, prepend=0.0) * outcomes_above).sum() / ranking_rows[-1]
    by_rows = ((outcomes_above - chance) / ranking_rows[-1])[places]
    by_outcomes = ((1 - chance - rows_above) / ranking_outcomes[-1])[places]
    return each[0] * by_rows + each[1] * by_outcomes


def _of_lorenz_gini(rows: Outcomes, ranking: Ranking, places: np.ndarray) -> np.ndarray:
    each = rows.volume, rows.weighted(rows.actual)
    return 2 * _of_concordance(ranking.rows, ranking.outcomes, places, each)


def log_loss(rows: Outcomes) -> np.ndarray:
    return deviance(rows) / 2


def auc(rows: Outcomes) -> np.ndarray:
    ranking, each = rows.ranking, (rows.weighted(1 - rows.actual), rows.weighted(rows.actual))
    return _of_concordance(ranking.rows - ranking.outcomes, ranking.outcomes, rows.places, each)


def average_precision(rows: Outcomes) -> np.ndarray:
    """A row changes the precision at its own score and at every lower one."""
    ranking = rows.ranking
    precisions = ranking.outcomes / ranking.rows
    steps = np.diff(ranking.outcomes, prepend=0.0) / ranking.rows
    as_positive = precisions - formulas.average_precision(rows) + steps[::-1].cumsum()[::-1]
    as_row = (steps * precisions)[::-1].cumsum()[::-1]
    change = rows.actual * as_positive[rows.places] - as_row[rows.places]
    return rows.weighted(change) / ranking.outcomes[-1]


def ks(rows: Outcomes) -> np.ndarray:
    gaps = np.subtract(*rows.roc)
    widest = np.abs(gaps).argmax()
    flagged, negative = rows.places < widest, 1 - rows.actual
    false_rate = _of_ratio(rows, flagged * negative, negative)
    return np.sign(gaps[widest]) * (
        false_rate - _of_ratio(rows, flagged * rows.actual, rows.actual)
    )


def error(rows: Outcomes) -> np.ndarray:
    return _of_mean(rows, rows.target != rows.labels)


def accuracy(rows: Outcomes) -> np.ndarray:
    return -error(rows)


def balanced_accuracy(rows: Outcomes) -> np.ndarray:
    actual, _, right = rows.class_totals
    change = ((rows.target == rows.labels) - (right / actual)[rows.target]) / actual[rows.target]
    return rows.weighted(change) / np.count_nonzero(actual)


def precision(rows: Outcomes) -> np.ndarray:
    return _of_ratio(rows, rows.actual * rows.labels, rows.labels)


def recall(rows: Outcomes) -> np.ndarray:
    return _of_ratio(rows, rows.actual * rows.labels, rows.actual)


def f1(rows: Outcomes) -> np.ndarray:
    actual, predicted, right = rows.class_totals
    sizes = actual + predicted
    shares = np.array([0, 1]) if len(sizes) == 2 else 1 / np.count_nonzero(sizes)
    gains = 2 * shares / sizes
    costs = gains * right / sizes
    hits = (rows.target == rows.labels) * gains[rows.target]
    return rows.weighted(hits - costs[rows.target] - costs[rows.labels])


def mse(rows: Outcomes) -> np.ndarray:
    errors = rows.actual - rows.expected if rows.truth is None else 1 - rows.truth
    return _of_mean(rows, np.square(errors))


def rmse(rows: Outcomes) -> np.ndarray:
    return mse(rows) / (2 * formulas.rmse(rows) or 1)


def mae(rows: Outcomes) -> np.ndarray:
    return _of_mean(rows, np.abs(rows.actual - rows.expected))


def r2(rows: Outcomes) -> np.ndarray:
    errors, spread = rows.actual - rows.expected, rows.actual - rows.mean_actual
    return -_of_ratio(rows, np.square(errors), np.square(spread))


def deviance(rows: Outcomes) -> np.ndarray:
    return _of_mean(rows, rows.deviances())


def deviance_explained(rows: Outcomes) -> np.ndarray:
    return -_of_ratio(rows, rows.deviances(), rows.null.deviances())


def gini(rows: Outcomes) -> np.ndarray:
    if rows.truth is not None:
        return 2 * auc(rows)
    return _of_lorenz_gini(rows, rows.ranking, rows.places)


def normalised_gini(rows: Outcomes) -> np.ndarray:
    perfect = rows.perfect_ranking
    of_perfect = _of_lorenz_gini(rows, perfect, perfect.places(rows.actual_rates))
    return (gini(rows) - formulas.normalised_gini(rows) * of_perfect) / perfect.gini()


def actual_over_expected(rows: Outcomes) -> np.ndarray:
    return _of_ratio(rows, rows.actual, rows.expected)


def coverage(rows: Outcomes) -> np.ndarray:
    assert rows.quantiles is not None
    return _of_mean(rows, formulas.is_covered(rows.actual, rows.quantiles))


def ndcg(rows: Outcomes) -> np.ndarray:
    return rows.by_query.influences(rows.by_query.ndcgs())


def mean_average_precision(rows: Outcomes) -> np.ndarray:
    return rows.by_query.influences(rows.by_query.average_precisions())


def mrr(rows: Outcomes) -> np.ndarray:
    return rows.by_query.influences(rows.by_query.reciprocal_ranks())


def concordance(rows: Outcomes) -> np.ndarray:
    ordered, paired = rows.censored.pairs_as_earlier + rows.censored.pairs_as_later()
    return (ordered - formulas.concordance(rows) * paired) / (paired.sum() / 2)


def brier(rows: Outcomes) -> np.ndarray:
    """It takes the chances of being censored as known."""
    return _of_mean(rows, rows.censored.brier_scores())


def log_likelihood(rows: Outcomes) -> np.ndarray:
    return _of_mean(rows, rows.log_likelihoods)


def crps(rows: Outcomes) -> np.ndarray:
    return _of_mean(rows, rows.crps)


def coverage_90(rows: Outcomes) -> np.ndarray:
    return _of_mean(rows, rows.shares_at_most(0.95) - rows.shares_at_most(0.05))


def mean_over_targets(metric: str, rows: Outcomes) -> np.ndarray:
    total, formula = np.zeros(len(rows.target)), getattr(formulas, metric)
    judged = [each for each in rows.by_target.values() if not np.isnan(formula(each))]
    for each in judged:
        total[each.kept] += globals()[metric](each) / len(judged)
    return total
