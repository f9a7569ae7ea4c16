"""Encoded rows: floats only, left in whatever memory layout they came in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Matrix:
    """Rows by columns of float32 or float64, with NaN for missing.

    The first columns are `block`, a 2-D array of any strides or a canonical CSR array; the
    `extra` ones follow as 1-D arrays. A frame is an empty block and its columns, uncopied.
    For each column that `is_text`, `texts` also holds the strings, with None for missing.
    """

    block: np.ndarray | csr_array
    extra: tuple[np.ndarray, ...] = ()
    texts: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_columns(
        cls, columns: Sequence[np.ndarray], texts: Mapping[int, np.ndarray] | None = None
    ) -> Matrix:
        return cls(np.empty((len(columns[0]), 0)), tuple(columns), texts or {})

    @classmethod
    def stacked(cls, parts: Sequence[Matrix]) -> Matrix:
        """Dense matrices, one below another."""
        if len(parts) == 1:
            return parts[0]
        texts = {key: np.concatenate([p.texts[key] for p in parts]) for key in parts[0].texts}
        block = np.concatenate([np.column_stack([p.block, *p.extra]) for p in parts])
        return cls(block, (), texts)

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
        return Matrix(self.block, (*self.extra, *columns), self.texts)

    def take(self, rows: slice | np.ndarray) -> Matrix:
        texts = {key: each[rows] for key, each in self.texts.items()}
        return Matrix(self.block[rows], tuple(column[rows] for column in self.extra), texts)

    def select(self, rows: slice | np.ndarray, columns: np.ndarray) -> Matrix:
        """Some rows of some ascending columns, as one new block of float64."""
        width = self.block.shape[1]
        block = self.block[rows][:, columns[columns < width]]
        extra = tuple(self.column(index)[rows] for index in columns[columns >= width])
        texts = {
            int(np.searchsorted(columns, key)): each[rows]
            for key, each in self.texts.items()
            if key in columns
        }
        return Matrix(Matrix(block, extra).dense(), (), texts)

    def shuffled(self, columns: Any, donors: np.ndarray) -> Matrix:
        """With each row's values in these columns taken from its donor. Not for sparse."""
        values, texts = [*self.block.T, *self.extra], dict(self.texts)
        for index in columns:
            values[index] = values[index][donors]
            if index in texts:
                texts[index] = texts[index][donors]
        return Matrix.of_columns(values, texts)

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
