"""A grid's combinations, and which of them can share one fit."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quickset.runtime.errors import ParameterError
from quickset.runtime.limits import MAX_GRID_SIZE
from quickset.training.parameters import PARAMETERS, Settings
from quickset.workflow.option_text import grid_values
from quickset.workflow.request import with_drawn_seed


@dataclass(frozen=True)
class Space:
    fixed: dict[str, Any]
    axes: dict[str, list[Any]]

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Space":
        """A value out of range fails here if it is the only one, and else fails its candidates."""
        values = {name: grid_values(PARAMETERS[name], given) for name, given in params.items()}
        axes = {name: several for name, several in values.items() if len(several) > 1}
        single = {name: one[0] for name, one in values.items() if name not in axes}
        fixed = {name: PARAMETERS[name].check(value) for name, value in single.items()}
        return cls(with_drawn_seed(fixed), axes)

    @property
    def seed(self) -> int:
        """Of the folds, and of the order in which candidates are tried."""
        return self.fixed.get("random_state", 0)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def combination(self, index: int) -> dict[str, Any]:
        """The last axis changes fastest."""
        places = {}
        for name, values in reversed(self.axes.items()):
            index, places[name] = divmod(index, len(values))
        return {name: values[places[name]] for name, values in self.axes.items()}

    def chosen(self, most: int | None, shuffled: bool, seed: int) -> list[int]:
        """The indexes to try, in order."""
        size = self.size
        if most is None and not shuffled:
            if size > MAX_GRID_SIZE:
                raise ParameterError(
                    f"The grid has {size:,} combinations; the limit is {MAX_GRID_SIZE:,}. Try a "
                    "random subset with max_candidates or time_budget.",
                    "max_candidates",
                )
            return list(range(size))
        draw, wanted = random.Random(seed), min(size, most or MAX_GRID_SIZE)
        if size <= 2 * MAX_GRID_SIZE:
            return draw.sample(range(size), size)[:wanted]
        indexes: dict[int, None] = {}
        while len(indexes) < wanted:
            indexes[draw.randrange(size)] = None
        return list(indexes)

    def fits(self, indexes: list[int]) -> list[list[int]]:
        """Combinations that differ only in their number of trees are read from the longest."""
        groups: dict[Any, list[int]] = {}
        for index in indexes:
            varied = self.combination(index)
            key: Any = index
            if _is_start_of_longer_fit(self.fixed | varied):
                key = repr([value for name, value in varied.items() if name != "n_estimators"])
            groups.setdefault(key, []).append(index)
        return list(groups.values())


def _is_start_of_longer_fit(params: Mapping[str, Any]) -> bool:
    """A value out of range must fail its own candidate alone."""
    try:
        settings = Settings("regression", **{k: PARAMETERS[k].check(v) for k, v in params.items()})
    except ParameterError:
        return False
    is_open_ended = settings.is_automatic or settings.patience or settings.time_limit
    return not (is_open_ended or settings.needing_held_out or settings.matches_class_shares)
