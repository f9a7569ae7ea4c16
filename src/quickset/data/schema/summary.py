"""Choosing a schema from summaries, so that it does not matter how the rows were cut."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from quickset.data.frames.spelling import PLAIN, Spelling
from quickset.data.frames.values import cell_texts, level_text
from quickset.data.frames.vector import EXACT_INTEGERS, Kind, Vector
from quickset.data.layout import Layout
from quickset.data.schema import Column, Schema
from quickset.data.schema.frame_text import FrameText, are_words
from quickset.data.schema.levels import are_phrases, check_level_count, merged_counts, with_levels
from quickset.runtime.errors import DataError, listing, warn
from quickset.runtime.limits import MAX_LEVELS, MAX_ROWS


@dataclass
class ColumnSummary:
    """`kinds` is empty for a blank column. `bounds` are extreme integers or whole seconds."""

    kinds: set[Kind] = field(default_factory=set)
    typings: set[str] = field(default_factory=set)
    bounds: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    has_floats: bool = False
    has_fraction: bool = False
    has_blanks: bool = False
    is_unique: bool = False  # a whole column of words that all differ, which need no counting
    is_text: bool = False  # of such a column
    spelling: Spelling = PLAIN
    told_kind: Kind | None = None

    def add(self, later: "ColumnSummary") -> None:
        if later.kinds:
            self.typings = (self.typings if self.kinds else set()) | later.typings
            self.kinds |= later.kinds
        if bounds := self.bounds + later.bounds:
            self.bounds = [min(bounds), max(bounds)]
        self.counts.update(later.counts)
        self.has_floats |= later.has_floats
        self.has_fraction |= later.has_fraction
        self.has_blanks |= later.has_blanks
        self.spelling = later.spelling if self.spelling == PLAIN else self.spelling
        self.told_kind = self.told_kind or later.told_kind


@dataclass
class Summary:
    """What one piece of the rows says about the schema. None stands for plain floats."""

    names: list[str]
    named: bool
    n_rows: int
    columns: list[ColumnSummary | None]
    numbered: bool = False
    layout: Layout | None = None


def summarise_column(name: str, vector: Vector, is_whole: bool) -> ColumnSummary:
    """Unless it `is_whole`, a column of objects may prove to be a category in another piece."""
    summary = ColumnSummary(
        typings={vector.typing}, spelling=vector.spelling, told_kind=vector.told_kind
    )
    if vector.kind == "category" or (vector.typing == "objects" and not is_whole):
        coded = vector.coded()
        rows = coded.level_counts()
        n_single, n_repeated = int((rows == 1).sum()), int((rows > 1).sum())
        summary.is_unique = (
            is_whole and n_single > 50 and not n_repeated and _is_category(coded, rows)
        )
        if n_repeated > MAX_LEVELS and _is_category(coded, rows):
            check_level_count(name, n_repeated)
        if summary.is_unique:
            summary.is_text = are_phrases(cell_texts(coded.levels[rows > 0]))
        else:
            summary.counts = _text_counts(coded.levels, rows)
            summary.has_blanks = summary.counts.total() < len(vector)
    if vector.kind == "category":
        summary.kinds = {"category"} if summary.counts else set()
        return summary
    data = vector.data
    if data.dtype.kind == "f":
        if len(data) and (data[0] == data[0] or not np.isnan(data).all()):
            summary.kinds, summary.has_floats = {"number"}, True
        summary.has_blanks |= not summary.kinds
        return summary
    if vector.missing is not None or vector.kind == "datetime":
        data = data[~vector.is_missing()]
    if len(data):
        ends = np.array([data.min(), data.max()])
        if vector.kind == "datetime":
            ends = ends.astype("datetime64[s]").view(np.int64)
        summary.kinds, summary.bounds = {vector.kind}, [int(end) for end in ends]
    return summary


def _is_category(vector: Vector, rows: np.ndarray) -> bool:
    """Whether that is sure, without a look at every level."""
    if not vector.is_text or vector.told_kind:
        return vector.told_kind in (None, "category")
    texts = (level_text(level) or "" for level in vector.levels)
    return are_words(texts, rows.tolist(), len(vector), vector.spelling)


def _text_counts(levels: np.ndarray, rows: np.ndarray) -> Counter[str]:
    used = np.flatnonzero(rows)
    texts, tallies = cell_texts(levels[used]), rows[used].tolist()
    counts: Counter[Any] = Counter()
    dict.update(counts, zip(texts, tallies, strict=True))
    if len(counts) < len(texts):
        counts.clear()
        for text, count in zip(texts, tallies, strict=True):
            counts[text] += count
    counts.pop(None, None)
    counts.pop("", None)
    return counts


def added(total: Summary | None, piece: Summary) -> Summary:
    """The summary of both, made by altering the first that has rows."""
    if total is None or (not total.n_rows and piece.names == total.names):
        return piece
    if piece.names != total.names:
        odd = sorted(set(piece.names) ^ set(total.names))
        problem = f"only some have {listing(odd)}" if odd else "their order differs"
        raise DataError(f"The pieces of the table must have the same columns, but {problem}.")
    for position, column in enumerate(piece.columns if piece.n_rows else ()):
        if (so_far := total.columns[position]) or column:
            so_far = so_far or _plain_floats()
            so_far.add(column or _plain_floats())
            total.columns[position] = so_far
    total.n_rows += piece.n_rows
    return total


def _plain_floats() -> ColumnSummary:
    return ColumnSummary({"number"}, {""}, has_floats=True)


def schema_from(summaries: Iterable[Summary], before: Schema | None = None) -> Schema:
    """The schema of all the pieces together. They are consumed one at a time.

    If they were summarised by the schema of a model `before`, it is that one with new levels.
    """
    total = reduce(added, summaries, None)
    if total is None or not total.n_rows:
        raise DataError("The table is empty: it has no rows to learn from.")
    if total.n_rows > MAX_ROWS:
        raise DataError(f"The table has {total.n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    found = {name: each for name, each in zip(total.names, total.columns, strict=True) if each}
    texts = {name: _frame_text(name, each) for name, each in found.items() if _is_text(each)}
    marks = {text.decimal for text in texts.values()} - {""}
    context = marks.pop() if len(marks) == 1 else "", any(c.has_fraction for c in found.values())

    def column_of(name: str, old: Column | None) -> Column:
        if (summary := found.get(name)) is None:
            return old if old and not old.is_unused else Column(name)
        values = texts[name].read(*context) if name in texts else None
        if isinstance(values, Vector):
            summary, values = summarise_column(name, values, True), None
        elif context[0] and not summary.spelling.decimal and name in texts:
            summary.spelling = replace(summary.spelling, decimal=context[0])
        return _column(name, summary, values, old)

    olds = before.columns if before else [None] * len(total.names)
    columns = tuple(map(column_of, total.names, olds))
    if before is not None:
        return replace(before, columns=columns, layout=before.layout or total.layout)
    return Schema(columns, total.named, numbered=total.numbered, layout=total.layout)


def _is_text(summary: ColumnSummary) -> bool:
    """Whether its type is yet to be found from its texts."""
    is_mixed = len(summary.kinds) > 1 and not summary.kinds <= {"number", "boolean"}
    if is_mixed:
        return summary.typings == {"objects"}
    return summary.kinds == {"category"} and "declared" not in summary.typings


def _frame_text(name: str, summary: ColumnSummary) -> FrameText:
    texts, counts = list(summary.counts), list(summary.counts.values())
    told = summary.told_kind, summary.spelling
    return FrameText(name, texts, counts, summary.has_blanks, summary.typings, *told)


def _column(
    name: str, summary: ColumnSummary, missing: frozenset[str] | None, old: Column | None
) -> Column:
    """`missing` is given for text that has proved to be a category."""
    kinds, spelling = summary.kinds, summary.spelling
    if old is not None and not old.is_unused:
        old = replace(old, spelling=old.spelling.updated(Spelling(spelling.missing)))
        return with_levels(old, merged_counts(summary.counts, missing)) if old.levels else old
    numeric = replace(spelling, date_format="") if spelling.date_format else spelling
    if kinds == {"boolean"}:
        return Column(name, "boolean", spelling=numeric)
    if kinds == {"datetime"}:
        spelling = replace(spelling, first_year=_first_year(summary.bounds, spelling.first_year))
        return Column(name, "datetime", origin=min(summary.bounds), spelling=spelling)
    if kinds and kinds <= {"number", "boolean"}:
        origin = 0 if summary.has_floats else _origin(name, summary.bounds)
        return Column(name, origin=origin, spelling=numeric)
    if len(kinds) > 1 and missing is None:
        raise DataError(
            f"Column {name!r} has different types in different pieces of the table: "
            f"{listing(sorted(kinds))}. Give it one type."
        )
    spelling = Spelling(spelling.missing, spelling.decimal)
    counts = merged_counts(summary.counts, missing)
    column = Column(name, "category", forgot_levels=summary.is_unique, spelling=spelling)
    return with_levels(replace(column, is_text=summary.is_text or are_phrases(counts)), counts)


def _first_year(bounds: list[int], otherwise: int) -> int:
    """Of the century around the training dates, in which later two-digit years will be read."""
    first, last = np.array(bounds, "datetime64[s]").astype("datetime64[Y]").astype(int) + 1970
    is_one_century = last - first < 100 and 100 < first < 9800
    return int(first - (99 - (last - first)) // 2) if is_one_century else otherwise


def _origin(name: str, bounds: list[int]) -> int:
    low, high = min(bounds), max(bounds)
    if max(-low, high) <= EXACT_INTEGERS:
        return 0
    # Rounded towards zero to a float64, so that floats can be shifted by it without error.
    spare_bits = max(abs(low).bit_length() - 53, 0)
    origin = (abs(low) >> spare_bits << spare_bits) * (1 if low > 0 else -1)
    if high - origin <= EXACT_INTEGERS:
        return origin
    warn(
        f"The integers in column {name!r} span more than 2**53, so close ones may count as "
        "equal. If they are codes, list the column in categorical_features."
    )
    return 0
