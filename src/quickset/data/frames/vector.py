"""One column in NumPy form, whichever library or file it came from."""

from __future__ import annotations

import datetime as dt
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from quickset.data.frames.spelling import OF_TIMES, PLAIN, Spelling
from quickset.data.frames.values import cell_texts, level_text, plain, tidied
from quickset.runtime.errors import DataError

EXACT_INTEGERS = 2**53
_TIMES = dt.time, dt.timedelta
Kind = Literal["number", "boolean", "datetime", "category"]


class CellError(DataError):
    """A value that its column cannot take. The `row` counts from 0."""

    def __init__(self, name: str, row: int, shown: str, problem: str) -> None:
        super().__init__(name, row, shown, problem)
        self.name, self.row, self.shown, self.problem = name, row, shown, problem

    def __str__(self) -> str:
        return f"Column {self.name!r} holds {self.shown} in {row_in_words(self.row)}{self.problem}"


class ValueTypeError(CellError, TypeError):
    """A cell that holds something other than one value, such as a list."""


@dataclass(slots=True)
class Vector:
    """`data` by kind: number, floats or integers; boolean, bools; datetime, datetime64 in UTC;
    category, positions in `levels`, which may hold unused, repeated or missing values.

    A missing value is NaN, NaT or -1, or is marked in `missing` for integers and booleans.
    `typing` says how far to trust the kind: a category is "declared" by its dtype, "objects"
    were inferred from Python values, and "strings" come from an array with no other choice.
    `spelling` is how its text was read or is to be read, and `told_kind` the type that the user,
    or the reading of a file, has set for its text.
    """

    kind: Kind
    data: np.ndarray
    missing: np.ndarray | None = None
    levels: Any = None
    typing: str = ""
    spelling: Spelling = PLAIN
    told_kind: Kind | None = None

    @property
    def is_text(self) -> bool:
        """Whether its levels may yet prove to be numbers or dates."""
        return self.kind == "category" and self.typing != "declared"

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: slice | np.ndarray) -> Vector:
        missing = None if self.missing is None else self.missing[rows]
        return replace(self, data=self.data[rows], missing=missing)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The values in their own dtype, or as objects with None where that has no gap."""
        if self.kind != "category" and self.missing is None:
            return np.array(self.data, dtype, copy=copy)
        missing = self.is_missing()
        present = self.data[~missing]
        if self.kind == "category":
            present = np.asarray(self.levels)[present]
        if not missing.any():
            return np.asarray(present, dtype)
        values = np.full(len(self), None)
        values[~missing] = present
        return np.asarray(values, dtype)

    def is_missing(self) -> np.ndarray:
        if self.missing is not None:
            return self.missing
        return self.data < 0 if self.kind == "category" else self.data != self.data

    def has_fraction(self) -> bool:
        parts = (self.data[:64], self.data) if self.data.dtype.kind == "f" else ()
        return any(np.any(part > np.floor(part)) for part in parts)

    def picked(self, positions: np.ndarray) -> Vector:
        """Of one that is no category: its values at `positions`, where -1 is a missing value."""
        is_missing = np.append(self.is_missing(), True)[positions]
        data = np.append(self.data, np.zeros(1, self.data.dtype))[positions]
        return replace(of_array(data, "", is_missing), spelling=self.spelling)

    def without(self, told: Spelling) -> Vector:
        """With the values that were declared missing made so."""
        if not told.missing or self.kind not in ("category", "number"):
            return self
        if self.kind == "number":
            is_missing = self.is_missing() | np.isin(self.data, told.sentinels)
            return replace(of_array(self.data, "", is_missing), typing=self.typing)
        texts = (level_text(tidied(text or "")) for text in cell_texts(self.levels))
        is_told = np.array([*(text in told.missing_levels for text in texts), False])
        return replace(self, data=np.where(is_told[self.data], -1, self.data))

    def tolist(self) -> list[Any]:
        """Plain values that JSON can hold: None where missing, and dates as ISO text."""
        values = map(plain, np.asarray(self))
        return [_printable(value) for value in values]

    def coded(self) -> Vector:
        """The same values as a category."""
        if self.kind == "category":
            return self
        missing = self.is_missing()
        if not missing.any():
            levels, codes = _distinct(self.data)
        else:
            codes = np.full(len(self), -1, np.int32)
            levels, codes[~missing] = _distinct(self.data[~missing])
        return Vector("category", codes, levels=levels, typing="declared", spelling=self.spelling)

    def level_counts(self) -> np.ndarray:
        """Of a category: the rows at each of `levels`."""
        return np.bincount(np.add(self.data, 1, dtype=np.intp), minlength=len(self.levels) + 1)[1:]


def _printable(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return float(value) if isinstance(value, np.floating) else value


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted distinct values and each row's position; small integers are counted, not sorted."""
    if len(values) <= 1000:
        return np.unique(values, return_inverse=True)
    if values.dtype.kind in "biuf":
        low, high = values.min().item(), values.max().item()
        if -(2**24) < low <= high < 2**24 and high - low <= len(values):
            steps = values.astype(np.intp)
            if values.dtype.kind != "f" or np.array_equal(steps, values):
                steps -= int(low)
                occurs = np.bincount(steps) > 0
                positions = np.cumsum(occurs, dtype=np.int32) - 1
                return (np.flatnonzero(occurs) + int(low)).astype(values.dtype), positions[steps]
    levels = np.unique(values)
    return levels, np.searchsorted(levels, values)


