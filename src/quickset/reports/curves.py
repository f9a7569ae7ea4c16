"""Confusion matrices and curves, each of a size that does not grow with the rows."""

from typing import Any

import numpy as np

from quickset.data.binning.bins import spread_rows
from quickset.model.model import Model
from quickset.objectives.metrics.censored import kaplan_meier
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.ranking import Ranking
from quickset.objectives.metrics.registry import metrics_from
from quickset.reports.results import Columns, ConfusionMatrix, Scores, columns_of

CURVE_POINTS = 300
GAIN_SHARES = np.array([1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]) / 100
CALIBRATION_GROUPS = 10
CHECKED_LEVELS = np.array([1, *range(5, 100, 5), 99]) / 100
RESIDUAL_BINS = 40
SAMPLED_ROWS = 1000
ROWS_FOR_EDGES = 50_000
CUTOFFS = 1, 2, 3, 5, 10, 20, 50
RISK_GROUPS, SURVIVAL_POINTS = 4, 50


def scores_of(model: Model, name: str, outcomes: Outcomes, *, detailed: bool = True) -> Scores:
    basics = name, len(outcomes.target), float(outcomes.total_weight), metrics_from(outcomes)
    if not detailed:
        return Scores(*basics)
    if model.target_names:
        return Scores(*basics, tables={"targets": _by_target(outcomes)})
    with np.errstate(all="ignore"):
        if outcomes.objective.task == "ranking":
            return Scores(*basics, tables={"ndcg": _ndcg_by_cutoff(outcomes)})
        if outcomes.objective.task == "survival":
            has_curves = outcomes.censored.has_curves
            return Scores(*basics, tables={"survival": _survival(outcomes)} if has_curves else {})
        tables = {"calibration": _calibration(outcomes)}
        if outcomes.labels is None:
            return Scores(*basics, tables=tables | _regression_tables(model, outcomes))
        is_binary, names = model.n_outputs == 1, model.objective.class_names
        matrix = _confusion(
            names, outcomes, outcomes.labels, model.threshold if is_binary else None
        )
        if not is_binary or outcomes.actual.min() == outcomes.actual.max():
            return Scores(*basics, matrix, tables=tables)
        ranking = outcomes.ranking
        f1 = ranking.outcomes / (ranking.rows + ranking.outcomes[-1])
        best = float(ranking.scores[f1.argmax()])
        best_matrix = _confusion(names, outcomes, outcomes.expected >= best, best)
        return Scores(*basics, matrix, best_matrix, tables | _binary_tables(ranking))


def _by_target(outcomes: Outcomes) -> Columns:
    each, names = outcomes.by_target, outcomes.objective.metric_names
    metrics = [metrics_from(own, names) for own in each.values()]
    table: Columns = {"target": list(each), "rows": [len(own.target) for own in each.values()]}
    return table | {name: [own[name] for own in metrics] for name in names}


def _confusion(
    names: list[str], outcomes: Outcomes, labels: Any, threshold: float | None
) -> ConfusionMatrix:
    weight = outcomes.uneven_weight
    cells, places = outcomes.target * len(names) + labels, None
    if len(names) ** 2 > len(cells):
        places, cells = np.unique(cells, return_inverse=True)
    counts = np.bincount(cells, weight)
    filled = np.flatnonzero(counts)
    actual, predicted = np.divmod(filled if places is None else places[filled], len(names))
    found = columns_of(actual=actual, predicted=predicted, count=counts[filled])
    return ConfusionMatrix(names, found, threshold)


def _spaced(*rising: np.ndarray) -> np.ndarray:
    """Points evenly spaced along a curve whose coordinates never fall, with both its ends."""
    length = np.sum(rising, axis=0)
    if len(length) <= CURVE_POINTS:
        return np.arange(len(length))
    wanted = np.linspace(length[0], length[-1], CURVE_POINTS)[:-1]
    return np.unique(np.append(np.searchsorted(length, wanted), len(length) - 1))


def _binary_tables(ranking: Ranking) -> dict[str, Columns]:
    false_rate, true_rate = ranking.roc_points()
    shown = _spaced(false_rate, true_rate)
    cut = shown[1:] - 1
    taken, caught = ranking.gain_points()
    found = np.interp(GAIN_SHARES, taken, caught)
    last = np.searchsorted(taken[1:], GAIN_SHARES).clip(max=len(ranking.scores) - 1)
    return {
        "roc": columns_of(false_positive_rate=false_rate[shown], recall=true_rate[shown]),
        "precision_recall": columns_of(
            threshold=ranking.scores[cut],
            recall=true_rate[shown[1:]],
            precision=ranking.outcomes[cut] / ranking.rows[cut],
        ),
        "thresholds": _thresholds(ranking),
        "gains": columns_of(
            share=GAIN_SHARES,
            threshold=ranking.scores[last],
            gain=found,
            lift=np.diff(found, prepend=0) / np.diff(GAIN_SHARES, prepend=0),
            cumulative_lift=found / GAIN_SHARES,
            precision=found / GAIN_SHARES * ranking.outcomes[-1] / ranking.rows[-1],
        ),
    }


