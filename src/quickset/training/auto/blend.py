"""Several boosters whose weighted mean is one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS
from quickset.model.derived import Derived
from quickset.model.forest import Forest, averaged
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
        joined, self._numbers = _with_all_derived([member.plan.start for member in members])
        fitted = {
            int(numbers[feature]): values
            for member, numbers in zip(members, self._numbers, strict=True)
            for feature, values in member.plan.cross_fitted.items()
        }
        # It describes the whole blend, but its table is only the first member's.
        self.plan = plan = replace(members[0].plan, start=joined, cross_fitted=fitted)
        self._meter = plan.loss_meter(team) if measures else None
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
        parts = zip(self._backends, shares, self._numbers, strict=True)
        forests = [each.forest(own[-1]).renumbered(numbers) for each, own, numbers in parts]
        return interleaved(forests, shares, [member.weight for member in self._members])

    def loss_sums(self) -> np.ndarray:
        return np.reshape(self._sums, (-1, N_LOSS_SUMS))

    def _share(self, member: Member, rounds: Any) -> Any:
        return -(-rounds * member.n_rounds // self.n_rounds)


def side_by_side(models: Sequence[Model]) -> tuple[Model, list[Forest]]:
    """The first model with the derived features of all, and each one's forest numbered to suit."""
    joined, numbers = _with_all_derived(models)
    return joined, [each.forest.renumbered(own) for each, own in zip(models, numbers, strict=True)]


def _with_all_derived(models: Sequence[Model]) -> tuple[Model, list[np.ndarray]]:
    """Also, for each model, the new numbers of its features. Equal features become one."""
    n_columns, derived, numbers = len(models[0].schema), list[Derived](), []
    alike: dict[tuple[int, ...], list[int]] = {}
    for model in models:
        own = list(range(n_columns))
        for each in model.derived:
            each = replace(each, inputs=tuple(own[index] for index in each.inputs))
            places = alike.setdefault(each.inputs, [])
            place = next((p for p in places if each.is_same(derived[p])), len(derived))
            if place == len(derived):
                places.append(place)
                derived.append(each)
            own.append(n_columns + place)
        numbers.append(np.array(own))
    return replace(models[0], derived=tuple(derived)), numbers


def interleaved(
    forests: Sequence[Forest], shares: Sequence[np.ndarray], weights: Sequence[float]
) -> Forest:
    """The weighted mean, whose first n rounds hold the first `share[n]` of each forest."""
    pairs = zip(forests, shares, strict=True)
    regrouped = [replace(each, iteration_starts=each.iteration_starts[own]) for each, own in pairs]
    return averaged(regrouped, weights)
