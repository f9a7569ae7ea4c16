"""Actual against expected, by the values of a column."""

from typing import Any

import numpy as np

from quickset.data.frames.spelling import are_times_of_day, clock_text
from quickset.data.frames.table import Table, as_table
from quickset.data.frames.values import level_text, sorted_levels
from quickset.data.frames.vector import Vector
from quickset.data.matrix import Matrix
from quickset.data.schema import Column
from quickset.data.schema.conversion import encode_vector
from quickset.data.schema.encoding import encode
from quickset.model.model import Model
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.reports.curves import bands_of, equal_edges, rates_by
from quickset.reports.results import Columns, columns_of

MOST_BANDS = 12
MOST_LEVELS = 22
MISSING = "(missing)"


def missing_label(column: Column, is_new: bool) -> str:
    """Once rows are encoded, a level that the model lacks looks like a missing value."""
    if column.kind != "category" or column.codes_unseen or not (is_new or column.forgot_levels):
        return MISSING
    return "(missing or unseen)" if is_new else "(missing or rare)"


def shows_times(model: Model, name: str) -> bool:
    """Whether a column's numbers were read from times of day.

    A model of format 1 did not record that, and lets all its numbers be times.
    """
    numbers = [column for column in model.schema.columns if column.kind == "number"]
    clocks = [column.name for column in numbers if column.spelling.is_clock]
    is_known = len(clocks) < len(numbers) or (len(numbers) == 1 and model.profile is not None)
    return is_known and name in clocks


def readable(model: Model, table: Any) -> Table | Matrix:
    """Rows in a form from which one column is cheap to take."""
    is_matrix = isinstance(table, Matrix) or hasattr(table, "tocsr")
    return encode(model.schema, table) if is_matrix else as_table(table)


def actual_expected(
    model: Model, table: Table | Matrix, name: str, outcomes: Outcomes, is_new: bool
) -> Columns:
    """Ordered columns are cut into bands of equal weight; the rarest levels are put together."""
    column, origin = _column(model, table, name)
    column = column[outcomes.kept]
    if column.kind in ("category", "boolean"):
        labels, groups = _levels(column.coded(), outcomes.volume)
    else:
        is_time = column.spelling.is_clock or shows_times(model, name)
        labels, groups = _bands(column, outcomes.volume, origin, is_time)
    rates = rates_by(outcomes, np.where(groups < 0, len(labels), groups), len(labels) + 1)
    filled = np.flatnonzero(rates["weight"])
    missing = MISSING
    if isinstance(table, Matrix):
        missing = missing_label(model.schema.columns[model.schema.position(name, "by")], is_new)
    shown = [[*labels, missing][group] for group in filled]
    return {"group": shown} | columns_of(**{key: values[filled] for key, values in rates.items()})


def _column(model: Model, table: Table | Matrix, name: str) -> tuple[Vector, int]:
    """The values, and what they are counted from: encoded integers beyond 2**53 are offsets."""
    schema = model.schema
    if isinstance(table, Table) and name not in schema.names:
        return table[name], 0
    index = schema.position(name, "columns")
    column = schema.columns[index]
    if isinstance(table, Table):
        given = table[name] if table.named and schema.named else table.column(index)
        if column.kind == "category":
            return given.coded(), 0
    codes = encode_vector(column, given, None) if isinstance(table, Table) else table.column(index)
    if column.kind == "datetime":
        elapsed = np.round(codes * 1e6).astype("timedelta64[us]")
        return Vector("datetime", np.datetime64(int(column.origin), "s") + elapsed), 0
    if column.kind == "number":
        return Vector("number", codes), int(column.origin)
    levels = ("false", "true") if column.kind == "boolean" else (*column.levels, "(unseen)")
    return Vector("category", np.nan_to_num(codes, nan=-1).astype(np.intp), levels=levels), 0


def _levels(column: Vector, volume: np.ndarray) -> tuple[list[str], np.ndarray]:
    codes = column.data.astype(np.intp)
    sizes = np.bincount(codes + 1, volume, len(column.levels) + 1)[1:]
    present = np.flatnonzero(sizes)
    common = np.sort(present[np.argsort(-sizes[present], kind="stable")[:MOST_LEVELS]])
    texts = [level_text(column.levels[level]) for level in common]
    labels = list(sorted_levels({text for text in texts if text is not None}))
    groups = np.append(np.full(len(sizes), len(labels)), -1)
    groups[common] = [-1 if text is None else labels.index(text) for text in texts]
    return [*labels, f"({len(present) - len(common):,} others)"], groups[codes]


def _bands(
    column: Vector, volume: np.ndarray, origin: int, is_time: bool
) -> tuple[list[str], np.ndarray]:
    groups = np.full(len(column), -1)
    missing = column.is_missing()
    if missing.all():
        return [], groups
    present = ~missing if missing.any() else slice(None)
    values = np.ascontiguousarray(column.data[present])
    edges = equal_edges(values, volume[present], MOST_BANDS)
    groups[present] = bands = bands_of(values, edges)
    starts = np.append(values.min(), edges)
    ends = starts.copy()
    np.maximum.at(ends, bands, values)
    limits = np.append(starts, ends)
    if origin:
        limits = np.array([origin + round(x) if np.isfinite(x) else x for x in limits], object)
    texts = distinct_texts(limits, len(starts), is_time)
    ranges = zip(texts[: len(starts)], texts[len(starts) :], strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in ranges], groups


def distinct_texts(values: np.ndarray, n_distinct: int, is_time: bool = False) -> list[str]:
    """As short as tells the first `n_distinct` apart."""
    if is_time and are_times_of_day(values):
        return list(map(clock_text, values.tolist()))
    for level, unit in enumerate(("D", "s", "ms", "ns")):
        if values.dtype.kind == "M":
            texts = np.datetime_as_string(values, unit).tolist()  # type: ignore[call-overload]
        else:
            texts = [_rounded(value, 3 + 5 * level) for value in values.tolist()]
        if len(set(texts[:n_distinct])) == n_distinct:
            break
    return texts


def _rounded(value: float, digits: int) -> str:
    is_whole = isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e15
    return str(round(value)) if is_whole else f"{value:.{digits}g}"
