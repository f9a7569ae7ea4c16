"""Rows grouped by query, with the kernels that rank each query: NDCG, and LambdaMART's pairs.

A row has a *slot*: its place once rows are sorted by query and then by rising relevance. Equal
scores are ranked by slot, so the order in which a file lists its rows never flatters a model.
"""

import numpy as np

from quickset.runtime.communicator import Communicator
from quickset.runtime.jit.array_math import logarithms
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct, aligned_zeros
from quickset.runtime.jit.vector_math import LOG2_E, exp, log
from quickset.runtime.jit.vectors import Vector, lane_numbers, load, splat, store, where
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team

PAIR_LANES = 8
ROWS_PER_TASK = 4096
PAIRED_RANKS = 30  # a pair counts if one of its rows is ranked this high, as in LightGBM
GAP_FLOOR = 0.01
N_PLANES = 5


class QueryRows(Struct):
    task_starts: Int64s  # in queries
    starts: Int64s  # of each query, in slots
    rows: Int64s  # by slot
    gains: Float64s  # by slot
    ranked: Int64s  # each query's slots, the highest score first
    discounts: Float64s  # by rank
    cutoff: int
    scales: Float64s  # by query: 1 / the best possible DCG at the cutoff, or 0 if that is 0
    scratch: Float64s  # (threads, N_PLANES, room)
    room: int
    scores: Float64s  # by row, like the next two
    gradients: Float64s
    hessians: Float64s
    ndcgs: Float64s  # by query


def gains_of(relevance: np.ndarray, is_exponential: bool) -> np.ndarray:
    if not is_exponential:
        return relevance
    whole = np.floor(relevance)
    gains = np.ldexp(1.0, whole.astype(np.int64))
    if (whole != relevance).any():
        fractions = np.append(relevance - whole, np.zeros(PAIR_LANES))
        _powers_of_two(fractions)
        gains *= fractions[: len(gains)]
    return gains - 1


@kernel
def _powers_of_two(values: Float64s) -> None:
    """In place, but for the padding."""
    for i in range(0, len(values) - PAIR_LANES, PAIR_LANES):
        store(values, i, exp(load(values, i, PAIR_LANES) / LOG2_E))


def is_below_peak(values: np.ndarray, query: np.ndarray, everyone: Communicator) -> np.ndarray:
    """Where a row's value, which is not negative, is less than another in its query."""
    peaks = np.zeros(int(everyone.peak(query)) + 1)
    np.maximum.at(peaks, query, values.astype(np.float64))
    return values < everyone.reduce(peaks, np.maximum)[query]


