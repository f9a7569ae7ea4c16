"""Running a Program over many rows, a block at a time, on several threads."""

from typing import Any

import numpy as np

from quickset.data.bin_search import bin_of, bin_rows, read_value
from quickset.data.matrix import Matrix
from quickset.model.program import (
    BLOCK,
    BYTE_IDS,
    FIRST_ID,
    FIRST_MEMBER,
    FIRST_PICK,
    FIRST_SPLIT,
    OUTPUT_LANES,
    PAGE_LEVELS,
    STEP_WORDS,
    USES_PLANES,
    Int8s,
    Program,
)
from quickset.model.slots import encoded
from quickset.runtime.intrinsics import array_at, atomic_add, call, clear, copy_items
from quickset.runtime.kernels import inline, kernel
from quickset.runtime.lookups import gather, lookup, lookup_planes, stack_array, start_of
from quickset.runtime.memory import (
    CACHE_LINE,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    UInt16s,
)
from quickset.runtime.threads import map_threads
from quickset.runtime.vectors import Vector, convert, load, reinterpret, splat, store, where

CODE_LANES = 16
ID_BYTES = 3 * BLOCK


class Job(Struct):
    program: Program
    layout: Int64s  # by slot, as Matrix.layout gives it; item size 0 for a sparse column
    derives: int  # whether the layout gives an encoding's levels, not its values
    row_starts: Int64s  # the three arrays of a CSR matrix
    sparse_columns: Int32s
    sparse_values: Bytes
    sparse_item_size: int
    bias: Float64s  # if not empty, the scores start from it
    scores: Float64s
    n_rows: int
    n_trees: int
    blocks_taken: Int64s
    # Addresses of kernels; the last two are 0 where they have nothing to do.
    bin_rows: int
    add_trees: int
    bin_sparse: int
    bin_levels: int


