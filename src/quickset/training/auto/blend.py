"""Several boosters whose weighted mean is one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS
from quickset.engine.cpu import CpuLossMeter
from quickset.model.forest import Forest, averaged
from quickset.runtime.team import Team
from quickset.training.booster import Plan, booster_for


@dataclass(frozen=True, eq=False)
class Member:
    plan: Plan
    n_rounds: int
    weight: float


class Blend:
    """A `Backend` whose members advance in proportion, so that any round is a balanced model."""

    def __init__(
        self, members: Sequence[Member], start: np.ndarray, team: Team, measures: bool
    ) -> None:
        self.n_rounds = max(member.n_rounds for member in members)
        self._members, self._team, self._done = members, team, 0
        self._backends = [booster_for(m.plan, start, team, False).backend for m in members]
        plan = members[0].plan
        self._meter = CpuLossMeter(plan.training_rows(), plan.objective, team) if measures else None
        self._sums = [] if self._meter is None else [self._meter(start)]

    @property
    def scores(self) -> np.ndarray:
        pairs = zip(self._members, self._backends, strict=True)
        return np.asarray(sum(member.weight * backend.scores for member, backend in pairs))

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        is_stepwise = self._meter is not None or deadline is not None
        with self._team:
            for goal in range(self._done + 1 if is_stepwise else n_rounds, n_rounds + 1):
                for member, backend in zip(self._members, self._backends, strict=True):
                    share = self._share(member, goal)
                    if backend.grow_to(share, deadline) < share:
                        return self._done
                if self._meter is not None:
                    self._sums[goal:] = [self._meter(self.scores)]
                self._done = goal
        return self._done

    def forest(self, n_rounds: int) -> Forest:
        forests = []
        for member, backend in zip(self._members, self._backends, strict=True):
            rounds = self._share(member, np.arange(n_rounds + 1))
            forest = backend.forest(rounds[-1])
            forests.append(replace(forest, iteration_starts=forest.iteration_starts[rounds]))
        return averaged(forests, [member.weight for member in self._members])

    def loss_sums(self) -> np.ndarray:
        return np.reshape(self._sums, (-1, N_LOSS_SUMS))

    def _share(self, member: Member, rounds: Any) -> Any:
        return -(-rounds * member.n_rounds // self.n_rounds)
