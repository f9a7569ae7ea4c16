"""One call's rows and outputs, as the scoring kernels see them.

Building a Struct takes longer than scoring a row, so a request is packed in one go.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from quickset.data.binning.search import read_value
from quickset.data.matrix import Matrix
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct, data_address

MANY_COLUMNS = 1000  # of so many, the unused ones are often a single array


class ScoreRequest(Struct):
    columns: Int64s  # the matrix's column for each slot
    derives: int  # whether the derived features are still to be computed
    n_rows: int
    block_width: int
    block_address: int
    row_stride: int
    column_stride: int
    item_size: int  # 0 for a sparse block
    extra: Int64s  # the address, stride and item size of each further column
    first_tree: int
    end_tree: int
    from_bias: int  # whether the scores start from the bias, not from what they hold
    scores: Float64s  # (rows, outputs); if empty, `leaves` are wanted
    leaves: Int32s  # (rows, trees)


_pack = struct.Struct(f"{ScoreRequest.dtype.itemsize // 8}q").pack


def extra_layout(matrix: Matrix) -> np.ndarray | None:
    if not matrix.extra:
        return None
    if len(matrix.extra) < MANY_COLUMNS:
        return _layout_of(matrix.extra)
    identities = np.fromiter(map(id, matrix.extra), np.int64)
    _, firsts, places = np.unique(identities, return_index=True, return_inverse=True)
    return _layout_of([matrix.extra[first] for first in firsts])[places]


def _layout_of(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([(data_address(c), c.strides[0], c.itemsize) for c in columns], np.int64)


def packed_request(
    block: Any,
    extra: np.ndarray | None,
    columns: np.ndarray,
    derives: bool,
    trees: range,
    from_bias: bool,
    out: np.ndarray,
) -> bytes:
    """For `out` of float64 scores or int32 leaves. The caller keeps every array alive."""
    n_rows, width = block.shape
    address = row_stride = column_stride = item_size = extra_address = extra_size = 0
    if isinstance(block, np.ndarray):
        address, item_size = data_address(block), block.itemsize
        row_stride, column_stride = block.strides
    if extra is not None:
        extra_address, extra_size = data_address(extra), extra.size
    target, n_scores = data_address(out), out.size if out.itemsize == 8 else 0
    return _pack(
        data_address(columns), len(columns), derives, n_rows, width, address, row_stride,
        column_stride, item_size, extra_address, extra_size, trees.start, trees.stop, from_bias,
        target, n_scores, target, out.size - n_scores,
    )  # fmt: skip


@inline
def column_source(request: ScoreRequest, column: int) -> tuple[int, int, int]:
    """The address, stride and item size of a column of the matrix."""
    if column < request.block_width:
        address = request.block_address + column * request.column_stride
        return address, request.row_stride, request.item_size
    extra = request.extra[3 * (column - request.block_width) :]
    return extra[0], extra[1], extra[2]


@inline
def read_slot(request: ScoreRequest, slot: int, first_row: int, values: Float64s) -> None:
    address, stride, item_size = column_source(request, request.columns[slot])
    for row in range(len(values)):
        optimization_barrier()
        values[row] = read_value(address + (first_row + row) * stride, item_size)
