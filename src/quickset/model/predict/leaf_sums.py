"""Adding each tree's leaves to the sums of a block of rows."""

import numpy as np

from quickset.model.predict.descent import Descent
from quickset.model.predict.layout import BYTE_IDS
from quickset.model.predict.masks import BLOCK_ROWS, Block
from quickset.model.predict.program import OUTPUT_LANES, Program
from quickset.runtime.jit.intrinsics import optimization_barrier, prefetch, stack_array
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.lookups import BYTE_PAGE, PLANE_LANES, gather, lookup_planes
from quickset.runtime.jit.memory import Bytes, Float64s, UInt16s
from quickset.runtime.jit.vectors import convert, load, splat, store

_EXIT_BYTES, _LEAF_ROOM = 2 * BLOCK_ROWS, BLOCK_ROWS + 16


@inline
def _find_leaves(program: Program, tree: int, block: Block, exits: Bytes, leaves: UInt16s) -> None:
    n_leaves = program.leaf_starts[tree + 1] - program.leaf_starts[tree]
    if len(program.has_tail) and program.has_tail[tree]:
        program.tails.follow(program.tails, tree, block, exits, leaves)
        return
    for row in range(0, block.count, 64):
        optimization_barrier()
        whole = convert(load(exits, row, 64), np.uint16)
        if n_leaves > BYTE_IDS:
            whole |= convert(load(exits, BLOCK_ROWS + row, 64), np.uint16) << 8
        store(leaves, row, whole)


@inline
def _fetch_leaves(values: Float64s, start: int) -> None:
    """Leaves are read in no order, so the processor would not fetch the next tree's by itself."""
    for line in range(4):
        prefetch(values, start + 8 * line)


@kernel
def add_numbers(
    program: Program, descent: Descent, n_trees: int, block: Block, sums: Float64s
) -> None:
    """For leaves of one value. `sums` is (outputs, BLOCK_ROWS)."""
    ids, leaves = stack_array(_EXIT_BYTES, np.uint8), stack_array(_LEAF_ROOM, np.uint16)
    count = block.count
    for tree in range(n_trees):
        descent.descend(program, tree, block, ids)
        output, page = sums[program.tree_output[tree] * BLOCK_ROWS :], program.plane_starts[tree]
        n_pages, planes = program.plane_starts[tree + 1] - page, program.planes
        if PLANE_LANES and n_pages:
            for row in range(0, count, PLANE_LANES):
                optimization_barrier()
                places = load(ids, row, PLANE_LANES)
                values = lookup_planes(planes, 8 * BYTE_PAGE * page, n_pages, places)
                store(output, row, load(output, row, PLANE_LANES) + values)
        elif program.leaf_starts[tree + 1] - program.leaf_starts[tree] <= BYTE_IDS:
            table = program.leaf_values[program.leaf_starts[tree] :]
            for row in range(0, count, 16):
                optimization_barrier()
                store(output, row, load(output, row, 16) + gather(table, ids, row, 16))
        else:
            _find_leaves(program, tree, block, ids, leaves)
            table = program.leaf_values[program.leaf_starts[tree] :]
            n_leaves = program.leaf_starts[tree + 1] - program.leaf_starts[tree]
            store(leaves, count, splat(np.uint16(0), 16))  # for the lanes past the last row
            for row in range(0, count, 16):
                optimization_barrier()
                if 2 * row < n_leaves:
                    _fetch_leaves(table, n_leaves + 2 * row)
                store(output, row, load(output, row, 16) + gather(table, leaves, row, 16))


@kernel
def add_vectors(
    program: Program, descent: Descent, n_trees: int, block: Block, sums: Float64s
) -> None:
    """`sums` is (BLOCK_ROWS, outputs rounded up); lanes past a leaf land in the padding."""
    ids, leaves = stack_array(_EXIT_BYTES, np.uint8), stack_array(_LEAF_ROOM, np.uint16)
    width, count = program.leaf_width, block.count
    padded = (width + OUTPUT_LANES - 1) & -OUTPUT_LANES
    for tree in range(n_trees):
        descent.descend(program, tree, block, ids)
        _find_leaves(program, tree, block, ids, leaves)
        table = program.leaf_values[program.leaf_starts[tree] * width :]
        for output in range(0, width, OUTPUT_LANES):
            for row in range(count):
                optimization_barrier()
                values = load(table, leaves[row] * width + output, OUTPUT_LANES)
                place = row * padded + output
                store(sums, place, load(sums, place, OUTPUT_LANES) + values)
