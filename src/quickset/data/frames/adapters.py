"""Adapters for pandas, Polars and Arrow, which recognise each without importing it."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np

from quickset.data.frames.vector import Vector, object_array, of_array, of_objects, of_strings
from quickset.runtime.errors import DataError

# Below this many rows a Python dictionary codes strings faster than a call to the library.
FEW_ROWS = 400
# Up to this many, copying a frame of numbers whole costs less than taking each column in turn.
COPIED_ROWS = 4096
_POLARS_KINDS = {"Float64": "f", "Float32": "f", "Int64": "i", "Int32": "i", "Boolean": "b"}
# What pandas and R call a first column without a name, and what Arrow and Dask call an index.
_UNNAMED = re.compile(r"|Unnamed: [0-9]+(\.[0-9]+)?|\.\.\.1")
_INDEX = re.compile("__index_level_[0-9]+__|__null_dask_index__")
_PYTHON_DTYPES = frozenset(map(np.dtype, "?bhiqBHIQdO"))
_BLANKS = np.array([[""], [None]], object)


def library_of(thing: Any) -> str:
    """'pandas', 'polars' or 'pyarrow' for their objects, subclasses included; otherwise ''."""
    return _library_of_type(thing.__class__)


@lru_cache(256)
def _library_of_type(kind: type) -> str:
    for each in kind.__mro__:
        library = each.__module__.partition(".")[0]
        if library in ("pandas", "polars", "pyarrow"):
            return library
    return ""


def frame_columns(frame: Any) -> tuple[Sequence[Any], list[Any], int] | None:
    """A frame's names, native columns and row count; None for anything else."""
    library = library_of(frame)
    if library == "pandas" and getattr(frame, "ndim", 0) == 2:
        return frame.columns.tolist(), _pandas_columns(frame), len(frame)
    if library == "polars" and hasattr(frame, "collect"):
        frame = frame.collect()
    if library == "polars" and hasattr(frame, "get_columns"):
        return frame.columns, frame.get_columns(), frame.height
    if not library and hasattr(frame, "__arrow_c_stream__"):
        import pyarrow as pa

        frame, library = pa.table(frame), "pyarrow"
    if library == "pyarrow" and hasattr(frame, "column_names"):
        return frame.column_names, frame.columns, frame.num_rows
    return None


def stored_indexes(names: Sequence[str], arrow_schema: Any = None) -> list[str]:
    """The columns that hold row labels which a library saved, unless there is nothing else."""
    metadata = getattr(arrow_schema, "pandas_metadata", None) or {}
    listed = [name for name in metadata.get("index_columns", ()) if isinstance(name, str)]
    if not listed and not (names and _UNNAMED.fullmatch(names[0])) and "__" not in "".join(names):
        return []
    found = {*takewhile(_UNNAMED.fullmatch, names), *filter(_INDEX.fullmatch, names), *listed}
    indexes = [name for name in names if name in found]
    return indexes if len(indexes) < len(names) else []


def _pandas_columns(frame: Any) -> list[Any]:
    """A private method, where pandas has it, spares building a Series for each column, which
    costs ten times as much as encoding a few rows.
    """
    if not hasattr(frame, "_iter_column_arrays"):
        return [series for _, series in frame.items()]
    arrays = list(frame._iter_column_arrays())
    if len(frame) < FEW_ROWS:
        return arrays
    # Many objects stay with pandas, which codes strings quickly.
    return [
        frame.iloc[:, position] if type(array) is np.ndarray and array.dtype == object else array
        for position, array in enumerate(arrays)
    ]


