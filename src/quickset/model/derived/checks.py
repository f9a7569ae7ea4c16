"""What must hold for derived features before they reach kernels."""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from quickset.data.schema import Schema
from quickset.model.derived import (
    HIGH,
    LOW,
    MOST_KEYS,
    WEIGHT,
    Arithmetic,
    Calendar,
    CalendarPart,
    Derived,
    Lookup,
    Operator,
    Projection,
    TextScore,
)
from quickset.runtime.errors import ModelError

MOST_SOURCES = 64  # columns behind one feature


def check_derived(derived: Sequence[Derived], schema: Schema) -> None:
    behind = [1] * len(schema)
    for index, each in enumerate(derived):
        if not (each.inputs and _are_whole(each.inputs, 0, len(behind))):
            fault: str | None = f"must read earlier features, not {each.inputs!r}"
        elif (count := sum(behind[i] for i in each.inputs)) > MOST_SOURCES:
            fault = f"reads more than {MOST_SOURCES} columns"
        else:
            fault = _fault(each, schema, count)
            behind.append(count)
        if fault:
            raise ModelError(f"Derived feature {index} {fault}.")


def _are_whole(values: Sequence[Any], low: int, end: int) -> bool:
    return all(isinstance(x, int | np.integer) and low <= x < end for x in values)


def _is_array(array: Any, dtype: Any, ndim: int = 1) -> bool:
    return isinstance(array, np.ndarray) and (array.dtype, array.ndim) == (dtype, ndim)


def _fault(feature: Derived, schema: Schema, n_sources: int) -> str | None:
    inputs = feature.inputs
    columns = [schema.columns[index] for index in inputs if index < len(schema)]
    one_column = columns[0] if len(columns) == len(inputs) == 1 else None
    if isinstance(feature, Lookup):
        return _lookup_fault(feature)
    if isinstance(feature, TextScore):
        weights = feature.weights
        if not (one_column and one_column.is_text):
            return "must read one column of text"
        is_sound = _is_array(weights, np.int16) and len(weights).bit_count() == 1
        return None if is_sound else "needs a power of two of 16-bit weights"
    if any(column.kind == "category" for column in columns):
        return "cannot calculate with a category"
    match feature:
        case Arithmetic() if len(inputs) != 2 or feature.operator not in get_args(Operator):
            return "needs two inputs and a known operator"
        case Calendar() if not (one_column and one_column.kind == "datetime"):
            return "must read one column of dates"
        case Calendar() if feature.origin != columns[0].origin:
            return "must have its column's origin"
        case Calendar() if feature.part not in get_args(CalendarPart):
            return f"has the unknown part {feature.part!r}"
        case Projection(terms=terms):
            if not _is_array(terms, np.float64, 2) or terms.shape != (n_sources, 4):
                return "needs a term for each column"
            if len(inputs) < n_sources or not np.isfinite(terms).all():
                return "needs finite terms, each of one column"
            if (terms[:, LOW] > terms[:, HIGH]).any():
                return "has a term whose limits are reversed"
            with np.errstate(over="ignore", invalid="ignore"):
                reach = np.abs(terms[:, WEIGHT]) * (terms[:, HIGH] - terms[:, LOW])
                if not np.isfinite(reach.sum()):
                    return "has terms too large to add up"
    return None


def _lookup_fault(lookup: Lookup) -> str | None:
    lows, sizes, keys, values = lookup.lows, lookup.sizes, lookup.keys, lookup.values
    if not (
        len(lows) == len(sizes) == len(lookup.inputs)
        and _are_whole(lows, -MOST_KEYS, MOST_KEYS)
        and _are_whole(sizes, 0, MOST_KEYS)
        and math.prod(int(size) + 1 for size in sizes) <= MOST_KEYS
    ):
        return "needs a range of codes for each input"
    if not (_is_array(keys, np.float64) and (keys[1:] > keys[:-1]).all()):
        return "needs ascending keys"
    size = len(keys) + 1 if len(keys) else math.prod(size + 1 for size in sizes)
    is_sound = _is_array(values, np.float64) and len(values) == size
    return None if is_sound else f"must hold {size:,} numbers"
