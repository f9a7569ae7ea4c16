"""Survival metrics, for times that are known only to lie between two bounds."""

from functools import cached_property
from typing import Any

import numpy as np

from quickset.runtime.errors import DataError
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s

BRIER_SHARES = np.linspace(0.1, 0.9, 17)  # of the events, by whose times the score is taken


class CensoredScores:
    def __init__(self, objective: Any, targets: Any, risks: np.ndarray, weight: np.ndarray) -> None:
        if targets is None or (targets.event is None and targets.upper is None):
            raise DataError("Survival metrics need each row's event or upper bound.")
        self.objective, self.risks, self.weight = objective, risks, np.ascontiguousarray(weight)
        self.lower, self.upper = targets.target, targets.upper_bounds
        self.is_seen = self.lower == self.upper

    @property
    def has_curves(self) -> bool:
        """Whether the model has them, and Kaplan and Meier's estimate suits the rows."""
        is_right_censored = (self.is_seen | (self.upper == np.inf)).all()
        return bool(self.objective.learnt and is_right_censored and self.is_seen.any())

    @cached_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row's event surely precedes another's if its end is below the other's start."""
        places = np.unique(np.append(self.lower, self.upper), return_inverse=True)[1]
        starts, ends = 2 * places.reshape(2, -1)
        return starts + ~self.is_seen, ends, np.unique(self.risks, return_inverse=True)[1]

    @cached_property
    def pairs_as_earlier(self) -> np.ndarray:
        """(2, rows): the weight of each row's pairs that the risks put in order, and of all."""
        return _pairs(*self._keys, self.weight)

    def pairs_as_later(self) -> np.ndarray:
        starts, ends, ranks = self._keys
        return _pairs(-ends, -starts, ranks.max() - ranks, self.weight)

    def brier_scores(self) -> np.ndarray:
        """Each row's mean over time, weighted by the inverse chance of not being censored."""
        time, is_seen = self.lower, self.is_seen
        times = np.unique(np.quantile(time[is_seen], BRIER_SHARES))
        followed = kaplan_meier(time, ~is_seen, self.weight, np.append(time, times), is_seen)
        inverse = np.divide(1, followed, out=np.zeros(len(followed)), where=followed > 0)
        spans = np.diff(times, prepend=times[0]) + np.diff(times, append=times[-1])
        shares = spans / spans.sum() if len(times) > 1 else np.ones(1)
        scores, if_ended = np.zeros(len(time)), is_seen * inverse[: len(time)]
        for moment, share, if_alive in zip(times, shares, inverse[len(time) :], strict=True):
            alive = self.objective.survival(self.risks, np.array([moment]))[:, 0]
            scores += share * np.where(
                time > moment, (1 - alive) ** 2 * if_alive, alive**2 * if_ended
            )
        return scores


def kaplan_meier(
    time: np.ndarray, ends: np.ndarray, weight: np.ndarray, at: np.ndarray, goes_first: Any = False
) -> np.ndarray:
    """The share of rows that last beyond each of `at`. Some may leave just before their time."""
    distinct, codes = np.unique(time, return_inverse=True)
    at_risk = np.bincount(codes, weight)[::-1].cumsum()[::-1] - np.bincount(
        codes, weight * goes_first
    )
    ended = np.bincount(codes, weight * ends)
    kept = 1 - np.divide(ended, at_risk, out=np.zeros(len(ended)), where=ended > 0)
    return np.append(1.0, kept.clip(0).cumprod())[np.searchsorted(distinct, at, "right")]


def _pairs(starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray, weight: np.ndarray) -> Any:
    found, tree = np.zeros((2, len(ranks))), np.zeros(ranks.max() + 2)
    orders = np.argsort(-starts, kind="stable"), np.argsort(-ends, kind="stable")
    _count_pairs(starts, ends, *orders, ranks, weight, tree, *found)
    return found * weight


@inline
def _below(tree: Float64s, rank: int) -> float:
    total = 0.0
    while rank:
        total, rank = total + tree[rank], rank & (rank - 1)
    return total


@kernel
def _count_pairs(
    starts: Int64s,
    ends: Int64s,
    by_start: Int64s,
    by_end: Int64s,
    ranks: Int64s,
    weight: Float64s,
    tree: Float64s,
    ordered: Float64s,
    paired: Float64s,
) -> None:
    """Going back in time, a Fenwick tree holds the later rows' weight by the rank of their risk."""
    added, later = 0, 0.0
    for i in range(len(by_end)):
        row = by_end[i]
        while added < len(by_start) and starts[by_start[added]] > ends[row]:
            other = by_start[added]
            node, later, added = ranks[other] + 1, later + weight[other], added + 1
            while node < len(tree):
                tree[node] += weight[other]
                node += node & -node
        ordered[row] = (_below(tree, ranks[row]) + _below(tree, ranks[row] + 1)) / 2
        paired[row] = later
