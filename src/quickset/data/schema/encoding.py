"""From any input to a Matrix of floats: learning a schema, and applying one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from quickset.data.frames.adapters import library_of, only_row, short_frame_as_floats, vector_of
from quickset.data.frames.table import Deferred, Table, as_array, as_table, is_one_value, row_of
from quickset.data.frames.vector import EXACT_INTEGERS, Vector, of_objects
from quickset.data.matrix import Matrix
from quickset.data.names import positional_names, refuse_duplicates
from quickset.data.schema import Column, Schema
from quickset.data.schema.conversion import Unseen, as_floats, encode_value, encode_vector, texts_of
from quickset.data.schema.matching import (
    ColumnCountError,
    declared_categories,
    is_in_order,
    positions_in,
)
from quickset.data.schema.summary import ColumnSummary, Summary, schema_from, summarise_column
from quickset.runtime.errors import DataError
from quickset.runtime.limits import MAX_COLUMNS

__all__ = [
    "ColumnCountError",
    "Summary",
    "encode",
    "learn_schema",
    "predictor_names",
    "row_count",
    "schema_from",
    "summarise",
    "take_rows",
]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def learn_schema(X: Any, categorical_features: Any = None) -> tuple[Schema, Matrix]:
    """The schema of X, and X encoded by it.

    `categorical_features` adds to the columns that are categories by type: labels, positions,
    or one boolean for each column.
    """
    rows, declared = _predictors(X, categorical_features)
    schema = schema_from([_summary(rows, declared, is_whole=True)])
    if isinstance(rows, Matrix):
        return schema, _encode_numbers(schema, rows, None)
    return schema, encode(schema, rows)


def summarise(X: Any, categorical_features: Any = None, before: Schema | None = None) -> Summary:
    """What `schema_from` needs to know about one piece of the rows.

    For a model that has a schema from `before`, that is only what might add to it.
    """
    rows, declared = _predictors(X, categorical_features)
    if before is None:
        return _summary(rows, declared, is_whole=False)
    names, named, numbered = _header(rows)
    summary = Summary(before.names, before.named, len(rows), [None] * len(before))
    for index, position in enumerate(positions_in(before, names, named, numbered)):
        column = before.columns[index]
        if column.kind == "category":
            vector = vector_of(rows.column(position), column.name)
            vector = _as_category(vector) if position in declared or column.levels else vector
            summary.columns[index] = summarise_column(column.name, vector, is_whole=False)
        elif isinstance(rows, Table):
            summary.columns[index] = ColumnSummary(spelling=rows.column(position).spelling)
    return summary


def encode(schema: Schema, X: Any, unseen: Unseen | None = None) -> Matrix:
    """X as floats. Its values at levels that training never saw are counted in `unseen`."""
    if schema.rounds_integers and isinstance(X, np.ndarray | list):
        X = _with_integers_rounded(X)
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS:
        if schema.takes_floats and X.shape[1] == len(schema.columns) and X.flags.aligned:
            return Matrix(X if schema.is_plain else _without_sentinels(schema, X))
    elif isinstance(X, Matrix):
        return X
    elif type(X) is dict and all(map(is_one_value, X.values())):
        return _encode_row(schema, [str(name) for name in X], list(X.values()), unseen)
    elif (quick := _encode_few_rows(schema, X, unseen)) is not None:
        return quick
    rows = _prepared(X)
    if isinstance(rows, Matrix):
        return _encode_numbers(schema, rows, unseen)
    positions = positions_in(schema, rows.names, rows.named, rows.numbered)
    return Matrix.of_columns(
        [
            np.full(len(rows), np.nan, np.float32)
            if column.is_blank
            else _encode_column(column, rows, position, unseen)
            for column, position in zip(schema.columns, positions, strict=True)
        ],
        {i: texts_of(schema.columns[i], rows.column(positions[i])) for i in schema.text_columns},
    )


def _with_integers_rounded(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X.astype(np.float32) if X.dtype.kind in "iu" else X
    cells = np.array(X, object)
    return cells.astype(np.float32) if all(isinstance(c, Integral) for c in cells.flat) else X


def _encode_column(column: Column, rows: Table, position: int, unseen: Unseen | None) -> np.ndarray:
    values = encode_vector(column, rows.column(position), unseen)
    # A Vector takes "" as missing, but an imported model may have it as a level.
    has_level = column.levels and column.codes[""] >= 0
    if has_level and not isinstance(native := rows.natives[position], Vector | Deferred):
        gaps = np.flatnonzero(np.isnan(values))
        is_empty = [isinstance(cell, str) and not cell for cell in np.asarray(native, object)[gaps]]
        values[gaps[is_empty]] = column.codes[""]
    return values


def predictor_names(X: Any) -> tuple[list[str], bool]:
    """The columns that a schema of X would have, and whether they are `named`."""
    return _header(_predictors(X, None)[0])[:2]


def row_count(X: Any) -> int:
    if isinstance(X, np.ndarray) or _is_sparse(X):
        return int(X.shape[0])
    return len(_prepared(X))


def take_rows(X: Any, rows: slice | np.ndarray) -> Any:
    """The rows picked by a slice, positions or a mask, in a form that `encode` takes."""
    if isinstance(X, np.ndarray):
        return X[rows]
    if _is_sparse(X):
        return X.tocsr()[rows]
    if isinstance(X, Matrix):
        return X.take(rows)
    if library_of(X) == "pandas":
        return X.iloc[rows]
    return as_table(X).take(rows)


def _is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def _prepared(X: Any) -> Matrix | Table:
    """A Matrix if X is an array of numbers that floats hold exactly, and otherwise a Table."""
    if isinstance(X, Matrix | Table):
        return X
    if library_of(X):
        return as_table(X)
    if _is_sparse(X):
        return Matrix(_canonical(X))
    if not hasattr(X, "__array__") or hasattr(X, "__arrow_c_stream__"):
        return as_table(X)
    if isinstance(X, np.ma.MaskedArray) or getattr(getattr(X, "dtype", None), "names", None):
        return as_table(X)
    array = as_array(X)
    if array.dtype.kind == "f":
        is_usable = array.dtype in _FLOATS and array.flags.aligned
        return Matrix(array if is_usable else array.astype(np.float64))
    if array.dtype.kind in "biu" and (
        array.itemsize < 8
        or max(-int(array.min(initial=0)), int(array.max(initial=0))) <= EXACT_INTEGERS
    ):
        return Matrix(as_floats(array))
    return as_table(array)


def _canonical(X: Any) -> Any:
    """CSR with sorted, unrepeated indices and float values. The caller's is left as it was."""
    from scipy.sparse import csr_array

    if X.ndim != 2:
        as_array(np.broadcast_to(0, X.shape))
    if X.dtype.kind == "c":
        raise DataError("Complex data not supported: X holds complex numbers.")
    block = csr_array(X if X.dtype in _FLOATS else X.astype(np.float64))
    try:
        block.check_format(full_check=True)  # kernels trust the indices
    except ValueError as error:
        raise DataError(f"The sparse matrix is malformed: {error}") from None
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _header(rows: Matrix | Table) -> tuple[list[str], bool, bool]:
    """The names, and whether they are `named` and `numbered`."""
    if isinstance(rows, Table):
        return rows.names, rows.named, rows.numbered
    return positional_names(rows.n_columns), False, False


