"""Choosing a schema from summaries, so that it does not matter how the rows were cut."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quickset.data.frames.values import MISSING_TOKENS, NUMBER, level_texts, sorted_levels
from quickset.data.frames.vector import EXACT_INTEGERS, Vector
from quickset.data.schema import Column, Kind, Schema
from quickset.runtime.errors import DataError, listing
from quickset.runtime.limits import MAX_LEVELS, MAX_ROWS

# A column with more levels than this loses those seen once, which can teach nothing.
MANY_LEVELS = 255


@dataclass
class ColumnSummary:
    """`kinds` is empty for a blank column. `bounds` are extreme integers or whole seconds."""

    kinds: set[Kind] = field(default_factory=set)
    typings: set[str] = field(default_factory=set)
    bounds: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    has_floats: bool = False


@dataclass
class Summary:
    """What one piece of the rows says about the schema. None stands for plain floats."""

    names: list[str]
    named: bool
    n_rows: int
    columns: list[ColumnSummary | None]


def summarise_column(vector: Vector, is_whole: bool) -> ColumnSummary | None:
    """Unless it `is_whole`, a column of objects may prove to be a category in another piece."""
    summary = ColumnSummary(typings={vector.typing})
    if vector.kind == "category" or (vector.typing == "objects" and not is_whole):
        summary.counts = _level_counts(vector.coded())
    if vector.kind == "category":
        summary.kinds = {"category"} if summary.counts else set()
        return summary
    data = vector.data
    if data.dtype.kind == "f":
        if len(data) and (data[0] == data[0] or not np.isnan(data).all()):
            summary.kinds, summary.has_floats = {"number"}, True
        return summary
    if vector.missing is not None or vector.kind == "datetime":
        data = data[~vector.is_missing()]
    if len(data):
        ends = np.array([data.min(), data.max()])
        if vector.kind == "datetime":
            ends = ends.astype("datetime64[s]").view(np.int64)
        summary.kinds, summary.bounds = {vector.kind}, [int(end) for end in ends]
    return summary


def _level_counts(vector: Vector) -> Counter[str]:
    rows = vector.level_counts()
    used = np.flatnonzero(rows)
    texts, tallies = level_texts(vector.levels[used]), rows[used].tolist()
    counts: Counter[Any] = Counter()
    dict.update(counts, zip(texts, tallies, strict=True))
    if len(counts) < len(texts):
        counts.clear()
        for text, count in zip(texts, tallies, strict=True):
            counts[text] += count
    counts.pop(None, None)
    return counts


def schema_from(summaries: Iterable[Summary]) -> Schema:
    """The schema of all the pieces together. They are consumed one at a time."""
    total: Summary | None = None
    for piece in summaries:
        if total is None:
            total = Summary(piece.names, piece.named, 0, [None] * len(piece.names))
        if piece.names != total.names:
            odd = sorted(set(piece.names) ^ set(total.names))
            problem = f"only some have {listing(odd)}" if odd else "their order differs"
            raise DataError(f"The pieces of the table must have the same columns, but {problem}.")
        total.columns = [
            _merged(so_far, column, total.n_rows > 0) if piece.n_rows else so_far
            for so_far, column in zip(total.columns, piece.columns, strict=True)
        ]
        total.n_rows += piece.n_rows
    if total is None or not total.n_rows:
        raise DataError("The table is empty: it has no rows to learn from.")
    if total.n_rows > MAX_ROWS:
        raise DataError(f"The table has {total.n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    columns = zip(total.names, total.columns, strict=True)
    return Schema(tuple(_column(name, summary) for name, summary in columns), total.named)


def _merged(
    total: ColumnSummary | None, piece: ColumnSummary | None, has_rows: bool
) -> ColumnSummary | None:
    if total is None and piece is None:
        return None
    total = total or (ColumnSummary({"number"}, has_floats=True) if has_rows else ColumnSummary())
    piece = piece or ColumnSummary({"number"}, has_floats=True)
    if piece.kinds:
        total.kinds |= piece.kinds
        total.typings |= piece.typings or {""}
    total.bounds += piece.bounds
    total.counts.update(piece.counts)
    total.has_floats |= piece.has_floats
    return total


def _column(name: str, summary: ColumnSummary | None) -> Column:
    if summary is None:
        return Column(name)
    kinds = summary.kinds
    if kinds == {"boolean"}:
        return Column(name, "boolean")
    if kinds == {"datetime"}:
        return Column(name, "datetime", origin=min(summary.bounds))
    if kinds and kinds <= {"number", "boolean"}:
        return Column(name, origin=0 if summary.has_floats else _origin(name, summary.bounds))
    if len(kinds) > 1 and summary.typings != {"objects"}:
        raise DataError(
            f"Column {name!r} has different types in different pieces of the table: "
            f"{listing(sorted(kinds))}. Give it one type."
        )
    if _spells_numbers(summary):
        return Column(name)
    levels: Sequence[str] = list(summary.counts)
    if len(levels) > MANY_LEVELS:
        levels = [text for text, count in summary.counts.items() if count > 1]
    if len(levels) > MAX_LEVELS:
        raise DataError(f"Column {name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}.")
    forgot_levels = len(levels) < len(summary.counts)
    return Column(name, "category", sorted_levels(levels), forgot_levels=forgot_levels)


def _origin(name: str, bounds: list[int]) -> int:
    low, high = min(bounds), max(bounds)
    if max(-low, high) <= EXACT_INTEGERS:
        return 0
    # Rounded towards zero to a float64, so that floats can be shifted by it without error.
    spare_bits = max(abs(low).bit_length() - 53, 0)
    origin = (abs(low) >> spare_bits << spare_bits) * (1 if low > 0 else -1)
    if high - origin <= EXACT_INTEGERS:
        return origin
    warnings.warn(
        f"The integers in column {name!r} span more than 2**53, so close ones may count as "
        "equal. If they are codes, list the column in categorical_features.",
        stacklevel=2,
    )
    return 0


def _spells_numbers(summary: ColumnSummary) -> bool:
    """Whether text holds measurements, as when one "?" made a library read them as strings.

    Whole numbers that the caller holds as strings are taken to be codes.
    """
    if "declared" in summary.typings:
        return False
    has_number = has_fraction = False
    for text in map(str.strip, summary.counts):
        if text in MISSING_TOKENS:
            continue
        digits = text.lstrip("+-")
        if not NUMBER.fullmatch(text) or (digits[:1] == "0" and digits[1:2].isdigit()):
            return False
        has_number, has_fraction = True, has_fraction or "." in text
    return has_fraction or (has_number and summary.typings == {"strings"})
