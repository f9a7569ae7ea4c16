"""Monotone and interaction constraints, from names or positions to one entry per column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quickset.data.schema import Schema
from quickset.engine.backend import Constraints
from quickset.model.model import Model
from quickset.objectives.objective import Objective
from quickset.runtime.errors import ParameterError, listing
from quickset.training.parameters import Settings

NO_INTERACTIONS = "no_interactions"  # not as groups, which would take columns squared


def constraints_of(
    settings: Settings, start: Model, objective: Objective, unused: np.ndarray | None
) -> Constraints:
    """A derived feature obeys what its columns must. None comes from a monotone column."""
    monotone, interactions = settings.monotonic_cst, settings.interaction_cst
    sources, directions = start.sources, None
    if monotone is not None:
        by_column = monotone_directions(monotone, start.schema, objective.outputs_compete)
        directions = np.pad(by_column, (0, len(start.derived)))
    lone_columns = sources.first_column if interactions == NO_INTERACTIONS else None
    if interactions in (None, NO_INTERACTIONS) and unused is None:
        return Constraints(directions, lone_columns=lone_columns)
    groups = interaction_groups(
        [] if interactions in (None, NO_INTERACTIONS) else interactions, start.schema
    )
    groups = groups if unused is None else groups & ~unused
    return Constraints(directions, sources.all_of(groups), lone_columns)


class Pairing:
    """Which columns a derived feature may come from, without breaking a constraint."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        are_stumps = settings.max_depth == 1 or settings.max_leaves == 2  # an additive model
        given = NO_INTERACTIONS if are_stumps else settings.interaction_cst
        self.is_free = monotone_directions(settings.monotonic_cst, schema, False) == 0
        self._groups = np.full((1, len(schema)), given is None)
        if given is not None and given != NO_INTERACTIONS:
            self._groups = interaction_groups(given, schema)

    def allows(self, columns: Sequence[int]) -> bool:
        """Of several free columns."""
        return bool(self._groups[:, list(columns)].all(axis=1).any())

    def largest_group(self, columns: list[int]) -> list[int]:
        """The most of them that may be combined."""
        best = self._groups[self._groups[:, columns].sum(axis=1).argmax()]
        return [index for index in columns if best[index]]


def monotone_directions(given: Any, schema: Schema, is_multiclass: bool) -> np.ndarray:
    option, directions = "monotonic_cst", np.zeros(len(schema), np.int64)
    if given is None:
        return directions
    if not isinstance(given, Mapping) and len(given) != len(schema):
        message = f"{option} has {len(given)} entries, but there are {len(schema)} columns."
        raise ParameterError(message, option)
    seen = set()
    pairs = given.items() if isinstance(given, Mapping) else zip(schema.names, given, strict=True)
    for column, direction in pairs:
        position = schema.position(column, option)
        name = schema.names[position]
        if position in seen:
            raise ParameterError(f"{option} names {name!r} twice.", option)
        seen.add(position)
        if direction not in (-1, 0, 1):
            message = f"{option} for {name!r} must be 1, 0 or -1; got {direction!r}."
            raise ParameterError(message, option)
        if direction and schema.columns[position].kind == "category":
            message = f"{option} cannot order {name!r}, a category. Give its levels as numbers."
            raise ParameterError(message, option)
        directions[position] = direction
    if is_multiclass and directions.any():
        raise ParameterError(f"{option} has no meaning for three or more classes.", option)
    return directions


def check_checkpoint_obeys(given: Any, checkpoint: Model) -> None:
    """New trees cannot make a model monotone in a column that its old trees use freely."""
    schema = checkpoint.schema
    wanted = monotone_directions(given, schema, False)
    had = monotone_directions(checkpoint.params.get("monotonic_cst"), schema, False)
    used = np.flatnonzero(checkpoint.needed_features()[: len(schema)])
    if names := [schema.names[i] for i in used if wanted[i] not in (0, had[i])]:
        message = f"monotonic_cst cannot hold for {listing(names)}: the checkpoint lacks it."
        raise ParameterError(message, "monotonic_cst")


def interaction_groups(given: Any, schema: Schema) -> np.ndarray:
    """(groups, columns) of bool. A branch may use only columns that share a group."""
    option = "interaction_cst"
    if not isinstance(given, list | tuple) or not all(
        isinstance(group, list | tuple | set | range) for group in given
    ):
        raise ParameterError(f"{option} must be a list of lists of columns; got {given!r}.", option)
    groups = np.zeros((len(given) + 1, len(schema)), bool)
    for index, group in enumerate(given):
        groups[index, [schema.position(column, option) for column in group]] = True
    groups[-1] = ~groups.any(axis=0)
    return groups
