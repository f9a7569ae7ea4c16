"""Boosting a loss that couples rows. The engine grows the trees; the loss is measured here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.targets import Targets
from quickset.engine.backend import N_LOSS_SUMS, TRAIN, VALIDATE, Backend, LossMeter
from quickset.model.forest import Forest
from quickset.objectives.coupled import Coupling
from quickset.runtime.communicator import Communicator
from quickset.runtime.hashing import Purpose, hashed, uniform
from quickset.runtime.team import Team


def rows_in(mask: np.ndarray) -> Any:
    """A slice where that will do, since it copies nothing."""
    rows = np.flatnonzero(mask)
    return slice(rows[0], rows[-1] + 1) if len(rows) and np.ptp(rows) < len(rows) else rows


class CoupledMeter:
    """A `LossMeter`. Training rows and validation rows are each coupled among themselves."""

    def __init__(
        self,
        objective: Any,
        targets: Targets,
        roles: np.ndarray,
        everyone: Communicator,
        team: Team,
    ) -> None:
        self._n_rows, self._parts = len(roles), []
        for place, role in ((0, TRAIN), (2, VALIDATE)):
            own = targets.take(rows := rows_in(roles == role))
            if count := everyone.count(len(own)):
                coupling = objective.couple(own, everyone)
                coupling.team = team
                weight = count if own.weight is None else everyone.total(own.weight)
                self._parts.append((place, rows, coupling, weight))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        sums, every = np.zeros(N_LOSS_SUMS), np.broadcast_to(scores, (1, self._n_rows))[0]
        for place, rows, coupling, weight in self._parts:
            sums[place] = coupling.loss(every[rows]) * weight
        return sums


class MeasuredBackend:
    """A `Backend` that stops another after every round, to measure it."""

    def __init__(self, backend: Backend, meter: LossMeter, team: Team) -> None:
        self._backend, self._meter, self._team = backend, meter, team
        self._sums = [meter(backend.scores)]

    @property
    def scores(self) -> np.ndarray:
        return self._backend.scores

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        with self._team:
            while (goal := len(self._sums)) <= n_rounds:
                if self._backend.grow_to(goal, deadline) < goal:
                    break
                self._sums.append(self._meter(self.scores))
        return len(self._sums) - 1

    def forest(self, n_rounds: int) -> Forest:
        return self._backend.forest(n_rounds)

    def loss_sums(self) -> np.ndarray:
        return np.array(self._sums)


@dataclass(eq=False)
class DrawnQueries(Coupling):
    """`subsample` by whole queries: the rows of the others have no derivatives in that round."""

    coupling: Coupling
    query: np.ndarray
    share: float
    seed: int
    round: int  # the next

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seed = int(hashed(self.seed, Purpose.ROWS, [self.round])[0])
        draws = uniform(seed, Purpose.ROWS, np.arange(self.query.max(initial=0) + 1))
        is_drawn, self.round = (draws < self.share)[self.query], self.round + 1
        gradients, hessians = self.coupling.derivatives(scores)
        return gradients * is_drawn, hessians * is_drawn
