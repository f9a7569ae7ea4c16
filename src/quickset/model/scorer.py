"""What is derived from a model for scoring, and the choice between the two ways to score."""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.matrix import Matrix
from quickset.model.blocks import score_blocks
from quickset.model.model import Model
from quickset.model.program import BLOCK, MOST_LEAVES, PAGE_LEVELS, Program, program_of
from quickset.model.slots import slots_of
from quickset.model.walk import Paths, paths_of, walk_rows
from quickset.runtime.lookups import REGISTER_BYTES
from quickset.runtime.threads import map_threads, thread_count

# Rough nanoseconds, which choose a method and size tasks but never change a result.
WALK_STEP, WALK_VALUE, WALK_TREE = 1.3, 0.5, 2.0  # for one row
BLOCK_SPLIT, BLOCK_LEVEL, BLOCK_TREE = 1.0, 15.0, 30.0  # for one block
BLOCK_VALUE, BLOCK_SETUP = 0.6, 25_000
WORTH_A_THREAD, LONGEST_CALL = 100_000, 20_000_000

MOST_SCRATCH_BYTES = 2**28
DENSE_VALUES = 2**18  # made dense at a time for walking
_NO_SCORES, _NO_LEAVES = np.empty(0), np.empty(0, np.int32)


class Scorer:
    """Each form of the forest is made when first needed. Calls share nothing that changes."""

    def __init__(self, model: Model) -> None:
        self._forest, self._n_outputs = model.forest, model.n_outputs
        self._bias = np.ascontiguousarray(model.bias, np.float64)
        self._slots = slots = slots_of(model)
        self._n_slots, self._n_trees = len(slots.feature), max(model.forest.n_trees, 1)
        self._columns = {True: slots.column, False: slots.feature}  # by whether to derive encodings
        self._n_columns = len(model.schema)

        leaves = (np.diff(model.forest.tree_starts) + 1) // 2
        depths, n_values = np.log2(leaves).sum(), self._n_trees * model.forest.leaf_width
        self._walk_time = (
            WALK_STEP * depths + WALK_TREE * self._n_trees + WALK_VALUE * (self._n_slots + n_values)
        )
        members, byte_columns = self._count_pages(model)
        byte_columns += self._n_slots
        descent = BLOCK_SPLIT * (leaves.sum() + 3 * members) + BLOCK_LEVEL * depths
        self._block_time = descent + BLOCK_TREE * self._n_trees + 1
        self._block_row_time = BLOCK_VALUE * byte_columns + 4 * n_values / REGISTER_BYTES
        self._has_program = (
            leaves.max(initial=0) <= MOST_LEAVES
            and (byte_columns + leaves.sum() // 254) * BLOCK <= MOST_SCRATCH_BYTES
            and self._block_time / BLOCK + self._block_row_time < self._walk_time
        )
        saving = self._walk_time - self._block_row_time
        self._most_walked_rows = (
            (BLOCK_SETUP + self._block_time) / saving if self._has_program else np.inf
        )

    def _count_pages(self, model: Model) -> tuple[int, int]:
        """At most how many members the program has, and byte columns for levels."""
        slots, forest = self._slots, self._forest
        columns = [model.schema.columns[c] for c in slots.column[slots.first_category :]]
        if not columns:
            return 0, 0
        pages = np.zeros(self._n_slots, np.int64)
        pages[slots.first_category :] = [len(c.levels) // PAGE_LEVELS + 1 for c in columns]
        sizes = np.diff(forest.set_starts)
        nodes = np.flatnonzero(sizes > 0)
        members = np.minimum(
            sizes[nodes], pages[slots.slot_of_feature[forest.feature[nodes]]]
        ).sum()
        return members, 2 * min(pages.sum(), members)

    @cached_property
    def _paths(self) -> Paths:
        return paths_of(self._forest, self._slots, self._n_outputs)

    @cached_property
    def _program(self) -> Program:
        return program_of(self._forest, self._slots, self._n_outputs)

    def scores(
        self, matrix: Matrix, n_trees: int, start: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """The first trees added to `start`, in place, or else to the bias.

        The matrix holds the encoded columns, which the model's encodings may follow.
        """
        n_rows = len(matrix)
        scores = np.empty((n_rows, self._n_outputs)) if start is None else start
        if n_rows > self._most_walked_rows or (matrix.is_sparse and self._has_program):
            block_time = self._block_time + BLOCK * self._block_row_time
            n_threads = _threads(block_time * (n_rows // BLOCK + 1), n_jobs)
            bias = self._bias if start is None else _NO_SCORES
            per_call = int(LONGEST_CALL / block_time) + 1
            derives = matrix.n_columns == self._n_columns
            score_blocks(self._program, matrix, derives, n_trees, scores, bias, n_threads, per_call)
        else:
            if start is None:
                scores[:] = self._bias
            self._walk(matrix, range(n_trees), scores, _NO_LEAVES, n_jobs)
        return scores

    def leaves(self, matrix: Matrix, trees: range, n_jobs: int | None) -> np.ndarray:
        """(rows, trees), counted from each root."""
        leaves = np.empty((len(matrix), len(trees)), np.int32)
        self._walk(matrix, trees, _NO_SCORES, leaves, n_jobs)
        return leaves

    def _walk(
        self,
        matrix: Matrix,
        trees: range,
        scores: np.ndarray,
        leaves: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        n_rows, paths, block = len(matrix), self._paths, matrix.block
        derives = matrix.n_columns == self._n_columns
        row_time = self._walk_time * len(trees) / self._n_trees + matrix.n_columns
        is_array = type(block) is np.ndarray and not matrix.extra
        if is_array and 0 < n_rows * row_time < WORTH_A_THREAD:
            X = np.ascontiguousarray(block, np.float64)
            walk_rows(paths, X, self._columns[derives], derives, trees, scores, leaves)
            return
        columns, in_order = self._columns[derives], np.arange(self._n_slots)
        n_threads = _threads(n_rows * row_time, n_jobs)
        step = min(
            n_rows / n_threads, LONGEST_CALL / self._walk_time, DENSE_VALUES / (self._n_slots + 1)
        )

        def walk_part(first: int) -> None:
            rows = slice(first, first + int(step) + 1)
            X = _dense(matrix.take(rows), columns)
            walk_rows(paths, X, in_order, derives, trees, scores[rows], leaves[rows])

        map_threads(walk_part, range(0, n_rows, int(step) + 1), n_threads)


def _threads(nanoseconds: float, n_jobs: int | None) -> int:
    worth = int(nanoseconds / WORTH_A_THREAD)
    return min(worth, thread_count(n_jobs)) if worth > 1 else 1


def _dense(matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    """These columns as C-ordered float64."""
    block: Any = matrix.block
    X, in_block = np.empty((len(matrix), len(columns))), columns < block.shape[1]
    part = block[:, columns[in_block]]
    X[:, in_block] = part.toarray() if matrix.is_sparse else part
    for place in np.flatnonzero(~in_block):
        X[:, place] = matrix.column(columns[place])
    return X


_SCORERS: WeakKeyDictionary[Model, Scorer] = WeakKeyDictionary()


def scorer_of(model: Model) -> Scorer:
    return _SCORERS.get(model) or _SCORERS.setdefault(model, Scorer(model))
