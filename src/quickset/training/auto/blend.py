"""Several boosters whose weighted mean is one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.engine.cpu import CpuLossMeter
from quickset.engine.to_forest import averaged
from quickset.model.forest import Forest
from quickset.runtime.team import Team
from quickset.training.booster import Booster, training_rows
from quickset.training.plan import Plan


@dataclass(frozen=True, eq=False)
class Member:
    plan: Plan
    n_rounds: int
    weight: float


class Blend(Booster):
    """Members advance in proportion, so that any number of rounds is a balanced model.

    It grows no tree itself: its own engine only measures the members' mean scores.
    """

    def __init__(
        self, plan: Plan, members: Sequence[Member], start: np.ndarray, team: Team
    ) -> None:
        super().__init__(plan, start, team)
        self.n_rounds = max(member.n_rounds for member in members)
        self._measure = CpuLossMeter(training_rows(plan), plan.loss, team)
        self._members, self._done = members, 0
        self._boosters = [Booster(member.plan, start, team) for member in members]

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        with self.team:
            self._grow_members(n_rounds)
        return n_rounds

    def _grow_members(self, n_rounds: int) -> None:
        measures = self.plan.options["measures"]
        for goal in range(self._done + 1 if measures else n_rounds, n_rounds + 1):
            for member, booster in zip(self._members, self._boosters, strict=True):
                booster.grow_to(self._share(member, goal))
            if measures:
                pairs = zip(self._members, self._boosters, strict=True)
                self.scores[:] = sum(member.weight * booster.scores for member, booster in pairs)
                self._loss_sums.append(self._measure(self.scores)[None])
            self._done = goal

    def forest(self, n_rounds: int) -> Forest:
        forests = []
        for member, booster in zip(self._members, self._boosters, strict=True):
            rounds = self._share(member, np.arange(n_rounds + 1))
            forest = booster.forest(rounds[-1])
            forests.append(replace(forest, iteration_starts=forest.iteration_starts[rounds]))
        return averaged(forests, [member.weight for member in self._members])

    def _share(self, member: Member, rounds: Any) -> Any:
        return -(-rounds * member.n_rounds // self.n_rounds)
