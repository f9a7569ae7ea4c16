"""Which of a table's columns are a schema's. Names win over positions where both sides have any."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickset.data.frames.table import is_one_value
from quickset.data.names import find_columns, label_position, positional_names
from quickset.data.schema import Schema
from quickset.runtime.errors import DataError, ParameterError


class ColumnCountError(DataError):
    """Columns matched by position: `found` were given where the schema has `expected`."""

    def __init__(self, found: int, expected: int) -> None:
        super().__init__(found, expected)
        self.found, self.expected = found, expected

    def __str__(self) -> str:
        return f"X has {self.found:,} columns, but the model expects {self.expected:,}."


def positions_in(
    schema: Schema, names: Sequence[str], named: bool = True, numbered: bool = False
) -> Sequence[int]:
    """Of each of the schema's columns, in a table with these names and flags."""
    if names != schema.names:
        if (found := _by_label(schema, names, named, numbered)) is not None:
            return found
        if len(names) != len(schema):
            raise ColumnCountError(len(names), len(schema))
    return range(len(names))


def _by_label(
    schema: Schema, names: Sequence[str], named: bool, numbered: bool
) -> list[int] | None:
    if named and (labels := integer_labels(schema, names)):
        return find_columns(names, labels)
    if named and (schema.named or set(schema.names) <= set(names)):
        return find_columns(names, schema.names)
    if numbered and has_integer_labels(schema) and max(map(int, schema.names)) < len(names):
        return list(map(int, schema.names))
    if numbered and schema.layout and len(names) == schema.layout.n_columns:
        return find_columns(names, schema.names) if schema.numbered else None
    return None


def integer_labels(schema: Schema, names: Sequence[str]) -> list[str] | None:
    """The labels that a `numbered` schema's columns had, if these names are such labels."""
    if not schema.numbered:
        return None
    labels = [name.removeprefix("x") for name in schema.names]
    return labels if all(map(str.isdigit, names)) or set(labels) <= set(names) else None


def has_integer_labels(schema: Schema) -> bool:
    return all(name.isascii() and name.isdigit() for name in schema.names)


def is_in_order(schema: Schema, labels: list[Any]) -> bool:
    """Whether a frame's labels plainly put its columns as the schema has them."""
    if labels == schema.names:
        return True
    if schema.named:
        return False
    if schema.numbered:
        return labels == list(range(len(labels)))
    return "x0" not in labels or labels == positional_names(len(labels))


def declared_categories(names: Sequence[str], features: Any) -> set[int]:
    """The positions of `categorical_features`: labels, positions, or a boolean for each column."""
    option = "categorical_features"
    if features is None:
        return set()
    is_one = is_one_value(features) or (isinstance(features, tuple) and str(features) in names)
    features = [features] if is_one else list(features)
    if features and all(isinstance(each, bool | np.bool_) for each in features):
        if len(features) == len(names):
            return set(np.flatnonzero(features).tolist())
        message = f"{option} has {len(features):,} booleans for {len(names):,} columns."
        raise ParameterError(message, option)
    try:
        found = set(find_columns(names, [each for each in features if isinstance(each, str)]))
    except DataError as error:
        raise ParameterError(f"{option}: {error}", option) from None
    positions = {name: position for position, name in enumerate(names)}
    for each in features:
        if not isinstance(each, str):
            if (position := label_position(positions, each)) is None:
                problem = f"holds {each!r}, not a column's label or a position below {len(names):,}"
                raise ParameterError(f"{option} {problem}.", option)
            found.add(position)
    return found
