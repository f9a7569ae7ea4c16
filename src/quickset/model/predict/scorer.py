"""What is derived from a model for scoring, and the choice between the two ways to score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.binning.search import MOST_EDGES
from quickset.data.matrix import Matrix
from quickset.model.model import Model
from quickset.model.predict.blocks import Blocks
from quickset.model.predict.program import (
    BLOCK,
    MOST_LEAVES,
    PAGE_LEVELS,
    program_of,
    rarely_tested,
)
from quickset.model.predict.request import extra_layout, packed_request
from quickset.model.predict.slots import Slots, slots_of
from quickset.model.predict.walk import Walker
from quickset.runtime.jit.lookups import REGISTER_BYTES
from quickset.runtime.threads import map_threads, thread_count

# Rough nanoseconds. They choose a method and size tasks, but never change a result.
WALK_LEVEL, WALK_TREE, WALK_VALUE = 3.0, 3.0, 1.0  # for a row
BLOCK_SPLIT, BLOCK_MEMBER, BLOCK_LEVEL = 0.4, 2.0, 7.0  # for TIMED_ROWS
TIMED_ROWS = 4 * REGISTER_BYTES
BLOCK_COLUMN, BLOCK_VALUE = 0.4, 6 / REGISTER_BYTES  # for a row
BLOCK_SETUP, WORTH_A_THREAD, LONGEST_CALL = 4_000, 60_000, 20_000_000

MOST_BYTE_COLUMNS = 2**28 // BLOCK
DENSE_VALUES = 2**20  # of a sparse matrix that is walked, made dense at a time


@dataclass(frozen=True)
class Times:
    walked_row: float
    block: float
    most_walked_rows: float  # infinite where blocks never pay, or cannot hold the model

    def is_short_walk(self, n_rows: int) -> bool:
        return n_rows == 1 or n_rows * self.walked_row < WORTH_A_THREAD


def _times_of(model: Model, slots: Slots) -> Times:
    forest, n_slots = model.forest, len(slots.feature)
    leaves = (np.diff(forest.tree_starts) + 1) // 2
    levels, n_values = float(np.log2(leaves).sum()), forest.n_trees * forest.leaf_width
    walked = (
        WALK_LEVEL * levels + WALK_TREE * forest.n_trees + WALK_VALUE * (n_slots + n_values) + 1
    )
    members, pages = _count_level_pages(model, slots)
    n_columns, n_leaves = n_slots + 2 * pages, int(leaves.sum())
    lanes = BLOCK_SPLIT * n_leaves + BLOCK_MEMBER * members + BLOCK_LEVEL * levels
    row = BLOCK_COLUMN * n_columns + BLOCK_VALUE * n_values + 0.5
    fits = (
        leaves.max(initial=0) <= MOST_LEAVES
        and n_columns + n_leaves // MOST_EDGES <= MOST_BYTE_COLUMNS
    )
    pays = lanes / TIMED_ROWS + row < walked
    # The searches and the leaves take at least 64 rows at a time.
    few_rows = (BLOCK_SETUP + lanes + 64 * row) / walked if fits and pays else np.inf
    return Times(walked, BLOCK * (lanes / TIMED_ROWS + row), few_rows)


def _count_level_pages(model: Model, slots: Slots) -> tuple[int, int]:
    """At most how many members and level pages the model's Program has."""
    columns = [model.schema.columns[column] for column in slots.column[slots.first_category :]]
    if not columns:
        return 0, 0
    pages = np.zeros(len(slots.feature), np.int64)
    pages[slots.first_category :] = [len(column.levels) // PAGE_LEVELS + 1 for column in columns]
    sizes = np.diff(model.forest.set_starts)
    nodes = np.flatnonzero(sizes > 0)
    tested = slots.slot_of_feature[model.forest.feature[nodes]]
    members = int(np.minimum(sizes[nodes], pages[tested]).sum())
    return members, min(int(pages.sum()), members)


class Scorer:
    """Each form of the forest is made when first needed. Calls share nothing that changes.

    A matrix holds the encoded columns and, unless `derives`, the model's encodings after them.
    """

    def __init__(self, model: Model) -> None:
        self._forest, self.slots = model.forest, slots_of(model)
        self._bias = np.ascontiguousarray(model.bias, np.float64)
        self.times = _times_of(model, self.slots)

    @cached_property
    def walker(self) -> Walker:
        return Walker(self._forest, self.slots, self._bias)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(program_of(self._forest, self.slots, self._is_probed), self._bias)

    @cached_property
    def _sparse_blocks(self) -> Blocks:
        """Sparse rows cannot be probed."""
        if not self._is_probed.any():
            return self.blocks
        none = np.zeros_like(self._is_probed)
        return Blocks(program_of(self._forest, self.slots, none), self._bias)

    @cached_property
    def _is_probed(self) -> np.ndarray:
        return rarely_tested(self._forest, self.slots)

    def scores(
        self,
        matrix: Matrix,
        derives: bool,
        n_trees: int,
        start: np.ndarray | None,
        n_jobs: int | None,
    ) -> np.ndarray:
        """The first trees added to `start`, in place, or else to the bias."""
        n_rows, times, from_bias = matrix.block.shape[0], self.times, start is None
        scores = np.empty((n_rows, len(self._bias))) if start is None else start
        if n_rows > times.most_walked_rows or (
            matrix.is_sparse and times.most_walked_rows < np.inf
        ):
            n_threads = _threads(times.block * (n_rows // BLOCK + 1), n_jobs)
            per_call = int(LONGEST_CALL / times.block) + 1
            blocks = self._sparse_blocks if matrix.is_sparse else self.blocks
            blocks.score(matrix, derives, n_trees, from_bias, scores, n_threads, per_call)
        else:
            self._walk(matrix, derives, range(n_trees), from_bias, scores, n_jobs)
        return scores

    def leaves(self, matrix: Matrix, trees: range, n_jobs: int | None) -> np.ndarray:
        """(rows, trees), counted from each root."""
        leaves = np.empty((len(matrix), len(trees)), np.int32)
        self._walk(matrix, True, trees, False, leaves, n_jobs)
        return leaves

    def _walk(
        self,
        matrix: Matrix,
        derives: bool,
        trees: range,
        from_bias: bool,
        out: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        n_rows, row_time, walker = len(out), self.times.walked_row, self.walker
        columns = self.slots.column if derives else self.slots.feature
        if self.times.is_short_walk(n_rows) and not matrix.is_sparse:
            extra = extra_layout(matrix)
            walker.walk(
                packed_request(matrix.block, extra, columns, derives, trees, from_bias, out)
            )
            return
        n_threads = _threads(n_rows * row_time, n_jobs)
        step = (
            int(min(n_rows / n_threads, LONGEST_CALL / row_time, DENSE_VALUES / (len(columns) + 1)))
            + 1
        )

        def walk_part(first: int) -> None:
            rows = slice(first, first + step)
            part, places = _dense(matrix.take(rows), columns)
            extra = extra_layout(part)
            walker.walk(
                packed_request(part.block, extra, places, derives, trees, from_bias, out[rows])
            )

        map_threads(walk_part, range(0, n_rows, step), n_threads)


def _threads(nanoseconds: float, n_jobs: int | None) -> int:
    worth = int(nanoseconds / WORTH_A_THREAD)
    return min(worth, thread_count(n_jobs)) if worth > 1 else 1


def _dense(matrix: Matrix, columns: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """The matrix with these of its sparse columns made dense, and the columns' new numbers."""
    if not matrix.is_sparse:
        return matrix, columns
    block: Any = matrix.block
    is_sparse = columns < block.shape[1]
    dense = block[:, columns[is_sparse]].toarray()
    places = np.where(
        is_sparse, np.cumsum(is_sparse) - 1, columns - block.shape[1] + dense.shape[1]
    )
    return Matrix(dense, matrix.extra), places


_SCORERS: WeakKeyDictionary[Model, Scorer] = WeakKeyDictionary()


def scorer_of(model: Model) -> Scorer:
    return _SCORERS.get(model) or _SCORERS.setdefault(model, Scorer(model))
