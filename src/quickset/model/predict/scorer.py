"""The one way to score rows with a model, and its choice of how.

A few rows walk each tree from root to leaf (`walk`). Many go through the trees together, in blocks
(`blocks`). Both add the same leaves in the same order, so the choice never changes a result.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.binning.search import MOST_EDGES
from quickset.data.matrix import Matrix
from quickset.model.derived.formulas import Deriver
from quickset.model.model import Model
from quickset.model.predict.blocks import BlockScorer
from quickset.model.predict.layout import PAGE_LEVELS, crown_sizes
from quickset.model.predict.masks import BLOCK_ROWS, FEW_ROWS, NARROW_WIDTH, WIDTH
from quickset.model.predict.one_call import MOST_SCORES, OneCall, one_call
from quickset.model.predict.program import Program, program_of, rarely_tested
from quickset.model.predict.request import ScoreRequest, extra_layout, packed_request
from quickset.model.predict.slots import Slots, slots_of
from quickset.model.predict.tails import MOST_LEAVES
from quickset.model.predict.walk import STACK_VALUES, Walker
from quickset.runtime.jit.lookups import REGISTER_BYTES
from quickset.runtime.threads import map_threads, thread_count

# Rough nanoseconds. They choose a method and size tasks, but never change a result.
WALK_LEVEL, WALK_TREE, WALK_VALUE = 3.0, 3.0, 1.0  # for a row
BLOCK_GATE, BLOCK_MEMBER, BLOCK_TREE = 3.0, 8.0, 40.0  # for a block, and half that for a few rows
BLOCK_COLUMN, BLOCK_VALUE, TAIL_LEVEL = 0.4, 6 / REGISTER_BYTES, 1.0  # for a row
BLOCK_SETUP, WORTH_A_THREAD, LONGEST_CALL = 4_000, 60_000, 20_000_000

ALONE_FOR = 20  # times as long as a helper has just held a call up

MOST_BYTE_COLUMNS = 2**28 // BLOCK_ROWS
DENSE_VALUES = 2**20  # of a sparse matrix that is walked, made dense at a time
DERIVED_ROWS = 2**14
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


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
    gates = crown_sizes(forest)
    masks = BLOCK_GATE * int(gates.sum()) + BLOCK_MEMBER * members + BLOCK_TREE * forest.n_trees
    tail_levels = levels - float(np.log2(gates + 1).sum())
    row = BLOCK_COLUMN * n_columns + BLOCK_VALUE * n_values + TAIL_LEVEL * tail_levels + 0.5
    largest = leaves.max(initial=0)
    fits = largest <= MOST_LEAVES and n_columns + n_leaves // MOST_EDGES <= MOST_BYTE_COLUMNS
    pays = masks / BLOCK_ROWS + row < walked
    # The searches and the leaves take at least 64 rows at a time; the tails take just the rows.
    least = BLOCK_SETUP + masks / 2 + 64 * (row - TAIL_LEVEL * tail_levels)
    few_rows = least / (walked - TAIL_LEVEL * tail_levels) if fits and pays else np.inf
    return Times(walked, masks + BLOCK_ROWS * row, few_rows)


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


def _most_rows_in_one_call(model: Model, slots: Slots) -> int:
    """0 unless the link's kernel is all that lies between the trees and the predictions."""
    has_more_steps = model.calibration or model.needs_offset or model.objective.link.sorts
    if has_more_steps or slots.reads_text or len(slots.column) >= STACK_VALUES:
        return 0
    return min(BLOCK_ROWS, MOST_SCORES // model.n_outputs)


class Scorer:
    """Each form of the forest is made when first needed. Calls share nothing that changes.

    A matrix holds the encoded columns and, unless `derives`, the derived features after them.
    """

    def __init__(self, model: Model) -> None:
        self._forest, self.slots = model.forest, slots_of(model)
        self._bias = np.ascontiguousarray(model.bias, np.float64)
        self.times = _times_of(model, self.slots)
        self._objective, self._n_columns = model.objective, len(model.schema)
        self._most_rows_in_one_call = _most_rows_in_one_call(model, self.slots)
        self._one_calls: dict[int, OneCall] = {}
        self._blocks: dict[tuple[bool, int], BlockScorer] = {}
        self._derived, self._reads_text = model.derived, bool(self.slots.reads_text)

    @cached_property
    def walker(self) -> Walker:
        return Walker(self._forest, self.slots, self._bias)

    @cached_property
    def _program(self) -> Program:
        return program_of(self._forest, self.slots, self._is_probed)

    @cached_property
    def _sparse_program(self) -> Program:
        """Sparse rows cannot be probed."""
        if not self._is_probed.any():
            return self._program
        return program_of(self._forest, self.slots, np.zeros_like(self._is_probed))

    @cached_property
    def _deriver(self) -> Deriver:
        return Deriver(self._derived, self._n_columns)

    def _derives_first(self, matrix: Matrix) -> bool:
        """The scoring kernels derive features only from dense numbers."""
        return self._reads_text or (bool(self._derived) and matrix.is_sparse)

    def _derived_parts(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
        for first in range(0, len(matrix), DERIVED_ROWS):
            part = matrix.take(rows := slice(first, first + DERIVED_ROWS))
            yield rows, part.with_columns(list(self._deriver(part)))

    @cached_property
    def _is_probed(self) -> np.ndarray:
        return rarely_tested(self._forest, self.slots)

    def predict_few(self, X: np.ndarray) -> np.ndarray | None:
        """Predictions for a few encoded rows of floats, or None for rows that need `scores`."""
        (n_rows, n_columns), dtype = X.shape, X.dtype
        is_plain = (dtype is _FLOAT64 or dtype is _FLOAT32) and X.flags.aligned
        if not is_plain or n_columns != self._n_columns:
            return None
        if (call := self._one_calls.get(n_rows) or self._one_call(n_rows)) is None:
            return None
        run, plan, words, shape = call
        out = np.empty(shape)
        scratch, (row_stride, column_stride) = np.empty(words) if words else out, X.strides
        run(X, out, scratch, plan.address, n_rows, dtype.itemsize, row_stride, column_stride)
        return out

    def _one_call(self, n_rows: int) -> OneCall | None:
        if not 0 < n_rows <= self._most_rows_in_one_call:
            return None
        method = self._method(n_rows)
        if isinstance(method, Walker) and not self.times.is_short_walk(n_rows):
            return None
        request = ScoreRequest(
            columns=self.slots.column, derives=1, block_width=self._n_columns,
            end_tree=self._forest.n_trees, from_bias=1,
        )  # fmt: skip
        return self._one_calls.setdefault(
            n_rows, one_call(request, method, self._objective, n_rows)
        )

    def _method(self, n_rows: int, is_sparse: bool = False) -> Walker | BlockScorer:
        if (sys.maxsize if is_sparse else n_rows) <= self.times.most_walked_rows:
            return self.walker
        key = is_sparse, NARROW_WIDTH if n_rows <= FEW_ROWS else WIDTH
        if key not in self._blocks:
            program = self._sparse_program if is_sparse else self._program
            self._blocks.setdefault(key, BlockScorer(program, self._bias, key[1]))
        return self._blocks[key]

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
        if derives and self._derives_first(matrix):
            for rows, part in self._derived_parts(matrix):
                own = None if from_bias else scores[rows]
                scores[rows] = self.scores(part, False, n_trees, own, n_jobs)
        elif isinstance(method := self._method(n_rows, matrix.is_sparse), BlockScorer):
            per_call = int(LONGEST_CALL / times.block) + 1
            work = partial(method.score, matrix, derives, n_trees, from_bias, scores)
            nanoseconds = times.block * (n_rows // BLOCK_ROWS + 1)
            _SHARING.run(lambda n_threads: work(n_threads, per_call), nanoseconds, n_jobs)
        else:
            self._walk(matrix, derives, range(n_trees), from_bias, scores, n_jobs)
        return scores

    def leaves(self, matrix: Matrix, trees: range, n_jobs: int | None) -> np.ndarray:
        """(rows, trees), counted from each root."""
        leaves = np.empty((len(matrix), len(trees)), np.int32)
        if self._derives_first(matrix):
            for rows, part in self._derived_parts(matrix):
                self._walk(part, False, trees, False, leaves[rows], n_jobs)
        else:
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
        most_rows = min(LONGEST_CALL / row_time, DENSE_VALUES / (len(columns) + 1))

        def walk_part(rows: slice) -> None:
            part, places = _dense(matrix.take(rows), columns)
            extra = extra_layout(part)
            walker.walk(
                packed_request(part.block, extra, places, derives, trees, from_bias, out[rows])
            )

        def walk_all(n_threads: int) -> None:
            step = int(min(n_rows / n_threads, most_rows)) + 1
            parts = (slice(first, first + step) for first in range(0, n_rows, step))
            map_threads(walk_part, parts, n_threads)

        _SHARING.run(walk_all, n_rows * row_time, n_jobs)


class Sharing:
    """Chooses how many threads a job gets.

    On a busy machine a helper may lose its core for longer than a short job takes. After that has
    held up a call, short jobs do without helpers for a while.
    """

    def __init__(self) -> None:
        self._alone_until = 0

    def run(self, work: Callable[[int], None], nanoseconds: float, n_jobs: int | None) -> None:
        worth, start = int(nanoseconds / WORTH_A_THREAD), time.perf_counter_ns()
        is_short = nanoseconds < LONGEST_CALL
        is_alone = worth < 2 or (is_short and start < self._alone_until)
        n_threads = 1 if is_alone else min(worth, thread_count(n_jobs))
        if n_threads == 1 or not is_short:
            work(n_threads)
            return
        used = time.thread_time_ns()
        work(n_threads)
        end, used = time.perf_counter_ns(), time.thread_time_ns() - used
        # The estimate stands in where a thread's clock ticks too slowly, as on Windows.
        lost = end - start - max(n_threads * used, int(2 * nanoseconds))
        self._alone_until = end + ALONE_FOR * min(lost, LONGEST_CALL)


_SHARING = Sharing()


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