class Queries:
    """Whole queries, numbered from 0 in the order of their codes."""

    def __init__(self, codes: np.ndarray, gains: np.ndarray) -> None:
        self.rows = np.lexsort((gains, codes))
        self.starts = np.append(np.flatnonzero(np.diff(codes[self.rows], prepend=-2)), len(codes))
        self.sizes, self.gains = np.diff(self.starts), gains[self.rows]
        self._ranked = np.arange(len(codes))
        self._room = (int(self.sizes.max(initial=0)) // PAIR_LANES + 2) * PAIR_LANES
        self._discounts = 1 / (logarithms(np.arange(2.0, self._room + 2)) * LOG2_E)
        self._structs: dict[tuple[int, int], QueryRows] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    @lazy
    def of_slot(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.sizes)

    @lazy
    def of_row(self) -> np.ndarray:
        numbers = np.empty_like(self.rows)
        numbers[self.rows] = self.of_slot
        return numbers

    @property
    def has_relevant(self) -> np.ndarray:
        return self.gains[self.starts[1:] - 1] > 0

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each query, in the order of its rows."""
        return np.bincount(self.of_row, values, len(self))

    def ndcgs(self, scores: np.ndarray, cutoff: int, team: Team | None = None) -> np.ndarray:
        """Rows with equal scores share their mean gain. A query with nothing relevant gets 0."""
        return self._run(_fill_ndcgs, scores, cutoff, team).ndcgs.copy()

    def ranked_gains(self, scores: np.ndarray) -> np.ndarray:
        """Each query's, from the highest score down."""
        return self.gains[self._run(_fill_ndcgs, scores, 1, None).ranked]

    def lambdas(
        self, scores: np.ndarray, cutoff: int, team: Team | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gradients and hessians, which the next call overwrites."""
        own = self._run(_fill_lambdas, scores, max(cutoff, PAIRED_RANKS), team)
        return own.gradients, own.hessians

    def _run(self, task: Kernel, scores: np.ndarray, cutoff: int, team: Team | None) -> QueryRows:
        team = team or Team(1)
        if (key := (cutoff, team.board.n_threads)) not in self._structs:
            self._structs[key] = self._struct(*key)
        own = self._structs[key]
        own.scores = np.ascontiguousarray(scores, np.float64)
        team.run(task, own, len(own.task_starts) - 1)
        return own

    def _struct(self, cutoff: int, n_threads: int) -> QueryRows:
        n_rows = len(self.rows)
        best_ranks = self.starts[1:][self.of_slot] - 1 - np.arange(n_rows)
        terms = self.gains * self._discounts[best_ranks] * (best_ranks < cutoff)
        best = np.bincount(self.of_slot, terms, len(self))
        firsts = np.unique(self.of_slot[::ROWS_PER_TASK])
        return QueryRows(
            task_starts=np.append(firsts, len(self)),
            starts=self.starts,
            rows=self.rows,
            gains=self.gains,
            ranked=self._ranked,
            discounts=self._discounts,
            cutoff=cutoff,
            scales=(best > 0) / np.where(best > 0, best, 1.0),
            scratch=aligned_zeros(n_threads * N_PLANES * self._room, np.float64),
            room=self._room,
            gradients=np.zeros(n_rows),
            hessians=np.zeros(n_rows),
            ndcgs=np.zeros(len(self)),
        )


@inline
def _plane(own: QueryRows, thread: int, number: int) -> Float64s:
    return own.scratch[(thread * N_PLANES + number) * own.room :][: own.room]


@inline
def _rank(own: QueryRows, ranked: Int64s, scores: Float64s) -> None:
    """Shell sort, which is quick on the last round's order. `scores` gets them in the new one."""
    for i in range(len(ranked)):
        optimization_barrier()
        scores[i] = own.scores[own.rows[ranked[i]]]
    gap = 1
    while 12 * gap < len(ranked):
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(ranked)):
            score, slot, j = scores[i], ranked[i], i
            while j >= gap and (
                scores[j - gap] < score or (scores[j - gap] == score and ranked[j - gap] > slot)
            ):
                scores[j], ranked[j] = scores[j - gap], ranked[j - gap]
                j -= gap
            scores[j], ranked[j] = score, slot
        gap //= 3


@kernel
def _fill_ndcgs(own: QueryRows, task: int, thread: int) -> None:
    scores = _plane(own, thread, 0)
    for query in range(own.task_starts[task], own.task_starts[task + 1]):
        ranked = own.ranked[own.starts[query] : own.starts[query + 1]]
        _rank(own, ranked, scores)
        dcg, first = 0.0, 0
        while first < min(own.cutoff, len(ranked)):
            gain, discount, i = 0.0, 0.0, first
            while i == first or (i < len(ranked) and scores[i] == scores[first]):
                gain += own.gains[ranked[i]]
                discount += own.discounts[i] if i < own.cutoff else 0.0
                i += 1
            dcg, first = dcg + gain * discount / (i - first), i
        own.ndcgs[query] = dcg * own.scales[query]


@inline
def lane_sum(values: Vector) -> float:
    low = (values[0] + values[1]) + (values[2] + values[3])
    return low + ((values[4] + values[5]) + (values[6] + values[7]))


@kernel
def _fill_lambdas(own: QueryRows, task: int, thread: int) -> None:
    """Each pair's logistic loss counts by the NDCG that a swap would change.

    As in LightGBM and XGBoost, that is divided by the gap between the two scores, and a query's
    derivatives are scaled by log2(1 + S) / S, where S is the sum of its pairs' pulls.
    """
    scores, gains, odds = _plane(own, thread, 0), _plane(own, thread, 1), _plane(own, thread, 2)
    gradients, hessians, discounts = _plane(own, thread, 3), _plane(own, thread, 4), own.discounts
    zeros = splat(0.0, PAIR_LANES)
    for query in range(own.task_starts[task], own.task_starts[task + 1]):
        ranked = own.ranked[own.starts[query] : own.starts[query + 1]]
        size = len(ranked)
        _rank(own, ranked, scores)
        for i in range(size):
            optimization_barrier()
            gains[i] = own.gains[ranked[i]] * own.scales[query]
        for j in range(0, size, PAIR_LANES):
            store(odds, j, exp(max(load(scores, j, PAIR_LANES) - scores[0], -200.0)))
            store(gradients, j, zeros)
            store(hessians, j, zeros)
        floor, pulls = GAP_FLOOR if scores[0] != scores[size - 1] else 1.0, zeros
        for i in range(min(own.cutoff, size - 1)):
            gradient, hessian = zeros, zeros
            score, gain, own_odds, discount = scores[i], gains[i], odds[i], discounts[i]
            for j in range((i + 1) & -PAIR_LANES, size, PAIR_LANES):
                ranks, other_odds = lane_numbers(PAIR_LANES) + j, load(odds, j, PAIR_LANES)
                lead = gain - load(gains, j, PAIR_LANES)
                gap, both = score - load(scores, j, PAIR_LANES) + floor, other_odds + own_odds
                change = lead * (discount - load(discounts, j, PAIR_LANES)) / (gap * both * both)
                change = where((ranks > i) & (ranks < size), change, 0.0)
                pull = change * both * where(lead > 0.0, other_odds, own_odds)
                curve = abs(change) * other_odds * own_odds
                gradient, hessian, pulls = gradient - pull, hessian + curve, pulls + abs(pull)
                store(gradients, j, load(gradients, j, PAIR_LANES) + pull)
                store(hessians, j, load(hessians, j, PAIR_LANES) + curve)
            gradients[i] += lane_sum(gradient)
            hessians[i] += lane_sum(hessian)
        whole = max(2 * lane_sum(pulls), 1e-6)
        scale = log(zeros + (1.0 + whole))[0] * LOG2_E / whole
        for i in range(size):
            optimization_barrier()
            row = own.rows[ranked[i]]
            own.gradients[row], own.hessians[row] = gradients[i] * scale, hessians[i] * scale