def score_blocks(
    program: Program,
    matrix: Matrix,
    derives: bool,
    n_trees: int,
    scores: np.ndarray,
    bias: np.ndarray,
    n_threads: int,
    blocks_per_call: int,
) -> None:
    """Add the first trees to `scores`, or set them to `bias` plus the trees if that is not empty."""
    slots = program.slots
    has_levels = len(program.page_slot) or slots.first_encoding < slots.first_category
    job = Job(
        program=program,
        derives=derives,
        bias=bias,
        scores=scores,
        n_rows=len(matrix),
        n_trees=n_trees,
        blocks_taken=np.zeros(1, np.int64),
        bin_rows=bin_rows.address,
        add_trees=(_add_numbers if program.leaf_width == 1 else _add_vectors).address,
        bin_levels=_bin_levels.address if has_levels else 0,
    )
    columns = slots.column if derives else slots.feature
    if matrix.is_sparse:
        matrix = _attach_sparse(job, matrix, columns)  # kept, since the job points into it
    else:
        job.layout = matrix.layout()[columns]
    sums_words = BLOCK * (program.n_outputs + OUTPUT_LANES)
    encoding_words = BLOCK * (slots.first_category - slots.first_encoding)
    words = sums_words + encoding_words + program.n_byte_columns * BLOCK // 8 + job.layout.size
    run = _score.raw

    def work(_: int) -> None:
        scratch = np.empty(words + CACHE_LINE // 8)
        address = scratch.ctypes.data
        run(job.address, address + -address % CACHE_LINE, words, blocks_per_call)

    n_blocks = -(-len(matrix) // BLOCK)
    n_calls = max(min(n_threads, n_blocks), -(-n_blocks // blocks_per_call))
    map_threads(work, range(n_calls), n_threads)


def _attach_sparse(job: Job, matrix: Matrix, columns: np.ndarray) -> Matrix:
    """Number columns stay sparse. Returns the others, which are made dense."""
    block: Any = matrix.block
    is_dense = columns >= block.shape[1]
    is_dense[job.program.slots.first_encoding :] = True
    parts = tuple(matrix.column(column) for column in columns[is_dense])
    dense = Matrix(np.empty((len(matrix), 0)), parts)
    job.layout = np.zeros((len(columns), 3), np.int64)
    job.layout[is_dense] = dense.layout()
    job.row_starts = np.ascontiguousarray(block.indptr, np.int64)
    job.sparse_columns = np.ascontiguousarray(block.indices, np.int32)
    job.sparse_values = np.ascontiguousarray(block.data).view(np.uint8)
    job.sparse_item_size, job.bin_sparse = block.data.itemsize, _bin_sparse.address
    return dense


@kernel
def _score(job: Job, scratch: Float64s, n_blocks: int) -> None:
    """Take up to `n_blocks` blocks. Sums are (outputs, BLOCK), or (BLOCK, padded outputs)."""
    program, n_outputs = job.program, job.program.n_outputs
    row_step, output_step = 1, BLOCK
    if program.leaf_width > 1:
        row_step, output_step = (n_outputs + OUTPUT_LANES - 1) & -OUTPUT_LANES, 1
    sums_end = BLOCK * (n_outputs + OUTPUT_LANES)
    bytes_end = sums_end + program.n_byte_columns * (BLOCK // 8)
    sums, n_bytes = scratch[:sums_end], program.n_byte_columns * BLOCK
    columns = array_at(start_of(scratch[sums_end:bytes_end]), n_bytes, np.uint8)
    layout = array_at(
        start_of(scratch[len(scratch) - len(job.layout) :]), len(job.layout), np.int64
    )
    clear(sums)
    copy_items(layout, job.layout)
    for _ in range(n_blocks):
        first = (atomic_add(job.blocks_taken, 0, 1) - 1) * BLOCK
        count = min(BLOCK, job.n_rows - first)
        if count <= 0:
            return
        if job.bin_levels:
            call(job.bin_levels, job, first, count, columns, layout, scratch[bytes_end:])
        if job.bin_sparse:
            call(job.bin_sparse, job, first, count, columns)
        call(job.bin_rows, program.searches, layout, first, count, columns[BLOCK:], BLOCK)
        scores = job.scores[first * n_outputs :]
        starts, start_step = (job.bias, 0) if len(job.bias) else (scores, n_outputs)
        _copy_rows(sums, row_step, output_step, starts, start_step, 1, count, n_outputs)
        call(job.add_trees, program, job.n_trees, columns, count, sums)
        _copy_rows(scores, n_outputs, 1, sums, row_step, output_step, count, n_outputs)


@inline
def _copy_rows(
    target: Float64s,
    target_row: int,
    target_output: int,
    source: Float64s,
    source_row: int,
    source_output: int,
    n_rows: int,
    n_outputs: int,
) -> None:
    for output in range(n_outputs):
        for row in range(n_rows):
            value = source[row * source_row + output * source_output]
            target[row * target_row + output * target_output] = value


@kernel
def _bin_levels(
    job: Job, first: int, count: int, columns: Bytes, layout: Int64s, encodings: Float64s
) -> None:
    """Write each level page's two byte columns, and point `layout` at the block's encodings."""
    program, slots = job.program, job.program.slots
    codes = stack_array(BLOCK, np.float64)
    clear(codes)
    for page in range(len(program.page_slot)):
        if not page or program.page_slot[page] != program.page_slot[page - 1]:
            _read_column(job.layout, program.page_slot[page], first, count, codes)
        place = (1 + len(program.searches.column) + 2 * page) * BLOCK
        for row in range(0, count, CODE_LANES):
            code = load(codes, row, CODE_LANES) - program.page_level[page]
            is_inside = (code >= 0) & (code < PAGE_LEVELS)
            level = convert(where(is_inside, code, 0.0), np.int32)
            bit = where(is_inside, 1 << (level & 7), 0)
            store(columns, place + row, convert(level >> 3, np.uint8))
            store(columns, place + BLOCK + row, convert(bit, np.uint8))
    for slot in range(slots.first_encoding, slots.first_category * job.derives):
        values = encodings[(slot - slots.first_encoding) * BLOCK :]
        _read_column(job.layout, slot, first, count, codes)
        for row in range(count):
            values[row] = encoded(slots, slot, codes[row])
        layout[3 * slot] = start_of(values) - 8 * first
        layout[3 * slot + 1] = layout[3 * slot + 2] = 8


@inline
def _read_column(layout: Int64s, slot: int, first: int, count: int, values: Float64s) -> None:
    address, stride, item_size = layout[3 * slot], layout[3 * slot + 1], layout[3 * slot + 2]
    for row in range(count):
        values[row] = read_value(address + (first + row) * stride, item_size)


@kernel
def _bin_sparse(job: Job, first: int, count: int, columns: Bytes) -> None:
    program, searches = job.program, job.program.searches
    for k in range(len(searches.column)):
        store(columns, (1 + k) * BLOCK, splat(np.uint8(bin_of(searches, k, 0.0)), BLOCK))
    values, item_size = start_of(job.sparse_values), job.sparse_item_size
    for row in range(count):
        for entry in range(job.row_starts[first + row], job.row_starts[first + row + 1]):
            slot = program.slots.slot_of_feature[job.sparse_columns[entry]]
            if slot >= 0:
                value = read_value(values + entry * item_size, item_size)
                for k in range(program.search_starts[slot], program.search_starts[slot + 1]):
                    columns[(1 + k) * BLOCK + row] = bin_of(searches, k, value)


@inline
def _tested_bytes(program: Program, step: Int32s, columns: Int8s, place: Vector) -> Vector:
    """For each row, the byte that split `place` of this step tests."""
    tested, picks, members = splat(np.int8(0), BLOCK), program.picks, program.members
    for pick in range(step[FIRST_PICK], step[STEP_WORDS + FIRST_PICK]):
        tested = where(place > picks[2 * pick], load(columns, picks[2 * pick + 1], BLOCK), tested)
    for member in range(step[FIRST_MEMBER], step[STEP_WORDS + FIRST_MEMBER]):
        column, pages = members[2 * member + 1], program.member_bits
        bits = lookup(pages, member * (PAGE_LEVELS // 8), load(columns, column, BLOCK))
        is_listed = (bits & load(columns, column + BLOCK, BLOCK)) != 0
        tested = where((place == members[2 * member]) & is_listed, 1, tested)
    return tested


@inline
def _descend(program: Program, tree: int, columns: Int8s, ids: Int8s) -> Vector:
    """Returns the low bytes of the rows' leaf ids, and leaves the high ones in ids[2 * BLOCK:].

    The first two parts of `ids` keep both bytes as they were when the level began.
    """
    is_wide = program.leaf_starts[tree + 1] - program.leaf_starts[tree] > BYTE_IDS
    low = splat(np.int8(0), BLOCK)
    if is_wide:
        store(ids, 2 * BLOCK, low)
    for index in range(program.step_starts[tree], program.step_starts[tree + 1]):
        step = program.steps[STEP_WORDS * index :]
        split, first_id = step[FIRST_SPLIT], step[FIRST_ID]
        if first_id:
            place = load(ids, 0, BLOCK) - first_id
        else:
            place = low
            if step[STEP_WORDS + FIRST_ID]:
                store(ids, 0, low)
        if is_wide:
            if not first_id:
                store(ids, BLOCK, load(ids, 2 * BLOCK, BLOCK))
            place = where(load(ids, BLOCK, BLOCK) == first_id >> 8, place, -1)
        shifted = _tested_bytes(program, step, columns, place) + lookup(program.shift, split, place)
        goes_right = shifted > lookup(program.cut, split, place)
        is_here = reinterpret(place, np.uint8) < step[STEP_WORDS + FIRST_SPLIT] - split
        left, right = lookup(program.left, split, place), lookup(program.right, split, place)
        low = where(is_here, where(goes_right, right, left), low)
        if is_wide:
            left = lookup(program.left_high, split, place)
            high = where(goes_right, lookup(program.right_high, split, place), left)
            store(ids, 2 * BLOCK, where(is_here, high, load(ids, 2 * BLOCK, BLOCK)))
    return low


@inline
def _store_leaves(program: Program, tree: int, low: Vector, ids: Int8s, leaves: UInt16s) -> None:
    whole = convert(reinterpret(low, np.uint8), np.uint16)
    if program.leaf_starts[tree + 1] - program.leaf_starts[tree] > BYTE_IDS:
        whole |= convert(load(ids, 2 * BLOCK, BLOCK), np.uint16) << 8
    store(leaves, 0, whole)


@kernel
def _add_numbers(
    program: Program, n_trees: int, columns: Int8s, count: int, sums: Float64s
) -> None:
    ids, leaves = stack_array(ID_BYTES, np.int8), stack_array(BLOCK, np.uint16)
    for tree in range(n_trees):
        low, output = (
            _descend(program, tree, columns, ids),
            sums[program.tree_output[tree] * BLOCK :],
        )
        page = program.plane_starts[tree]
        n_pages = program.plane_starts[tree + 1] - page
        if USES_PLANES and n_pages:
            store(ids, 0, low)
            for row in range(0, count, 64):
                values = lookup_planes(program.planes, 8 * 64 * page, n_pages, load(ids, row, 64))
                store(output, row, load(output, row, 64) + values)
        else:
            _store_leaves(program, tree, low, ids, leaves)
            table = program.leaf_values[program.leaf_starts[tree] :]
            for row in range(0, count, 16):
                store(output, row, load(output, row, 16) + gather(table, leaves, row, 16))


@kernel
def _add_vectors(
    program: Program, n_trees: int, columns: Int8s, count: int, sums: Float64s
) -> None:
    """The lanes past a leaf's last value land in the padding of the row's sums."""
    ids, leaves = stack_array(ID_BYTES, np.int8), stack_array(BLOCK, np.uint16)
    width = program.leaf_width
    padded = (width + OUTPUT_LANES - 1) & -OUTPUT_LANES
    for tree in range(n_trees):
        _store_leaves(program, tree, _descend(program, tree, columns, ids), ids, leaves)
        table = program.leaf_values[program.leaf_starts[tree] * width :]
        for output in range(0, width, OUTPUT_LANES):
            for row in range(count):
                values = load(table, leaves[row] * width + output, OUTPUT_LANES)
                place = row * padded + output
                store(sums, place, load(sums, place, OUTPUT_LANES) + values)
