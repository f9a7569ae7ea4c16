"""Turning one column's values into floats, as `Column` specifies."""

import reprlib
from collections import Counter
from math import nan
from typing import Any

import numpy as np

from quickset.data.frames.spelling import Spelling
from quickset.data.frames.values import cell_texts, level_text, may_be_respelt, plain, tidied
from quickset.data.frames.vector import CellError, Vector, value_type_error
from quickset.data.schema import Column

EXACT_IN_FLOAT32 = 2**24
# From this many distinct texts on, Arrow reads dates sooner than Python does.
MANY_DATES = 2000
Unseen = dict[str, Counter[str]]  # by column and level, the number of rows


def encode_vector(column: Column, vector: Vector, unseen: Unseen | None) -> np.ndarray:
    """float32 or float64. Floats that need no change are returned as they are."""
    if column.kind == "category":
        return _level_codes(column, vector.coded(), unseen)
    if vector.kind == "category" or (vector.kind == "datetime") != (column.kind == "datetime"):
        return _by_level(column, vector.coded())
    if vector.kind == "datetime":
        return _seconds(vector.data, column.origin)
    values = as_floats(vector.data, column.origin)
    if vector.missing is not None:
        values[vector.missing] = nan
    for sentinel in column.sentinels:
        if (is_sentinel := vector.data == np.float64(sentinel)).any():
            values = np.where(is_sentinel, nan, values)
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


def _level_codes(column: Column, vector: Vector, unseen: Unseen | None) -> np.ndarray:
    if column.is_blank:
        return np.full(len(vector), nan, np.float32)
    if len(vector.levels) > len(vector):  # a few rows of a column that declares many levels
        vector = _without_unused(vector)
    texts = cell_texts(vector.levels)
    codes = list(map(column.codes.get, texts))
    if None not in codes:
        return np.array([*codes, nan], np.float32).take(vector.data)
    places = [place for place, code in enumerate(codes) if code is None]
    unknown: list[Any] = [texts[place] for place in places]
    if odd := {text: level_text(tidied(text)) for text in may_be_respelt(unknown)}:
        unknown = [odd.get(text, text) for text in unknown]
        for place, text in zip(places, unknown, strict=True):
            codes[place] = column.codes.get(text)
    if unseen is not None and (new := set(column.never_seen(list(filter(None, unknown))))):
        counts = vector.level_counts()[places].tolist()
        for text, count in zip(unknown, counts, strict=True):
            if count and text in new and text not in column.codes:
                _count(unseen, column, text, count)
    table = np.array([*codes, nan], np.float32)  # where None becomes NaN
    if column.codes_unseen:
        table[[place for place in places if codes[place] is None]] = len(column.levels)
    return table.take(vector.data)


def texts_of(column: Column, vector: Vector) -> np.ndarray:
    """Each row's string, or None if it is missing."""
    vector, tokens = vector.coded(), column.spelling.tokens
    if len(vector.levels) > len(vector):
        vector = _without_unused(vector)
    texts = [
        text if text and text.strip() not in tokens else None for text in cell_texts(vector.levels)
    ]
    return np.array([*texts, None], object).take(vector.data)


def _count(unseen: Unseen, column: Column, level: str, count: int) -> None:
    if column.name not in unseen:
        unseen[column.name] = Counter()
    unseen[column.name][level] += count


def _without_unused(vector: Vector) -> Vector:
    used = Vector("number", vector.data, vector.data < 0).coded()
    return Vector("category", used.data, levels=vector.levels[used.levels])


def _by_level(column: Column, vector: Vector) -> np.ndarray:
    """Convert each distinct value once, and refuse the first row that cannot be converted."""
    spelling = column.spelling.updated(vector.spelling)
    table = np.full(len(vector.levels) + 1, nan)
    is_bad = np.zeros(len(table), bool)
    left = np.flatnonzero(vector.level_counts())
    if column.kind == "datetime" and len(left) >= MANY_DATES:
        table[left] = _seconds(_moments(vector.levels[left], spelling), column.origin)
        left = left[np.isnan(table[left])]
    values = [_ordered(column, spelling, plain(level)) for level in vector.levels[left]]
    is_bad[left], table[left] = [value is None for value in values], values
    if is_bad.any():
        row = int(is_bad[vector.data].argmax())
        raise _wrong_value(column, spelling, row, vector[row : row + 1].tolist()[0])
    return table.take(vector.data)


def _moments(values: np.ndarray, spelling: Spelling) -> np.ndarray:
    from quickset.data.arrow import from_strings
    from quickset.data.schema.dates import Dates

    texts = [None if text in spelling.tokens else text for text in cell_texts(values)]
    return Dates(from_strings(texts), spelling).read(spelling)[0]


def _wrong_value(column: Column, spelling: Spelling, row: int, value: Any) -> CellError:
    expected = {"number": "a number", "boolean": "true or false", "datetime": "a date"}[column.kind]
    if column.kind == "datetime":
        expected += f" written as {f'{spelling.date_format} or ' * bool(spelling.date_format)}"
        expected += "%Y-%m-%d"
    elif column.kind == "number" and isinstance(value, str) and any(map(str.isdigit, value)):
        expected += f" of {spelling.unit}" * bool(spelling.unit)
        expected += f" with {spelling.decimal or '.'!r} before its decimals"
    return CellError(column.name, row, reprlib.repr(value), f", which is not {expected}.")


def encode_value(column: Column, value: Any, unseen: Unseen | None) -> float:
    """`encode_vector` for a single row, without the cost of arrays."""
    if column.is_plain and (type(value) is float or type(value) is int):
        return value
    if column.is_blank:
        return nan
    try:
        value = plain(value)
    except TypeError:
        raise value_type_error(column.name, 0, value) from None
    if column.kind != "category":
        number = _ordered(column, column.spelling, value)
        if number is None:
            raise _wrong_value(column, column.spelling, 0, value)
        return number
    text = value if isinstance(value, str) else level_text(value)
    code = column.codes.get(text)
    if code is None:
        code = column.codes.get(text := level_text(tidied(text or "")))
    if code is not None:
        return code
    if unseen is not None and text and not column.is_rare(text):
        _count(unseen, column, text, 1)
    return len(column.levels) if column.codes_unseen else nan


def _ordered(column: Column, spelling: Spelling, value: Any) -> float | None:
    """Of a plain value in a column that is no category; None if the column cannot take it."""
    if value is None or (isinstance(value, str) and (value := tidied(value)) in spelling.tokens):
        return nan
    if column.kind == "datetime":
        return _datetime(column, spelling, value)
    if isinstance(value, str):
        value = spelling.number(value)
    if value is None or isinstance(value, np.datetime64):
        return None
    if column.sentinels and float(value) in column.sentinels:
        return nan
    if column.kind == "boolean" and value not in (0, 1):
        return None
    return float(value - column.origin) if isinstance(value, int) else float(value) - column.origin


def _datetime(column: Column, spelling: Spelling, value: Any) -> float | None:
    if not isinstance(value, str | np.datetime64):
        if float(value) in column.sentinels:
            return nan
        value = level_text(value) if spelling.date_format else None
    moment = spelling.moment(value) if isinstance(value, str) else value
    return None if moment is None else float(_seconds(np.array([moment]), column.origin)[0])