def object_array(values: Sequence[Any]) -> np.ndarray:
    """One element for each value, even if some are lists."""
    return np.fromiter(values, object, len(values))


def of_strings(values: Sequence[str | None]) -> Vector:
    levels: list[Any] = list(filter(None, dict.fromkeys(values)))
    positions = {None: -1, "": -1, **dict(zip(levels, range(len(levels)), strict=True))}
    codes = np.fromiter(map(positions.__getitem__, values), np.int32, len(values))
    return Vector("category", codes, None, object_array(levels))


def of_array(array: np.ndarray, name: str, missing: np.ndarray | None = None) -> Vector:
    """From a 1-D array, whose values do not count where `missing` is set."""
    code = array.dtype.kind
    if missing is not None and not missing.any():
        missing = None
    if not array.dtype.isnative or not array.flags.aligned:
        array = array.astype(array.dtype.newbyteorder("="))
    if code in "iub":
        return Vector("boolean" if code == "b" else "number", array, missing)
    if missing is not None:
        gap = {"f": np.nan, "M": "NaT", "m": "NaT", "O": None}.get(code, "")
        array = np.where(missing, np.array(gap, array.dtype), array)
    if code == "f":
        return Vector("number", array if array.itemsize in (4, 8) else array.astype(np.float64))
    if code == "M":
        return Vector("datetime", array)
    if code == "m":
        return Vector("number", array / np.timedelta64(1, "s"), spelling=OF_TIMES)
    if code in "US":
        vector = of_strings(array.astype(str, copy=False).tolist())
        return replace(vector, levels=vector.levels.astype(str), typing="strings")
    if code == "c":
        raise DataError(f"Complex data not supported: {name!r} holds complex numbers.")
    return of_objects(array.tolist(), name)


def of_objects(values: Sequence[Any], name: str) -> Vector:
    """From Python values: numbers, booleans or dates if all are, and otherwise a category."""
    types = set(map(type, values)) - {type(None)}
    has_times = False
    if not types <= {str} and not types <= {float}:
        has_times = any(issubclass(each, _TIMES) for each in types)
        values = _plain_values(values, name)
        types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        vector = of_strings(values)
    elif types == {np.datetime64}:
        vector = Vector("datetime", _moments(values))
    elif any(issubclass(each, str | np.datetime64) for each in types):
        vector = _mixed(values)
    else:
        vector = _numbers(values, types)
    vector.typing, vector.spelling = "objects", OF_TIMES if has_times else PLAIN
    return vector


def _plain_values(values: Sequence[Any], name: str) -> list[Any]:
    result: list[Any] = []
    try:
        for value in values:
            result.append(plain(value))
    except TypeError:
        raise value_type_error(name, len(result), value) from None
    return result


def row_in_words(row: int) -> str:
    """Arrays count rows from 0 and files from 1, so every message says which it means."""
    return f"row {row:,} (counting from 0)"


def value_type_error(name: str, row: int, value: Any) -> ValueTypeError:
    rule = ". Each value in the argument must be a string, a real number, a boolean or a date."
    return ValueTypeError(name, row, reprlib.repr(value), rule)


def _moments(values: Sequence[Any]) -> np.ndarray:
    """In the finest of the values' units, unless nanoseconds would overflow."""
    seconds = np.array(values, "datetime64[s]")
    known = seconds[~np.isnat(seconds)].view(np.int64)
    fits_nanoseconds = np.abs(known).max() < 2**63 // 10**9
    return np.array(values, "datetime64" if fits_nanoseconds else "datetime64[us]")


def _mixed(values: Sequence[Any]) -> Vector:
    # The type is part of the key because True == 1, yet they have different texts.
    positions: dict[tuple[type, Any], int] = {(type(None), None): -1, (str, ""): -1}
    codes = [positions.setdefault((type(value), value), len(positions) - 2) for value in values]
    levels = object_array([value for _, value in positions][2:])
    return Vector("category", np.array(codes, np.int32), levels=levels)


def _numbers(values: Sequence[Any], types: set[type]) -> Vector:
    if types <= {bool, int}:
        missing = np.array([value is None for value in values])
        filled = [value or False for value in values]
        for dtype in (np.bool_,) if types == {bool} else (np.int64, np.uint64):
            try:
                return of_array(np.array(filled, dtype), "", missing)
            except OverflowError:
                continue
    return Vector("number", np.array(values, np.float32 if types == {np.float32} else np.float64))
