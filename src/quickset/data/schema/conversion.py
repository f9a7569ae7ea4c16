"""Turning one column's values into floats, as `Column` specifies."""

import reprlib
from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from quickset.data.frames.values import (
    MISSING_TOKENS,
    level_text,
    level_texts,
    moment_in,
    number_in,
    plain,
    unpadded,
)
from quickset.data.frames.vector import CellError, Vector, value_type_error
from quickset.data.schema import Column

EXACT_IN_FLOAT32 = 2**24
EXPECTED = {"number": "a number", "boolean": "true or false", "datetime": "a date"}
_TRUTHS = {"true": 1, "false": 0}


def encode_vector(column: Column, vector: Vector, unseen: dict[str, int] | None) -> np.ndarray:
    """float32 or float64. Floats that need no change are returned as they are."""
    if column.kind == "category":
        return _level_codes(column, vector.coded(), unseen)
    if vector.kind == "category":
        return _by_level(column, vector)
    if (vector.kind == "datetime") != (column.kind == "datetime"):
        return _by_level(column, vector.coded())
    if vector.kind == "datetime":
        return _seconds(vector.data, column.origin)
    values = as_floats(vector.data, column.origin)
    if vector.missing is not None:
        values[vector.missing] = nan
    if (
        column.kind == "boolean"
        and vector.kind != "boolean"
        and np.any(abs(values * (values - 1)) > 0)
    ):
        return _by_level(column, vector.coded())
    return values


def as_floats(numbers: np.ndarray, origin: int = 0) -> np.ndarray:
    """numbers - origin, of any shape. Integers become float32 only where that is exact."""
    if numbers.dtype.kind == "f":
        return numbers.astype(np.float64) - float(origin) if origin else numbers
    if origin:
        # Each half and its difference is exact in float64, so only the final sum rounds.
        wide = numbers if numbers.itemsize == 8 else numbers.astype(np.int64)
        high = (wide >> 32).astype(np.float64) - (origin >> 32)
        return high * 2.0**32 + ((wide & 0xFFFFFFFF).astype(np.float64) - (origin & 0xFFFFFFFF))
    is_small = numbers.itemsize <= 2 or (
        numbers.size > 1000  # for a few rows, looking costs more than it saves
        and -EXACT_IN_FLOAT32 <= int(numbers.min()) <= int(numbers.max()) <= EXACT_IN_FLOAT32
    )
    return numbers.astype(np.float32 if is_small else np.float64)


def _seconds(moments: np.ndarray, origin: int) -> np.ndarray:
    unit, step = np.datetime_data(moments.dtype)
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}.get(unit) if step == 1 else None
    if per_second is None:
        values = (moments.astype("datetime64[s]").view(np.int64) - origin).astype(np.float64)
    else:
        ticks = moments.view(np.int64)
        whole = ticks // per_second
        values = (whole - origin) + (ticks - whole * per_second) * (10**9 // per_second) / 1e9
    values[np.isnat(moments)] = nan
    return values


def _level_codes(column: Column, vector: Vector, unseen: dict[str, int] | None) -> np.ndarray:
    if column.is_blank:
        return np.full(len(vector), nan, np.float32)
    if len(vector.levels) > len(vector):  # a few rows of a column that declares many levels
        vector = _without_unused(vector)
    lookup = column.codes.get
    texts = level_texts(vector.levels)
    codes = [lookup(text, -1) for text in texts]
    if -1 in codes:
        for position, text in enumerate(texts):
            if codes[position] == -1 and text and " " in text:
                codes[position] = lookup(unpadded(text), -1)
    table = np.array([*codes, nan], np.float32)
    if -1 in codes:
        is_new = table == -1
        if unseen is not None and (count := int(np.count_nonzero(is_new[vector.data]))):
            unseen[column.name] = unseen.get(column.name, 0) + count
        table[is_new] = len(column.levels) if column.codes_unseen else nan
    return table.take(vector.data)


def _without_unused(vector: Vector) -> Vector:
    used = Vector("number", vector.data, vector.data < 0).coded()
    return Vector("category", used.data, levels=vector.levels[used.levels])


def _by_level(column: Column, vector: Vector) -> np.ndarray:
    """Convert each distinct value once, and refuse the first row that cannot be converted."""
    table = np.full(len(vector.levels) + 1, nan)
    is_bad = np.zeros(len(table), bool)
    convert = _CONVERTERS[column.kind]
    for position in np.flatnonzero(vector.level_counts()):
        value = convert(column, plain(vector.levels[position]))
        is_bad[position], table[position] = value is None, value
    if is_bad.any():
        row = int(is_bad[vector.data].argmax())
        raise _wrong_value(column, row, vector[row : row + 1].tolist()[0])
    return table.take(vector.data)


def _wrong_value(column: Column, row: int, value: Any) -> CellError:
    problem = f", which is not {EXPECTED[column.kind]}."
    return CellError(column.name, row, reprlib.repr(value), problem)


def encode_value(column: Column, value: Any, unseen: dict[str, int] | None) -> float:
    """`encode_vector` for a single row, without the cost of arrays."""
    if type(value) is float and column.kind == "number":
        return value - column.origin
    if column.is_blank:
        return nan
    try:
        value = plain(value)
    except TypeError:
        raise value_type_error(column.name, 0, value) from None
    if column.kind != "category":
        number = _CONVERTERS[column.kind](column, value)
        if number is None:
            raise _wrong_value(column, 0, value)
        return number
    text = level_text(value)
    code = column.codes.get(text if text in column.codes else unpadded(text))
    if code is not None:
        return code
    if unseen is not None:
        unseen[column.name] = unseen.get(column.name, 0) + 1
    return len(column.levels) if column.codes_unseen else nan


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip() in MISSING_TOKENS)


def _number(column: Column, value: Any) -> float | None:
    if _is_missing(value):
        return nan
    if isinstance(value, str):
        value = _TRUTHS.get(value.strip().lower(), number_in(value))
    if value is None or isinstance(value, np.datetime64):
        return None
    return float(value - column.origin) if isinstance(value, int) else float(value) - column.origin


def _boolean(column: Column, value: Any) -> float | None:
    number = _number(column, value)
    return number if number in (0, 1) or number != number else None


def _datetime(column: Column, value: Any) -> float | None:
    if _is_missing(value):
        return nan
    moment = moment_in(value) if isinstance(value, str) else value
    if not isinstance(moment, np.datetime64):
        return None
    return float(_seconds(np.array([moment]), column.origin)[0])


_CONVERTERS: dict[str, Callable[[Column, Any], float | None]] = {
    "number": _number,
    "boolean": _boolean,
    "datetime": _datetime,
}