def _thresholds(ranking: Ranking) -> Columns:
    thresholds = np.arange(101) / 100
    reached = np.searchsorted(-ranking.scores, -thresholds, side="right")
    flagged, hits = (np.append(0.0, sums)[reached] for sums in (ranking.rows, ranking.outcomes))
    total, positives = ranking.rows[-1], ranking.outcomes[-1]
    return columns_of(
        threshold=thresholds,
        flagged=flagged / total,
        precision=hits / flagged,
        recall=hits / positives,
        false_positive_rate=(flagged - hits) / (total - positives),
        f1=2 * hits / (flagged + positives),
        accuracy=(total - positives - flagged + 2 * hits) / total,
    )


def equal_edges(values: np.ndarray, weight: np.ndarray, n_groups: int) -> np.ndarray:
    """The values that start the second and later groups of about equal weight."""
    rows = spread_rows(len(values), ROWS_FOR_EDGES)
    distinct, codes = np.unique(values[rows], return_inverse=True)
    if len(distinct) <= n_groups:
        return distinct[1:]
    sizes = np.bincount(codes, weight[rows])
    for _ in range(n_groups):  # a value as common as several groups would leave the rest few
        sizes = np.minimum(sizes, sizes.sum() / n_groups)
    groups = ((sizes.cumsum() - sizes / 2) * n_groups / sizes.sum()).astype(np.intp)
    return distinct[1:][np.diff(groups) > 0]


def bands_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many edges each value reaches. For so few, comparing is quicker than searching."""
    bands = np.zeros(len(values), np.uint8)
    for edge in edges:
        bands += values >= edge
    return bands


def rates_by(outcomes: Outcomes, groups: np.ndarray, n_groups: int = 0) -> dict[str, np.ndarray]:
    """Each group's weight, and its actual and expected means, per unit of any exposure."""
    volume = np.bincount(groups, outcomes.uneven_volume, n_groups).astype(np.float64)
    with np.errstate(all="ignore"):
        return {"weight": volume} | {
            name: np.bincount(groups, outcomes.weighted(getattr(outcomes, name)), n_groups) / volume
            for name in ("actual", "expected")
        }


def _calibration(outcomes: Outcomes) -> Columns:
    edges = equal_edges(outcomes.rates, outcomes.volume, CALIBRATION_GROUPS)
    return columns_of(**rates_by(outcomes, bands_of(outcomes.rates, edges)))


def _regression_tables(model: Model, outcomes: Outcomes) -> dict[str, Columns]:
    residuals = outcomes.actual - outcomes.expected
    rows = spread_rows(len(residuals), SAMPLED_ROWS)
    sample = columns_of(predicted=outcomes.expected[rows], residual=residuals[rows])
    tables = {"residual_sample": sample}
    if np.isfinite(residuals).all():
        tables["residuals"] = _histogram(residuals, outcomes.weight)
    if outcomes.has_lorenz_curve and "gini" in model.objective.metric_names:
        taken, caught = outcomes.ranking.gain_points()
        shown = _spaced(taken, caught)[::-1]
        perfect = np.interp(taken[shown], *outcomes.perfect_ranking.gain_points())
        tables["lorenz"] = columns_of(
            share=1 - taken[shown], model=1 - caught[shown], perfect=1 - perfect
        )
    if outcomes.parameters is not None:
        shares = [outcomes.mean(np.asarray, outcomes.shares_at_most(q)) for q in CHECKED_LEVELS]
        tables["distribution"] = columns_of(expected=CHECKED_LEVELS, actual=shares)
    if outcomes.quantiles is not None:
        below = [
            outcomes.mean(np.less_equal, outcomes.actual, each) for each in outcomes.quantiles.T
        ]
        tables["quantiles"] = columns_of(level=model.objective.quantile_levels, below=below)
    return tables


def _ndcg_by_cutoff(outcomes: Outcomes) -> Columns:
    queries = outcomes.by_query
    return columns_of(at=CUTOFFS, ndcg=[queries.mean(queries.ndcgs(at)) for at in CUTOFFS])


def _survival(outcomes: Outcomes) -> Columns:
    """For groups of rising risk, the mean predicted curve and Kaplan and Meier's."""
    rows, parts = outcomes.censored, []
    groups = bands_of(rows.risks, equal_edges(rows.risks, rows.weight, RISK_GROUPS))
    for number, group in enumerate(np.unique(groups), 1):
        own = np.flatnonzero(groups == group)
        times = np.linspace(0, np.quantile(rows.lower[own], 0.98), SURVIVAL_POINTS)
        some = own[spread_rows(len(own), ROWS_FOR_EDGES)]
        predicted = np.average(
            rows.objective.survival(rows.risks[some], times), 0, rows.weight[some]
        )
        observed = kaplan_meier(rows.lower[own], rows.is_seen[own], rows.weight[own], times)
        parts.append((np.full(len(times), number), times, predicted, observed))
    names = "group", "time", "predicted", "observed"
    return columns_of(
        **dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    )


def _histogram(residuals: np.ndarray, weight: np.ndarray) -> Columns:
    """The outer bins also hold the far tails, which would squeeze the rest into one bar."""
    low, high = np.quantile(residuals[spread_rows(len(residuals), ROWS_FOR_EDGES)], [0.002, 0.998])
    width = (high - low) / RESIDUAL_BINS or 1.0
    bins = ((residuals - low) / width).clip(0, RESIDUAL_BINS - 1).astype(np.intp)
    shares = np.bincount(bins, weight) / weight.sum()
    return columns_of(residual=low + width * (np.arange(len(shares)) + 0.5), share=shares)
