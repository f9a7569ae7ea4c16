"""Ranking the rows of each query: LambdaMART, squared error within a query, and their blend.

Where rows were shown at a position, each position has an offset that is fitted afresh in every
round. Trees learn what the offsets leave, and predictions do without them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from quickset.objectives.coupled import CoupledObjective, Coupling, Learnt, Linked, weights_of
from quickset.objectives.coupled.queries import PAIRED_RANKS, Queries, gains_of, is_below_peak
from quickset.objectives.objective import FitRows
from quickset.runtime.communicator import Communicator
from quickset.runtime.errors import DataError
from quickset.runtime.lazy import lazy

if TYPE_CHECKING:
    from quickset.data.targets import Targets

LARGEST_GRADE = 31
LAST_POSITION = 10_000
FIRST_OFFSET_STEPS, OFFSET_STEPS = 12, 3
OFFSET_RATE = 0.7  # positions pull against each other, so whole Newton steps would overshoot
LAMBDA_HESSIAN = 0.1  # about one row's
PAIR_WEIGHT = 5.0  # in the blend, which gives both parts hessians of about one size


@dataclass(frozen=True, eq=False)
class Ranker(CoupledObjective):
    cutoff: int = 10
    has_exponential_gain: bool = True
    pair_weight: float = 0.0  # of LambdaMART's derivatives
    square_weight: float = 0.0  # of those of the squared error
    spread: float = 1.0  # the squared error is that of relevance in these units

    task = "ranking"
    main_metric = "ndcg"
    metric_names = ("ndcg", "mean_average_precision", "mrr")
    learnt_names = ("positions", "position_offsets")

    @property
    def valid_targets(self) -> str:  # type: ignore[override]
        if self.has_exponential_gain:
            return f"from 0 to {LARGEST_GRADE} (or gain='linear' for larger ones)"
        return "of at least 0"

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return (target < 0) | (self.has_exponential_gain & (target > LARGEST_GRADE))

    def fitted_to(self, rows: FitRows) -> Self:
        super().fitted_to(rows)
        if (position := rows.targets.position) is not None:
            is_bad = (position < 0) | (position > LAST_POSITION) | (position != np.floor(position))
            rows.reject(is_bad, f"The position is not a whole number from 0 to {LAST_POSITION:,}")
        own, everyone = rows.targets.take(slice(rows.n_train)), rows.communicator
        for name in ("group", "time"):
            if (values := getattr(own, name)) is not None:
                problem = f"A query must have one {name}, as folds keep it whole; it has several"
                rows.reject(is_below_peak(values, own.query, everyone), problem)
        if not everyone.count(is_below_peak(own.target, own.query, everyone).sum()):
            raise DataError(
                "No query has rows of different relevance, so there is nothing to rank."
            )
        held = rows.targets.take(slice(rows.n_train, None))
        differs = is_below_peak(held.target, held.query, everyone)
        if everyone.count(len(held)) and not everyone.count(differs.sum()):
            raise DataError(
                "No validation query has rows of different relevance to judge a model by."
            )
        if not (self.pair_weight and self.square_weight):
            return self
        errors = QueryLoss(self, own, everyone).mean_square(np.zeros(len(own)))
        return replace(self, spread=float(np.sqrt(errors)))

    def couple(self, targets: "Targets", communicator: Communicator) -> Coupling:
        return QueryLoss(self, targets, communicator)

    def learns(self, targets: "Targets") -> bool:
        return targets.position is not None

    def queries_of(self, codes: np.ndarray, relevance: np.ndarray) -> Queries:
        return Queries(codes, gains_of(relevance, self.has_exponential_gain))


class QueryLoss(Coupling):
    """A query that lies on several workers is worked out by each of them."""

    def __init__(self, objective: Ranker, targets: "Targets", communicator: Communicator) -> None:
        self._objective, self._communicator = objective, communicator
        own = np.bincount(targets.query, minlength=int(communicator.peak(targets.query)) + 1)
        self._linked = Linked((communicator.sum(own) > own)[targets.query], communicator)
        self._codes, self._relevance = map(self._linked.joined, (targets.query, targets.target))
        self._queries = objective.queries_of(self._codes, self._relevance)
        self._weight = self._linked.joined(weights_of(targets))
        self._query_weight = self._queries.sums(self._weight)
        self._position = None if targets.position is None else targets.position.astype(np.intp)

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._plain_derivatives(self._shown(scores))

    def loss(self, scores: np.ndarray) -> float:
        """With pairs, 1 - NDCG as far down as they count, which is steadier than at the top."""
        scores = self._shown(scores)
        if not self._objective.pair_weight:
            return self.mean_square(scores)
        queries, weight = self._counted
        ndcgs = self._queries.ndcgs(
            self._linked.joined(scores), max(self._objective.cutoff, PAIRED_RANKS), self.team
        )
        return self._communicator.total(weight * (1 - ndcgs[queries]))

    def learnt(self, scores: np.ndarray) -> Learnt:
        assert self._position is not None
        offsets = self._offsets(scores, self._first_offsets, FIRST_OFFSET_STEPS)
        shown = np.flatnonzero(
            self._communicator.sum(np.bincount(self._position, None, len(offsets)))
        )
        return {"positions": shown * 1.0, "position_offsets": offsets[shown] - offsets[shown[0]]}

    def mean_square(self, scores: np.ndarray) -> float:
        errors, own = self._errors(self._linked.joined(scores)), self._linked.own
        return self._communicator.total((self._weight * errors * errors)[own]) / self._total_weight

    @lazy
    def _total_weight(self) -> float:
        return self._communicator.total(self._weight[self._linked.own])

    @lazy
    def _counted(self) -> tuple[np.ndarray, np.ndarray]:
        """The queries with something relevant that this worker counts, and their shares."""
        queries, own = self._queries, self._linked.own
        best_rows = queries.rows[queries.starts[1:] - 1]
        is_own = (own.start <= best_rows) & (best_rows < own.stop)
        counted = np.flatnonzero(is_own & queries.has_relevant)
        weight = (self._query_weight / queries.sizes)[counted]
        return counted, weight / (self._communicator.total(weight) or 1.0)

    def _errors(self, scores: np.ndarray) -> np.ndarray:
        errors = scores - self._relevance / self._objective.spread
        means = self._queries.sums(self._weight * errors) / self._query_weight
        return errors - means[self._queries.of_row]

    def _plain_derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        objective, scores, own = self._objective, self._linked.joined(scores), self._linked.own
        if not objective.pair_weight:
            errors = self._errors(scores)[own]
            return errors, np.ones(len(errors))
        gradients, hessians = self._queries.lambdas(scores, objective.cutoff, self.team)
        if objective.square_weight:
            gradients = objective.pair_weight * gradients + self._errors(scores)
            hessians = objective.pair_weight * hessians + 1.0
        return gradients[own], hessians[own]

    def _shown(self, scores: np.ndarray) -> np.ndarray:
        """With the offsets of the rows' positions."""
        if self._position is None:
            return scores
        return scores + self._offsets(scores, self._first_offsets, OFFSET_STEPS)[self._position]

    @lazy
    def _first_offsets(self) -> np.ndarray:
        assert self._position is not None
        zeros = np.zeros(int(self._communicator.peak(self._position)) + 1)
        return self._offsets(np.zeros(len(self._position)), zeros, FIRST_OFFSET_STEPS)

    def _offsets(self, scores: np.ndarray, offsets: np.ndarray, n_steps: int) -> np.ndarray:
        weight = self._weight[self._linked.own]
        doubt = self._total_weight / self._communicator.count(len(weight))
        for _ in range(n_steps):
            gradient, hessian = (
                self._communicator.group_sums(weight * each, self._position, len(offsets))
                for each in self._plain_derivatives(scores + offsets[self._position])
            )
            offsets = offsets - OFFSET_RATE * gradient / (hessian + doubt)
        return offsets


def _ranker(name: str, params: Mapping[str, Any], **parts: Any) -> Ranker:
    is_exponential = params.get("gain", "exponential") == "exponential"
    cutoff = int(params.get("ndcg_at", 10))
    return Ranker(name, cutoff=cutoff, has_exponential_gain=is_exponential, **parts)


def ranking_blend(params: Mapping[str, Any], classes: None) -> Ranker:
    return _ranker("ranking_blend", params, pair_weight=PAIR_WEIGHT, square_weight=1.0)


def lambdamart(params: Mapping[str, Any], classes: None) -> Ranker:
    return _ranker("lambdamart", params, pair_weight=1.0, hessian_unit=LAMBDA_HESSIAN)


def query_squared_error(params: Mapping[str, Any], classes: None) -> Ranker:
    return _ranker("query_squared_error", params, square_weight=1.0)