def short_frame_as_floats(
    frame: Any, accepts: Callable[[list[Any]], bool], allowed_kinds: Sequence[str]
) -> np.ndarray | None:
    """One array of its values, if its labels are accepted, and its NumPy kinds are allowed."""
    library = library_of(frame)
    shape: Any = getattr(frame, "shape", ()) if library else ()
    if shape[1:] != (len(allowed_kinds),) or not 0 < shape[0] <= COPIED_ROWS:
        return None
    kinds: list[str]
    if library == "pandas" and accepts(frame.columns.tolist()):
        # Listing the dtypes costs more than the copy, and floats show that all were numbers.
        if set(allowed_kinds) == {"biuf"} and (block := frame.to_numpy()).dtype == np.float64:
            return block if block.flags.aligned else block.copy()
        kinds = [each.kind if isinstance(each, np.dtype) else "O" for each in frame.dtypes.tolist()]
    elif library == "polars" and accepts(frame.columns):
        dtypes = list(map(type, frame.dtypes))
        known = {each: _POLARS_KINDS.get(each.__name__, "O") for each in set(dtypes)}
        kinds = list(map(known.__getitem__, dtypes))
    else:
        return None
    if not all(map(str.__contains__, allowed_kinds, kinds)):
        return None
    block = frame.to_numpy(np.float64) if library == "pandas" else frame.to_numpy()
    return block if block.dtype == np.float64 and block.flags.aligned else block.astype(np.float64)


def only_row(frame: Any, names: list[str]) -> list[Any] | None:
    """The values of a pandas frame of one row with these labels, if Python holds them."""
    if getattr(frame, "shape", ()) != (1, len(names)) or frame.columns.tolist() != names:
        return None
    values = []
    for array in _pandas_columns(frame):
        if type(array) is np.ndarray and array.dtype in _PYTHON_DTYPES:
            value = array.item()
        elif type(array.dtype).__name__ == "StringDtype":
            is_arrow = array.dtype.storage == "pyarrow"
            value = array.__arrow_array__()[0].as_py() if is_arrow else array[0]
        else:
            return None
        if value is not None and type(value) not in (str, float, int, bool):
            return None
        values.append(value)
    return values


def vector_of(values: Any, name: str) -> Vector:
    """One column, given as a series, an array, a list, or a table that has one column."""
    if type(values) is np.ndarray and values.ndim == 1:
        return of_array(values, name)
    if isinstance(values, Vector):
        return values
    if isinstance(values, list | tuple | range) and not (values and np.ndim(values[0])):
        return of_objects(values, name)
    library = library_of(values)
    if hasattr(values, "columns") and library:
        _, columns, _ = frame_columns(values) or ((), [], 0)
        if len(columns) == 1:
            return vector_of(columns[0], name)
    elif library:
        return _ADAPTERS[library](values, name)
    array = np.asanyarray(values, object if isinstance(values, list | tuple) else None)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise DataError(f"{name} must hold one value for each row, not have shape {array.shape}.")
    missing = np.ma.getmaskarray(array).reshape(-1) if hasattr(array, "mask") else None
    return of_array(np.asarray(array).reshape(-1), name, missing)


def _category(codes: np.ndarray, levels: Any, name: str, typing: str = "") -> Vector:
    """From a library's own codes, with -1 for missing, and its array of levels."""
    if not isinstance(levels, np.ndarray):
        levels = np.asarray(vector_of(levels, name))
    if levels.dtype == object:
        is_blank = np.equal(levels, _BLANKS).any(axis=0)
        if is_blank.any():
            codes = np.where(np.append(is_blank, False)[codes], -1, codes)
    return Vector("category", codes, None, levels, typing)


def _of_pandas(array: Any, name: str) -> Vector:
    array = getattr(array, "array", array)
    dtype = array.dtype
    family = type(dtype).__name__
    if family == "CategoricalDtype":
        return _of_pandas_categorical(array.codes, dtype.categories, name)
    if family == "ArrowDtype" or getattr(dtype, "storage", "") == "pyarrow":
        return _of_arrow(array.__arrow_array__(), name)
    if family == "PeriodDtype":
        return _of_pandas(array.to_timestamp(), name)
    if family == "DatetimeTZDtype":
        array = array.tz_convert(None)
    if family.startswith(("Int", "UInt", "Float", "Boolean")) and hasattr(dtype, "numpy_dtype"):
        return of_array(array.to_numpy(dtype.numpy_dtype, na_value=0), name, array.isna())
    return (_of_pandas_objects if dtype.kind == "O" else of_array)(np.asarray(array), name)


