"""Building Arrow arrays from buffers. `pyarrow.array` would import pandas, which takes 0.3 s."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from quickset.data.frames.adapters import vector_of


def from_numpy(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    kind = pa.from_numpy_dtype(values.dtype)
    data = _bits(values) if values.dtype == bool else np.ascontiguousarray(values).view(np.uint8)
    validity = pa.py_buffer(_bits(~missing)) if missing is not None and missing.any() else None
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(data)])


def from_strings(texts: Sequence[str | None]) -> pa.Array:
    encoded = [(text or "").encode(errors="backslashreplace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    validity = _bits(np.array([text is not None for text in texts], bool))
    buffers = [pa.py_buffer(part) for part in (validity, ends, b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def to_numpy(array: Any) -> np.ndarray:
    """Of numbers or booleans. A gap is NaN among floats, and otherwise 0 or False."""
    vector = vector_of(array, "")
    if vector.missing is None:
        return vector.data
    return np.where(vector.missing, vector.data.dtype.type(0), vector.data)


def one_chunk(array: Any) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks < 2:
        return array.chunk(0) if array.num_chunks else pa.nulls(0, array.type)
    if array.type == pa.string() and array.nbytes >= 2**31:
        array = array.cast(pa.large_string())
    return array.combine_chunks()


def text_ends(texts: pa.Array) -> np.ndarray:
    """Where in its buffer the first text starts, and each one ends."""
    dtype = np.dtype(np.int32 if texts.type == pa.string() else np.int64)
    return np.frombuffer(texts.buffers()[1], dtype, texts.offset + len(texts) + 1)[texts.offset :]


def is_filled(cells: pa.Array) -> np.ndarray:
    """Of floats or texts: whether each is neither missing nor empty."""
    if pa.types.is_floating(cells.type):
        return ~np.isnan(to_numpy(cells))
    return np.diff(text_ends(cells)) > 0


def blanked(texts: pa.Array, where: np.ndarray) -> pa.Array:
    """The texts with nulls at the rows marked."""
    return texts.take(from_numpy(np.arange(len(texts)), where)) if where.any() else texts


def _bits(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little")
