"""Encoded rows: floats only, left in whatever memory layout they came in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Matrix:
    """Rows by columns of float32 or float64, with NaN for missing.

    The first columns are `block`, a 2-D array of any strides or a canonical CSR array; the
    `extra` ones follow as 1-D arrays. A frame is an empty block and its columns, uncopied.
    """

    block: np.ndarray | csr_array
    extra: tuple[np.ndarray, ...] = ()

    @classmethod
    def of_columns(cls, columns: Sequence[np.ndarray]) -> Matrix:
        return cls(np.empty((len(columns[0]), 0)), tuple(columns))

    @classmethod
    def stacked(cls, parts: Sequence[Matrix]) -> Matrix:
        """Dense matrices, one below another."""
        if len(parts) == 1:
            return parts[0]
        return cls(np.concatenate([np.column_stack([p.block, *p.extra]) for p in parts]))

    def __len__(self) -> int:
        return int(self.block.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.block.shape[1]) + len(self.extra)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.block, np.ndarray)

    def column(self, index: int) -> np.ndarray:
        if index >= self.block.shape[1]:
            return self.extra[index - self.block.shape[1]]
        if isinstance(self.block, np.ndarray):
            return self.block[:, index]
        return self.block[:, [index]].toarray()[:, 0]

    def columns(self, indices: Sequence[int]) -> Any:
        """Several `column`s. Sparse rows are searched only once."""
        if self.is_sparse and not self.extra:
            return self.block[:, list(indices)].toarray().T  # type: ignore[union-attr]
        return [self.column(index) for index in indices]

    def with_columns(self, columns: Sequence[np.ndarray]) -> Matrix:
        return Matrix(self.block, (*self.extra, *columns))

    def take(self, rows: slice | np.ndarray) -> Matrix:
        return Matrix(self.block[rows], tuple(column[rows] for column in self.extra))

    def dense(self) -> np.ndarray:
        """A C-ordered float64 copy; take a slice of rows first where memory matters."""
        block: Any = self.block
        parts = [block.toarray() if self.is_sparse else block, *self.extra]
        return np.ascontiguousarray(np.column_stack(parts), np.float64)

    def layout(self) -> np.ndarray:
        """For kernels, (columns, 3) int64: address, byte stride and item size. Not for sparse."""
        block: Any = self.block
        table = np.empty((self.n_columns, 3), np.int64)
        width = block.shape[1]
        table[:width, 0] = block.ctypes.data + np.arange(width) * block.strides[1]
        table[:width, 1:] = block.strides[0], block.itemsize
        for index, column in enumerate(self.extra, width):
            table[index] = column.ctypes.data, column.strides[0], column.itemsize
        return table
