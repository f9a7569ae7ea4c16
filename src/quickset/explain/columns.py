"""The columns that a model splits on, so that an explanation costs nothing for the others."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.schema import Schema
from quickset.data.targets import numbers_of
from quickset.model.derived.sources import renumbered
from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.hashing import hashed

Result = TypeVar("Result")


def once_per_model(function: Callable[[Model], Result]) -> Callable[[Model], Result]:
    """Remember a result while its model lives. The result must not refer to the model."""
    results: WeakKeyDictionary[Model, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembered(model: Model) -> Result:
        if model not in results:
            results[model] = function(model)
        return results[model]

    return remembered


@once_per_model
def narrowed(model: Model) -> tuple[Model, np.ndarray]:
    """The same model over only the columns that it needs (at least one), and those columns."""
    is_used = model.needed_features()
    is_used[0] |= not is_used.any()
    columns = np.flatnonzero(is_used[: len(model.schema)])
    narrow = replace(
        model,
        held_out_value=None if model.held_out_value is None else model.held_out_value[columns],
        profile=None,
        schema=Schema(tuple(model.schema.columns[index] for index in columns)),
        forest=model.forest.renumbered(np.cumsum(is_used) - 1),
        derived=renumbered(model.derived, is_used),
    )
    return narrow, columns


def require_count(value: Any, name: str, least: int = 1) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ParameterError(
            f"{name} must be a whole number of at least {least}, not {value!r}.", name
        )


def sample_rows(
    n_rows: int, sample_weight: Any, max_rows: int, counts: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """A fixed sample of the rows that count and have weight, and its weights, which sum to 1."""
    require_count(max_rows, "max_rows")
    weights = np.ones(n_rows) if sample_weight is None else numbers_of(sample_weight, "weights")
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(
            f"sample_weight must hold a finite, non-negative number for each of {n_rows:,} rows."
        )
    rows = np.flatnonzero(weights * counts)
    if not len(rows):
        raise DataError("There are no rows with any weight to average over.")
    weights = weights[rows] / weights.max()
    if len(rows) > max_rows:
        # Priority sampling: heavy rows are always kept, and each light one stands for many.
        priorities = weights / ((hashed(0, 0, rows) + 1.0) * 2.0**-63)
        ranked = np.argpartition(-priorities, max_rows)
        kept = np.sort(ranked[:max_rows])
        rows, weights = rows[kept], np.maximum(weights[kept], priorities[ranked[max_rows]])
    return rows, weights / weights.sum()
