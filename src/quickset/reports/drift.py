"""Drift: how far new rows are from the training rows, by column and for the score.

The measure is the population stability index, PSI: over the bins of the model's profile, the sum
of (new share - old share) * log(new share / old share). Missing values have a bin, which they
share with levels that the model lacks, since it treats those alike.
"""

from collections.abc import Collection, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from quickset.data.binning.counts import N_BINS, ColumnCounts
from quickset.data.matrix import Matrix
from quickset.data.schema import Column
from quickset.explain.grids import labels_of
from quickset.explain.importance import default_measure, gain_shares, relative_importance
from quickset.explain.reasons import scale_of
from quickset.model.model import Model
from quickset.model.prediction import tree_sums
from quickset.model.profile import Profile
from quickset.reports.breakdown import MISSING, distinct_texts, missing_label, shows_times
from quickset.reports.effects import outputs_of
from quickset.reports.results import Columns, DriftResults, columns_of

MODERATE, LARGE = 0.1, 0.25  # the usual limits in credit scoring
CHANCE = 0.001  # of calling a column shifted when it is not
OWN_BIN, POOLED_BIN = 0.02, 0.05  # the least share of a level with a bin, and of a bin of others
SHOWN_COLUMNS = 6
BATCH_VALUES = 2**22


class DriftCounter:
    """Counts batches of encoded rows in the bins of a profile."""

    def __init__(self, model: Model, profile: Profile, n_jobs: int | None = None) -> None:
        self.model, self.profile, self.n_jobs, self.n_rows = model, profile, n_jobs, 0
        self._columns = [np.zeros(len(c.levels) or N_BINS, np.int64) for c in model.schema.columns]
        self._scores = np.zeros_like(profile.scores.counts)

    def add(self, rows: Matrix) -> None:
        step = max(1, BATCH_VALUES // max(self.model.n_outputs, rows.n_columns * rows.is_sparse))
        for first in range(0, len(rows), step):
            part = rows.take(slice(first, first + step))
            self._add_dense(Matrix(part.dense()) if part.is_sparse else part)
        self.n_rows += len(rows)

    def _add_dense(self, rows: Matrix) -> None:
        for index, column in enumerate(self.model.schema.columns):
            values, counts = rows.column(index), self._columns[index]
            if column.levels:
                counts += np.bincount(values[values < len(counts)].astype(int), None, len(counts))
            else:
                counts += _decile_counts(values, self.profile.columns.edges[index])
        for output, sums in enumerate(tree_sums(self.model, rows, self.n_jobs)):
            self._scores[output] += _decile_counts(sums, self.profile.scores.edges[output])

    def results(
        self, unseen: Mapping[str, float], absent: Collection[str], against: str = "training"
    ) -> DriftResults:
        """`unseen` has the share of the rows at unseen levels, by column. The rows lack the
        `absent` columns, which the model does not use."""
        model, names = self.model, np.array(self.model.schema.names, object)
        pairs = [self._column_pair(index) for index in range(len(names))]
        psi, verdicts = map(np.array, zip(*map(stability, pairs), strict=True))
        shares, measure = relative_importance(model), default_measure(model)
        if not shares.any():
            shares, measure = gain_shares(model), "gain"
        new_levels = np.array([unseen.get(name, 0.0) for name in names])
        missing = np.array([pair[:, -1] / pair.sum(axis=1) for pair in pairs])
        missing[:, 0] = self.profile.columns.missing_counts() / self.profile.columns.n_rows
        order = np.lexsort((-psi, -psi * shares))
        is_shown = [not each.is_blank and each.name not in absent for each in model.schema.columns]
        order = order[np.array(is_shown)[order]]
        table = {
            "column": names, "psi": psi, "verdict": verdicts, "importance": shares,
            "missing_before": missing[:, 0], "missing": (missing[:, 1] - new_levels).clip(0),
            "unseen": new_levels,
        }  # fmt: skip
        before = self.profile.scores
        scores = [
            self._pair(before, *each) for each in zip(before.counts, self._scores, strict=True)
        ]
        output = int(np.argmax([stability(pair)[0] for pair in scores]))
        score_psi, score_verdict = stability(scores[output])
        of_output = [f" of {name}" for name in outputs_of(model)] or [""] * model.n_outputs
        edges = before.edges[output] + model.bias[output]
        return DriftResults(
            against=against,
            n_rows=self.n_rows,
            score_psi=score_psi,
            score_verdict=score_verdict,
            score_scale=scale_of(model) + of_output[output],
            score_bins=_bins(_band_names(Column("score"), edges), scores[output], MISSING),
            weighted_psi=float((psi * shares).sum()),
            importance_measure=measure,
            columns=columns_of(**{name: values[order] for name, values in table.items()}),
            bins={names[i]: self._column_bins(i, pairs[i]) for i in order[:SHOWN_COLUMNS]},
        )

    def _pair(self, profile: ColumnCounts, before: np.ndarray, now: np.ndarray) -> np.ndarray:
        """(2, bins): the old counts and the new, with the missing last."""
        missing = [profile.n_rows - before.sum(), self.n_rows - now.sum()]
        return np.column_stack([np.array([before, now]), missing])

    def _column_pair(self, index: int) -> np.ndarray:
        profile, now = self.profile.columns, self._columns[index]
        if not len(before := profile.of_levels(index)):
            return self._pair(profile, profile.counts[index], now)
        bins = _pooled(before, profile.n_rows)
        if self.model.schema.columns[index].forgot_levels:
            before = _discounted(before, profile.n_rows * now.sum() / self.n_rows)
        return self._pair(profile, np.bincount(bins, before), np.bincount(bins, now))

    def _column_bins(self, index: int, pair: np.ndarray) -> Columns:
        column, profile = self.model.schema.columns[index], self.profile.columns
        names = _band_names(column, profile.edges[index], shows_times(self.model, column.name))
        if column.levels:
            found = np.unique(
                _pooled(profile.of_levels(index), profile.n_rows),
                return_index=True,
                return_counts=True,
            )
            pairs = zip(*found[1:], strict=True)
            names = [column.levels[i] + f" and {n - 1:,} more" * bool(n > 1) for i, n in pairs]
        return _bins(names, pair, missing_label(column, is_new=True))


def stability(counts: np.ndarray) -> tuple[float, str]:
    """The PSI of old and new counts, (2, bins), and what to make of it."""
    counts = counts[:, counts.any(axis=0)]
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / totals
    # An empty bin counts as half a row, unless that is more than the other side has.
    old, new = np.where(counts > 0, shares, np.minimum(0.5 / totals, shares[::-1]))
    psi = float(((new - old) * np.log(new / old)).sum())
    if psi < MODERATE:
        return psi, "stable"
    # Without drift, PSI / (1/n + 1/m) is chi-squared; this is Wilson and Hilferty's quantile.
    freedom = len(old) - 1
    spread = (2 / 9 / freedom) ** 0.5
    by_chance = freedom * (1 - spread**2 + NormalDist().inv_cdf(1 - CHANCE) * spread) ** 3
    if psi < by_chance * (1 / totals).sum():
        return psi, "too few rows"
    return psi, "moderate" if psi < LARGE else "large"


def _decile_counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    values = np.ascontiguousarray(values, np.float64)
    reached = [np.count_nonzero(values <= edge) for edge in (*edges, np.inf)]
    return np.diff(reached, prepend=0)


def _discounted(counts: np.ndarray, now: float) -> np.ndarray:
    """Rare levels' counts, lowered towards a total of `now` as far as chance would lower them.

    Where levels seen once were forgotten, new rows hold fewer of those that were kept than the
    training rows did: by Good and Turing's estimate, fewer by the rows of the levels seen twice.
    """
    is_rare = counts < OWN_BIN * counts.sum()
    lost = np.clip(counts.sum() - now, 0, counts[is_rare & (counts == 2)].sum())
    return counts * (1 - is_rare * lost / max(1, counts[is_rare].sum()))


def _pooled(counts: np.ndarray, n_rows: int) -> np.ndarray:
    """Each level's bin. Rare levels are pooled in their own order: by count would be biased."""
    shares = counts / n_rows
    is_rare = shares < OWN_BIN
    pools = len(counts) + (np.cumsum(shares * is_rare) - shares / 2) // POOLED_BIN
    return np.unique(np.where(is_rare, pools, np.arange(len(counts))), return_inverse=True)[1]


def _band_names(column: Column, edges: np.ndarray, is_time: bool = False) -> list[str]:
    edges = edges[edges < np.inf]
    if not len(edges):
        return ["present"]
    if column.kind == "boolean":
        return ["false", "true"]
    texts = distinct_texts(labels_of(column, edges), len(edges), is_time)
    return [*(f"up to {text}" for text in texts), f"over {texts[-1]}"]


def _bins(names: list[str], counts: np.ndarray, missing: str) -> Columns:
    every: Any = np.array([*names, *[""] * (counts.shape[1] - len(names) - 1), missing], object)
    filled, shares = counts.any(axis=0), counts / counts.sum(axis=1, keepdims=True)
    return columns_of(bin=every[filled], before=shares[0, filled], now=shares[1, filled])
