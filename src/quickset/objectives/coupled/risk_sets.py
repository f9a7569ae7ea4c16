"""Cox's partial likelihood, with Efron's handling of ties, and Breslow's baseline hazard.

The *risk set* of a time is the rows that are still being followed then. A row's *step* counts the
distinct event times up to its own, so it is in the risk sets of steps 1 to its own.
"""

from typing import TYPE_CHECKING

import numpy as np

from quickset.data.binning.bins import spread_rows
from quickset.objectives.coupled import Coupling, Learnt, Linked, weights_of
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.jit.array_math import MATH_LANES, logarithms, read_lanes, write_lanes
from quickset.runtime.jit.intrinsics import clear, optimization_barrier
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct
from quickset.runtime.jit.vector_math import exp
from quickset.runtime.lazy import lazy

if TYPE_CHECKING:
    from quickset.data.targets import Targets

MOST_BASELINE_STEPS = 10_000
LOWEST_LOG_RISK = -500.0  # below the highest, so that a sum of reciprocals stays finite


class RiskSets(Struct):
    cells: Int32s  # by row: twice its step, plus 1 for an event
    weight: Float64s  # by row; empty when all are 1
    n_events: Int64s  # by step
    event_weight: Float64s  # by step: the mean of its events
    sums: Float64s  # by cell: the rows' weighted risks, and later their cumulative hazard
    denominators: Float64s  # by event, from the last step to the first
    gradients: Float64s
    hessians: Float64s


class PartialLikelihood(Coupling):
    """Every worker gathers all the scores, since each row bears on all that end before it."""

    def __init__(
        self, targets: "Targets", is_event: np.ndarray, communicator: Communicator
    ) -> None:
        self._linked = Linked(np.ones(len(targets), bool), communicator)
        time, is_event, weight = map(
            self._linked.joined, (targets.target, is_event, weights_of(targets))
        )
        order = np.argsort(time)  # searching in order is several times as quick
        self._times, steps = np.unique(time[is_event]), np.empty(len(time), np.int32)
        steps[order] = np.searchsorted(self._times, time[order], "right")
        n_steps, self._events = len(self._times) + 1, np.flatnonzero(is_event)
        counts = np.bincount(steps[is_event], minlength=n_steps)
        self._weight = weight
        self._sets = RiskSets(
            cells=2 * steps + is_event,
            weight=np.zeros(0) if targets.weight is None else weight,
            n_events=counts,
            event_weight=np.bincount(steps, weight * is_event, n_steps) / np.maximum(counts, 1),
            sums=np.zeros(2 * n_steps),
            denominators=np.zeros(len(self._events)),
            gradients=np.zeros(len(time)),
            hessians=np.zeros(len(time)),
        )

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hessian is the row's expected events, which is a little above the exact one."""
        self._sum(scores)
        _fill_derivatives(self._sets)
        return self._sets.gradients[self._linked.own], self._sets.hessians[self._linked.own]

    def loss(self, scores: np.ndarray) -> float:
        scores, highest = self._sum(scores)
        of_sets, of_events, total = self._loss_weights
        terms = of_sets * logarithms(self._sets.denominators)
        return ALONE.total(terms - of_events * (scores[self._events] - highest)) / total

    def learnt(self, scores: np.ndarray) -> Learnt:
        if not len(self._events):
            return {}
        sets, highest = self._sets, self._sum(scores)[1]
        counts = sets.n_events[1:]
        at_risk = sets.denominators[len(self._events) - np.cumsum(counts)]
        hazard = np.cumsum(sets.event_weight[1:] * counts / at_risk)
        kept = np.union1d(spread_rows(len(hazard), MOST_BASELINE_STEPS), [len(hazard) - 1])
        return {"times": self._times[kept], "log_hazard": logarithms(hazard[kept]) - highest}

    @lazy
    def _loss_weights(self) -> tuple[np.ndarray, np.ndarray, float]:
        of_sets = np.repeat(self._sets.event_weight, self._sets.n_events)[::-1]
        return of_sets, self._weight[self._events], ALONE.total(self._weight)

    def _sum(self, scores: np.ndarray) -> tuple[np.ndarray, float]:
        """Everyone's scores and the highest, against which risks are measured."""
        scores = self._linked.joined(scores)
        highest = float(scores.max(initial=-np.inf))
        _sum_risks(self._sets, scores, highest)
        return scores, highest


@kernel
def _sum_risks(sets: RiskSets, scores: Float64s, highest: float) -> None:
    """Leaves each row's risk in `hessians`, and in `sums` what each step adds to the hazard.

    Of d tied events, the l-th is taken to happen once l / d of each has left the risk set.
    """
    risks, sums, cells, weight = sets.hessians, sets.sums, sets.cells, sets.weight
    for start in range(0, len(scores), MATH_LANES):
        below = max(read_lanes(scores, start) - highest, LOWEST_LOG_RISK)
        write_lanes(risks, start, exp(below), MATH_LANES)
    clear(sums)
    for row in range(len(scores)):
        optimization_barrier()
        sums[cells[row]] += risks[row] * weight[row] if len(weight) else risks[row]
    later, event = 0.0, 0
    for step in range(len(sets.n_events) - 1, -1, -1):
        later += sums[2 * step]
        tied, count, whole, partial = sums[2 * step + 1], sets.n_events[step], 0.0, 0.0
        for left in range(count, 0, -1):
            optimization_barrier()
            share = 1.0 if left == count else left / count
            sets.denominators[event] = later + share * tied
            hazard = sets.event_weight[step] / sets.denominators[event]
            whole, partial, event = whole + hazard, partial + share * hazard, event + 1
        sums[2 * step], sums[2 * step + 1] = whole, partial
        later += tied


@kernel
def _fill_derivatives(sets: RiskSets) -> None:
    sums, cells, gradients, hessians = sets.sums, sets.cells, sets.gradients, sets.hessians
    earlier = 0.0
    for cell in range(0, len(sums), 2):
        optimization_barrier()
        sums[cell + 1] += earlier
        earlier += sums[cell]
        sums[cell] = earlier
    for row in range(len(cells)):
        optimization_barrier()
        expected = hessians[row] * sums[cells[row]]
        gradients[row], hessians[row] = expected - (cells[row] & 1), expected
