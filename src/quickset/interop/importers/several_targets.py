"""One model of several targets, from a model of each, as MultiOutputRegressor holds them."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickset.interop.importers.foreign import ForeignModel, output_count, refuse
from quickset.model.forest import starts_of


def joined(parts: list[ForeignModel]) -> ForeignModel:
    """Each round has that round's trees of every part that ran so long."""
    first = parts[0]
    output_count(len(parts))
    if any(len(part.intercept) != 1 or _reading(part) != _reading(first) for part in parts):
        refuse(first.library, "its parts do not each give one number from the same columns")
    rounds = [
        [
            replace(tree, output=output)
            for output, part in enumerate(parts)
            if index + 1 < len(part.iteration_starts)
            for tree in part.trees[slice(*part.iteration_starts[index : index + 2])]
        ]
        for index in range(max(len(part.iteration_starts) for part in parts) - 1)
    ]
    return replace(
        first,
        trees=[tree for trees in rounds for tree in trees],
        iteration_starts=starts_of([len(trees) for trees in rounds]),
        intercept=np.concatenate([part.intercept for part in parts]),
        rounds_integers=any(part.rounds_integers for part in parts),
    )


def _reading(part: ForeignModel) -> tuple[Any, ...]:
    levels = {index: list(each) for index, each in part.columns.levels.items()}
    return part.link, part.columns.names, levels, set(part.coded)
