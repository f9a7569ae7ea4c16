"""Scoring many rows a block at a time: turn it into byte columns, then run the Program on it."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from quickset.data.binning.search import TILE, Searches, bin_of, bin_rows, read_value
from quickset.data.matrix import Matrix
from quickset.model.predict.conditions import mark_probed
from quickset.model.predict.descent import Descent, descent_for
from quickset.model.predict.layout import PAGE_LEVELS
from quickset.model.predict.leaf_sums import add_numbers, add_vectors
from quickset.model.predict.masks import BLOCK_ROWS, Block
from quickset.model.predict.program import OUTPUT_LANES, Program
from quickset.model.predict.request import (
    ScoreRequest,
    column_source,
    extra_layout,
    packed_request,
    read_slot,
)
from quickset.runtime.jit.intrinsics import (
    array_at,
    atomic_add,
    clear,
    optimization_barrier,
    stack_array,
    stack_struct,
    start_of,
    view,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import (
    CACHE_LINE,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    data_address,
)
from quickset.runtime.jit.vectors import convert, load, splat, store, where
from quickset.runtime.threads import map_threads

CODE_LANES = 16


class BlockPlan(Struct):
    program: Program
    block: Block  # empty; it gives the type of each thread's own
    bias: Float64s
    # Sums are at row * row_step + output * output_step, from the start of the scratch.
    row_step: int
    output_step: int
    # Where the other parts of the scratch begin, in words.
    bytes_at: int
    masks_at: int
    derived_at: int
    layout_at: int
    descent: Descent
    bin_rows: Callable[[Searches, Int64s, int, int, Bytes, int], None]
    add_trees: Callable[[Program, Descent, int, Block, Float64s], None]
    bin_levels: Callable[[Program, ScoreRequest, int, int, Bytes, Int64s, Float64s], None] | None


class SparseRows(Struct):
    row_starts: Int64s
    columns: Int32s
    values: Bytes
    item_size: int
    bin_sparse: Callable[[Program, Self, int, int, Bytes], None]


class BlockScorer:
    def __init__(self, program: Program, bias: np.ndarray, mask_width: int) -> None:
        """A call may have more rows than a mask has bits only if that is of the full WIDTH."""
        slots, has_vectors = program.slots, program.leaf_width > 1
        program.mark_probed = mark_probed if len(program.probe_gate) else None
        n_derived = slots.first_category - slots.first_derived
        width = -(-len(bias) // OUTPUT_LANES) * OUTPUT_LANES if has_vectors else len(bias)
        self.plan = plan = BlockPlan(
            program=program,
            block=Block(),
            bias=bias,
            row_step=width if has_vectors else 1,
            output_step=1 if has_vectors else BLOCK_ROWS,
            bytes_at=BLOCK_ROWS * width,
            descent=descent_for(program, mask_width),
            bin_rows=bin_rows,
            add_trees=(add_vectors if has_vectors else add_numbers),
            bin_levels=_bin_levels if n_derived or len(program.page_slot) else None,
        )
        n_columns = max(program.first_wrapped + program.n_wrapped, 2)  # a tail may read any two
        plan.masks_at = plan.bytes_at + n_columns * BLOCK_ROWS // 8
        plan.derived_at = plan.masks_at + program.n_masks * mask_width // 8
        plan.layout_at = plan.derived_at + n_derived * BLOCK_ROWS
        self.scratch_words = plan.layout_at + 3 * len(slots.feature) + CACHE_LINE // 8
        self._run = score_blocks.raw

    def score(
        self,
        matrix: Matrix,
        derives: bool,
        n_trees: int,
        from_bias: bool,
        scores: np.ndarray,
        n_threads: int,
        blocks_per_call: int,
    ) -> None:
        """Threads take blocks from one counter, and return to Python so that Ctrl-C is seen."""
        slots, words, sparse = self.plan.program.slots, self.scratch_words, None
        columns = slots.column if derives else slots.feature
        if matrix.is_sparse:
            sparse = _sparse_rows(matrix.block)
            matrix, columns = _with_dense_levels(matrix, columns, slots.first_derived)
        extra = extra_layout(matrix)
        request = packed_request(
            matrix.block, extra, columns, derives, range(n_trees), from_bias, scores
        )
        taken = np.zeros(1, np.int64)
        shared = request, self.plan.address, sparse.address if sparse else 0, data_address(taken)

        def work(_: int) -> None:
            scratch = np.empty(words)
            self._run(*shared, data_address(scratch), words, blocks_per_call)

        n_blocks = -(-len(scores) // BLOCK_ROWS)
        n_calls = max(min(n_threads, n_blocks), -(-n_blocks // blocks_per_call))
        if n_calls == 1:
            work(0)
        else:
            map_threads(work, range(n_calls), n_threads)


def _sparse_rows(block: Any) -> SparseRows:
    return SparseRows(
        row_starts=np.ascontiguousarray(block.indptr, np.int64),
        columns=np.ascontiguousarray(block.indices, np.int32),
        values=np.ascontiguousarray(block.data).view(np.uint8),
        item_size=block.data.itemsize,
        bin_sparse=_bin_sparse,
    )


def _with_dense_levels(
    matrix: Matrix, columns: np.ndarray, first: int
) -> tuple[Matrix, np.ndarray]:
    """Only numbers are read as sparse; the slots from `first` on get dense columns."""
    moved = np.append(columns[:first], matrix.n_columns + np.arange(len(columns) - first))
    return matrix.with_columns([matrix.column(column) for column in columns[first:]]), moved


@kernel
def score_blocks(
    request: ScoreRequest,
    plan: BlockPlan,
    sparse: SparseRows,
    taken: int,
    scratch: Float64s,
    n_blocks: int,
) -> None:
    """Score up to `n_blocks` blocks; `taken` is the address of the count of those begun."""
    program, n_outputs = plan.program, len(plan.bias)
    scratch = scratch[(-start_of(scratch) & (CACHE_LINE - 1)) >> 3 :]
    sums, derived = scratch[: plan.bytes_at], scratch[plan.derived_at : plan.layout_at]
    columns = view(scratch[plan.bytes_at : plan.masks_at], np.uint8)
    layout = view(scratch[plan.layout_at :], np.int64)
    block = stack_struct(plan.block)
    block.columns, block.layout = columns, layout
    block.masks = view(scratch[plan.masks_at : plan.derived_at], np.uint8)
    block.row_bits = stack_array(BLOCK_ROWS, np.uint8)
    clear(sums)
    for slot in range(len(request.columns)):
        optimization_barrier()
        source = column_source(request, request.columns[slot])
        layout[3 * slot], layout[3 * slot + 1], layout[3 * slot + 2] = source
    for _ in range(n_blocks):
        first = (atomic_add(array_at(taken, 1, np.int64), 0, 1) - 1) * BLOCK_ROWS
        count = min(BLOCK_ROWS, request.n_rows - first)
        if count <= 0:
            return
        if plan.bin_levels:
            plan.bin_levels(program, request, first, count, columns, layout, derived)
        if not request.item_size:
            sparse.bin_sparse(program, sparse, first, count, columns)
        plan.bin_rows(program.searches, layout, first, count, columns, BLOCK_ROWS)
        for at in range(0, program.n_wrapped * BLOCK_ROWS, TILE):
            optimization_barrier()
            wrapped = load(columns, at, TILE) - 1
            store(columns, program.first_wrapped * BLOCK_ROWS + at, wrapped)
        scores = request.scores[first * n_outputs :]
        start, step = (plan.bias, 0) if request.from_bias else (scores, n_outputs)
        for output in range(n_outputs):
            _copy(sums[output * plan.output_step :], plan.row_step, start[output:], step, count)
        block.first_row, block.count = first, count
        plan.descent.mark_cuts(program, block)
        plan.add_trees(program, plan.descent, request.end_tree, block, sums)
        for output in range(n_outputs):
            _copy(
                scores[output:], n_outputs, sums[output * plan.output_step :], plan.row_step, count
            )


@inline
def _copy(
    target: Float64s, target_step: int, source: Float64s, source_step: int, count: int
) -> None:
    for index in range(count):
        optimization_barrier()
        target[index * target_step] = source[index * source_step]


@kernel
def _bin_levels(
    program: Program,
    request: ScoreRequest,
    first: int,
    count: int,
    columns: Bytes,
    layout: Int64s,
    derived: Float64s,
) -> None:
    """Write each level page's two byte columns, and point `layout` at the derived features."""
    slots, codes = program.slots, stack_array(BLOCK_ROWS, np.float64)
    clear(codes)
    for page in range(len(program.page_slot)):
        if not page or program.page_slot[page] != program.page_slot[page - 1]:
            read_slot(request, program.page_slot[page], first, codes[:count])
        place = (len(program.searches.column) + 2 * page) * BLOCK_ROWS
        for row in range(0, count, CODE_LANES):
            optimization_barrier()
            code = load(codes, row, CODE_LANES) - program.page_level[page]
            is_inside = (code >= 0) & (code < PAGE_LEVELS)
            level = convert(where(is_inside, code, 0.0), np.int32)
            bit = where(is_inside, 1 << (level & 7), 0)
            store(columns, place + row, convert(level >> 3, np.uint8))
            store(columns, place + BLOCK_ROWS + row, convert(bit, np.uint8))
    if request.derives and slots.derive:
        slots.derive(slots.formulas, request, first, count, derived, BLOCK_ROWS)
    for slot in range(slots.first_derived, slots.first_category * request.derives):
        layout[3 * slot] = start_of(derived) + 8 * (
            (slot - slots.first_derived) * BLOCK_ROWS - first
        )
        layout[3 * slot + 1] = layout[3 * slot + 2] = 8


@kernel
def _bin_sparse(
    program: Program, sparse: SparseRows, first: int, count: int, columns: Bytes
) -> None:
    searches, item_size = program.searches, sparse.item_size
    for k in range(len(searches.column)):
        store(columns, k * BLOCK_ROWS, splat(np.uint8(bin_of(searches, k, 0.0)), BLOCK_ROWS))
    for row in range(count):
        for entry in range(sparse.row_starts[first + row], sparse.row_starts[first + row + 1]):
            slot = program.slots.slot_of_feature[sparse.columns[entry]]
            if slot >= 0:
                value = read_value(start_of(sparse.values) + entry * item_size, item_size)
                for k in range(program.search_starts[slot], program.search_starts[slot + 1]):
                    columns[k * BLOCK_ROWS + row] = bin_of(searches, k, value)
