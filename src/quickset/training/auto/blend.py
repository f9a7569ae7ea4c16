"""Several boosters whose weighted mean is one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS
from quickset.engine.cpu import CpuLossMeter
from quickset.model.forest import LEAF, Forest, averaged
from quickset.model.model import Model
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
        shares = [self._share(member, np.arange(n_rounds + 1)) for member in self._members]
        forests = [each.forest(own[-1]) for each, own in zip(self._backends, shares, strict=True)]
        return interleaved(forests, shares, [member.weight for member in self._members])

    def loss_sums(self) -> np.ndarray:
        return np.reshape(self._sums, (-1, N_LOSS_SUMS))

    def _share(self, member: Member, rounds: Any) -> Any:
        return -(-rounds * member.n_rounds // self.n_rounds)


def side_by_side(models: Sequence[Model]) -> tuple[Model, list[Forest]]:
    """The first model with the derived features of all, and each one's forest numbered to suit."""
    first, encodings, forests = models[0], list(models[0].encodings), []
    for model in models:
        encodings += [each for each in model.encodings if each not in encodings]
        places = [len(first.schema) + encodings.index(each) for each in model.encodings]
        numbers = np.array([*range(len(first.schema)), *places, LEAF], np.int32)
        forests.append(replace(model.forest, feature=numbers[model.forest.feature]))
    return replace(first, encodings=tuple(encodings)), forests


def interleaved(
    forests: Sequence[Forest], shares: Sequence[np.ndarray], weights: Sequence[float]
) -> Forest:
    """The weighted mean, whose first n rounds hold the first `share[n]` of each forest."""
    pairs = zip(forests, shares, strict=True)
    regrouped = [replace(each, iteration_starts=each.iteration_starts[own]) for each, own in pairs]
    return averaged(regrouped, weights)