def _predictors(X: Any, categorical_features: Any) -> tuple[Matrix | Table, set[int]]:
    """The rows without any stored index, and the positions of the declared categories.

    A Table's are coded now, so that learning and encoding share the work.
    """
    rows = _prepared(X)
    width = rows.n_columns if isinstance(rows, Matrix) else len(rows.names)
    if width > MAX_COLUMNS:
        raise DataError(f"X has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    if categorical_features is None and not (isinstance(rows, Table) and rows.index_names):
        return rows, set()
    names = _header(rows)[0]
    declared = declared_categories(names, categorical_features)
    if isinstance(rows, Matrix):
        return rows, declared
    rows = rows.replacing({i: _as_category(rows.column(i)) for i in declared})
    rows, wanted = rows.drop(rows.index_names), {names[i] for i in declared}
    return rows, {i for i, name in enumerate(rows.names) if name in wanted}


def _as_category(vector: Vector) -> Vector:
    return replace(vector.coded(), told_kind="category")


def _summary(rows: Matrix | Table, declared: set[int], is_whole: bool) -> Summary:
    names, named, numbered = _header(rows)
    if not names:
        raise DataError(
            f"X has no columns: 0 feature(s) (shape=({len(rows)}, 0)) while a minimum of 1 is "
            "required."
        )
    refuse_duplicates(names, names)
    summary = Summary(names, named, len(rows), [None] * len(names), numbered)
    if isinstance(rows, Matrix):
        for i in declared:
            vector = vector_of(rows.column(i), names[i]).coded()
            summary.columns[i] = summarise_column(names[i], vector, is_whole)
        return summary
    has_text = any(vector.is_text for vector in rows.columns())
    for i, vector in enumerate(rows.columns()):
        column = summary.columns[i] = summarise_column(names[i], vector, is_whole)
        column.has_fraction = has_text and vector.has_fraction()
    return replace(summary, layout=rows.layout)


def _without_sentinels(schema: Schema, block: np.ndarray) -> np.ndarray:
    for sentinels in schema.sentinel_rows:
        if (is_sentinel := block == sentinels).any():
            block = np.where(is_sentinel, np.nan, block)
    return block


def _encode_row(
    schema: Schema, names: list[str], values: Sequence[Any], unseen: Unseen | None
) -> Matrix:
    positions, texts = positions_in(schema, names), {}
    pairs = zip(schema.columns, positions, strict=True)
    row = np.array([[encode_value(each, values[i], unseen) for each, i in pairs]], float)
    for index in schema.text_columns:
        column = schema.columns[index]
        texts[index] = texts_of(column, of_objects([values[positions[index]]], column.name))
    return Matrix(row, (), texts)


def _encode_few_rows(schema: Schema, X: Any, unseen: Unseen | None) -> Matrix | None:
    """Short cuts for serving, where the cost of each column outweighs that of its values."""
    if type(X) is list and len(X) == 1 and type(X[0]) is list and len(X[0]) == len(schema):
        return _encode_row(schema, schema.names, X[0], unseen)
    if all(schema.ready_kinds):
        block = short_frame_as_floats(X, partial(is_in_order, schema), schema.ready_kinds)
        if block is not None:
            return Matrix(_without_sentinels(schema, block))
    if (row := row_of(X, takes_integers=len(schema) > 1)) is not None:
        return _encode_row(schema, [str(name) for name in row], list(row.values()), unseen)
    if library_of(X) == "pandas" and (values := only_row(X, schema.names)) is not None:
        return _encode_row(schema, schema.names, values, unseen)
    if library_of(X) != "polars" or getattr(X, "height", 0) != 1:
        return None
    # Python's own values would lose nanoseconds, and the digits that name a float32 level.
    if {type(dtype).__name__ for dtype in X.dtypes}.isdisjoint(("Float32", "Datetime", "Duration")):
        return _encode_row(schema, X.columns, X.row(0), unseen)
    return None


def _encode_numbers(schema: Schema, rows: Matrix, unseen: Unseen | None) -> Matrix:
    if rows.n_columns != len(schema):
        raise ColumnCountError(rows.n_columns, len(schema))
    if schema.refuses_sparse and rows.is_sparse:
        raise DataError(
            "This model comes from XGBoost, where an entry absent from a sparse matrix is missing; "
            "here it would be zero. Give dense rows, with NaN for what is missing."
        )
    if schema.is_plain:
        return rows
    changed = {
        position: encode_vector(column, Vector("number", rows.column(position)), unseen)
        for position, column in enumerate(schema.columns)
        if column.kind != "number" or column.origin or column.sentinels
    }
    if rows.is_sparse:
        return Matrix(_with_replaced(rows.block, changed))
    return Matrix.of_columns([changed.get(i, rows.column(i)) for i in range(len(schema))])


def _with_replaced(block: Any, columns: dict[int, np.ndarray]) -> Any:
    from scipy.sparse import csr_array, hstack

    order = np.arange(block.shape[1])
    order[list(columns)] = block.shape[1] + np.arange(len(columns))
    added = [csr_array(column[:, None]) for column in columns.values()]
    return _canonical(hstack([block, *added], format="csr")[:, order])