def _of_pandas_categorical(codes: np.ndarray, levels: Any, name: str) -> Vector:
    if len(levels) > 10 * max(len(codes), 50):  # a few rows of a column with very many levels
        used = Vector("number", codes, codes < 0).coded()
        codes, levels = used.data, levels.take(used.levels)
    is_objects = levels.dtype.kind == "O"
    return _category(codes, np.asarray(levels) if is_objects else levels, name, "declared")


def _of_pandas_objects(values: np.ndarray, name: str) -> Vector:
    import pandas as pd

    if len(values) >= FEW_ROWS and pd.api.types.infer_dtype(values) == "string":
        codes, levels = pd.factorize(values)
        return _category(codes, levels, name, "objects")
    return of_array(values, name)


def _of_polars(series: Any, name: str) -> Vector:
    family = type(series.dtype).__name__
    if family in ("Float64", "Float32", "Datetime", "Date", "Duration"):
        return of_array(series.to_numpy(), name)
    if family in ("String", "Categorical", "Enum"):
        vector = of_strings(series.to_list()) if len(series) < FEW_ROWS else _polars_codes(series)
        vector.typing = "" if family == "String" else "declared"
        return vector
    if family.startswith(("Boolean", "Int", "UInt")) and "128" not in family:
        if not series.null_count():
            return of_array(series.to_numpy(), name)
        filled = series.fill_null(strategy="zero")
        return of_array(filled.to_numpy(), name, series.is_null().to_numpy())
    return of_objects(series.to_list(), name)


def _polars_codes(series: Any) -> Vector:
    import polars as pl

    if not isinstance(series.dtype, pl.Enum):
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return _category(codes, object_array(series.dtype.categories.to_list()), series.name)


def _of_arrow(array: Any, name: str) -> Vector:
    import pyarrow as pa

    kind, types = array.type, pa.types
    is_text = types.is_large_string(kind) or types.is_string(kind) or types.is_string_view(kind)
    if is_text and len(array) < FEW_ROWS:
        return of_strings(array.to_pylist())
    if not len(array):
        array = pa.nulls(0, kind)
    if is_text:
        array = array.dictionary_encode()
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_dictionary(array.type):
        codes, missing = _arrow_values(array.indices.cast(pa.int32()), np.dtype(np.int32))
        codes = codes if missing is None else np.where(missing, -1, codes)
        if is_text:
            return _category(codes, object_array(array.dictionary.to_pylist()), name)
        return _category(codes, array.dictionary, name, "declared")
    if types.is_boolean(kind):
        values, missing = _arrow_values(array.cast(pa.uint8()), np.dtype(np.bool_))
        return of_array(values, name, missing)
    if types.is_date(kind):
        array = array.cast(pa.timestamp("s"))
    dtype = _numpy_dtype(array.type)
    if dtype is None:
        return of_objects(array.to_pylist(), name)
    values, missing = _arrow_values(array, dtype)
    return of_array(values, name, missing)


def _numpy_dtype(kind: Any) -> np.dtype | None:
    from pyarrow import types

    if types.is_floating(kind) or types.is_integer(kind):
        code = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{code}{kind.byte_width}")
    if types.is_timestamp(kind) or types.is_duration(kind):
        return np.dtype(f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return None


def _arrow_values(array: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
    """The buffers of a fixed-width array. `to_numpy` would round integers that have gaps."""
    if not len(array):
        return np.empty(0, dtype), None
    validity, data = array.buffers()
    end = array.offset + len(array)
    values = np.frombuffer(data, dtype, end)[array.offset :]
    if not array.null_count:
        return values, None
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")
    return values, valid[array.offset :] == 0


_ADAPTERS = {"pandas": _of_pandas, "polars": _of_polars, "pyarrow": _of_arrow}
