"""Ranking metrics, each a weighted mean over the queries that have a relevant row."""

from functools import cached_property
from typing import Any

import numpy as np

from quickset.runtime.errors import DataError


class QueryScores:
    """A query weighs the mean of its rows' weights. A row is relevant if its target is above 0."""

    def __init__(
        self, objective: Any, targets: Any, scores: np.ndarray, weight: np.ndarray
    ) -> None:
        if targets is None or targets.query is None:
            raise DataError("Ranking metrics need each row's query.")
        if objective.is_invalid(targets.target).any():
            raise DataError(f"Ranking metrics need targets {objective.valid_targets}.")
        self._queries = queries = objective.queries_of(targets.query, targets.target)
        self._scores, self._cutoff = scores, objective.cutoff
        own = queries.sums(weight) / queries.sizes * queries.has_relevant
        with np.errstate(invalid="ignore"):
            self._shares = own / own.sum()

    def mean(self, values: np.ndarray) -> Any:
        return (self._shares * values).sum()

    def influences(self, values: np.ndarray) -> np.ndarray:
        """Each query's, spread over its rows."""
        each = self._shares * (values - self.mean(values)) / self._queries.sizes
        return each[self._queries.of_row]

    def ndcgs(self, cutoff: int | None = None) -> np.ndarray:
        return self._queries.ndcgs(self._scores, cutoff or self._cutoff)

    def average_precisions(self) -> np.ndarray:
        query, ranks, found = self._hits
        count = len(self._queries)
        possible = np.clip(np.bincount(query, minlength=count), 1, self._cutoff)
        return np.bincount(query, found / ranks * (ranks <= self._cutoff), count) / possible

    def reciprocal_ranks(self) -> np.ndarray:
        query, ranks, found = self._hits
        is_first = (found == 1) & (ranks <= self._cutoff)
        return np.bincount(query, is_first / ranks, len(self._queries))

    @cached_property
    def _hits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each relevant row: its query, its rank, and how many relevant ones rank so high."""
        places = np.flatnonzero(self._queries.ranked_gains(self._scores) > 0)
        query = self._queries.of_slot[places]
        found = np.arange(1, len(places) + 1) - np.searchsorted(query, query)
        return query, places - self._queries.starts[query] + 1, found
