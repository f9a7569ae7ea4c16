"""From any input to a Matrix of floats: learning a schema, and applying one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickset.data.frames.adapters import library_of, short_frame_as_floats, vector_of
from quickset.data.frames.table import Table, as_array, as_table, is_one_value
from quickset.data.frames.vector import EXACT_INTEGERS, Vector
from quickset.data.matrix import Matrix
from quickset.data.names import find_columns, positional_names, refuse_duplicates
from quickset.data.schema import Schema
from quickset.data.schema.conversion import as_floats, encode_value, encode_vector
from quickset.data.schema.summary import ColumnSummary, Summary, schema_from, summarise_column
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.limits import MAX_COLUMNS

__all__ = [
    "ColumnCountError",
    "Summary",
    "encode",
    "learn_schema",
    "row_count",
    "schema_from",
    "summarise",
    "take_rows",
]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class ColumnCountError(DataError):
    """Columns matched by position: `found` were given where the schema has `expected`."""

    def __init__(self, found: int, expected: int) -> None:
        super().__init__(found, expected)
        self.found, self.expected = found, expected

    def __str__(self) -> str:
        return f"X has {self.found:,} columns, but the model expects {self.expected:,}."


def learn_schema(X: Any, categorical_features: Any = None) -> tuple[Schema, Matrix]:
    """The schema of X, and X encoded by it.

    `categorical_features` adds to the columns that are categories by type: names, positions,
    or one boolean for each column.
    """
    rows = _with_categories(_prepared(X), categorical_features)
    schema = schema_from([_summary(rows, categorical_features, is_whole=True)])
    if isinstance(rows, Matrix):
        return schema, _encode_numbers(schema, rows, None)
    return schema, encode(schema, rows)


def summarise(X: Any, categorical_features: Any = None) -> Summary:
    """What `schema_from` needs to know about one piece of the rows."""
    return _summary(_prepared(X), categorical_features, is_whole=False)


def encode(schema: Schema, X: Any, unseen: dict[str, int] | None = None) -> Matrix:
    """X as floats. `unseen` has each column's count of values at unknown levels added to it."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS:
        if schema.is_plain and X.shape[1] == len(schema.columns) and X.flags.aligned:
            return Matrix(X)
    elif isinstance(X, Matrix):
        return X
    elif type(X) is dict and all(map(is_one_value, X.values())):
        return _encode_row(schema, [str(name) for name in X], list(X.values()), unseen)
    elif (quick := _encode_few_rows(schema, X, unseen)) is not None:
        return quick
    rows = _prepared(X)
    if isinstance(rows, Matrix):
        return _encode_numbers(schema, rows, unseen)
    positions = _positions(schema, rows.names, rows.named)
    return Matrix.of_columns(
        [
            np.full(len(rows), np.nan, np.float32)
            if column.is_blank
            else encode_vector(column, rows.column(position), unseen)
            for column, position in zip(schema.columns, positions, strict=True)
        ]
    )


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


def _declared(names: Sequence[str], features: Any) -> set[int]:
    """The positions of `categorical_features`."""
    if features is None:
        return set()
    features = [features] if is_one_value(features) else list(features)
    if features and all(isinstance(each, bool | np.bool_) for each in features):
        if len(features) == len(names):
            return set(np.flatnonzero(features).tolist())
        problem = f"has {len(features):,} booleans for {len(names):,} columns"
        raise ParameterError(f"categorical_features {problem}.", "categorical_features")
    positions = [each for each in features if not isinstance(each, str)]
    for each in positions:
        if not isinstance(each, int | np.integer) or not 0 <= each < len(names):
            problem = f"holds {each!r}, not a column's name or a position below {len(names):,}"
            raise ParameterError(f"categorical_features {problem}.", "categorical_features")
    try:
        found = find_columns(names, [each for each in features if isinstance(each, str)])
    except DataError as error:
        raise ParameterError(f"categorical_features: {error}", "categorical_features") from None
    return {*map(int, positions), *found}


def _with_categories(rows: Matrix | Table, features: Any) -> Matrix | Table:
    """Code the declared columns now, so that learning and encoding share the work."""
    if features is None or isinstance(rows, Matrix):
        return rows
    declared = _declared(rows.names, features)
    columns = [each.coded() if i in declared else each for i, each in enumerate(rows.columns())]
    return Table(rows.names, columns, len(rows), named=rows.named)


def _summary(rows: Matrix | Table, features: Any, is_whole: bool) -> Summary:
    width = rows.n_columns if isinstance(rows, Matrix) else len(rows.names)
    if not width:
        raise DataError(
            f"X has no columns: 0 feature(s) (shape=({len(rows)}, 0)) while a minimum of 1 is "
            "required."
        )
    if width > MAX_COLUMNS:
        raise DataError(f"X has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    is_table = isinstance(rows, Table)
    names = rows.names if isinstance(rows, Table) else positional_names(width)
    refuse_duplicates(names, names)
    declared = _declared(names, features)
    columns: list[ColumnSummary | None] = [None] * width
    for position in range(width) if is_table else declared:
        vector = vector_of(rows.column(position), names[position])
        if position in declared:
            vector = vector.coded()
            vector = Vector("category", vector.data, levels=vector.levels, typing="declared")
        columns[position] = summarise_column(vector, is_whole)
    return Summary(names, isinstance(rows, Table) and rows.named, len(rows), columns)


def _positions(schema: Schema, names: Sequence[str], named: bool) -> Sequence[int]:
    if names != schema.names:
        if named and schema.named:
            return find_columns(names, schema.names)
        if len(names) != len(schema):
            raise ColumnCountError(len(names), len(schema))
    return range(len(names))


def _encode_row(
    schema: Schema, names: list[str], values: Sequence[Any], unseen: dict[str, int] | None
) -> Matrix:
    pairs = zip(schema.columns, _positions(schema, names, True), strict=True)
    return Matrix(np.array([[encode_value(each, values[i], unseen) for each, i in pairs]], float))


def _encode_few_rows(schema: Schema, X: Any, unseen: dict[str, int] | None) -> Matrix | None:
    """Short cuts for serving, where the cost of each column outweighs that of its values."""
    if type(X) is list and len(X) == 1 and type(X[0]) is list and len(X[0]) == len(schema):
        return _encode_row(schema, schema.names, X[0], unseen)
    if all(schema.ready_kinds):
        names = schema.names if schema.named else None
        if (block := short_frame_as_floats(X, names, schema.ready_kinds)) is not None:
            return Matrix(block)
    if library_of(X) != "polars" or getattr(X, "height", 0) != 1:
        return None
    # Python's own values would lose nanoseconds, and the digits that name a float32 level.
    if {type(dtype).__name__ for dtype in X.dtypes}.isdisjoint(("Float32", "Datetime", "Duration")):
        return _encode_row(schema, X.columns, X.row(0), unseen)
    return None


def _encode_numbers(schema: Schema, rows: Matrix, unseen: dict[str, int] | None) -> Matrix:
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
        if column.kind != "number" or column.origin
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
