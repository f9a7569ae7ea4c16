"""Adding each tree's leaves to the sums of a block of rows."""

import numpy as np

from quickset.model.predict.descent import (
    DESCENT_LANES,
    FEW_LANES,
    HIGH,
    ID_BYTES,
    LOW,
    BlockState,
    Descenders,
)
from quickset.model.predict.program import (
    BLOCK_ROWS,
    BYTE_IDS,
    OUTPUT_LANES,
    USES_PLANES,
    Int8s,
    Program,
)
from quickset.runtime.jit.intrinsics import optimization_barrier, prefetch, stack_array
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.lookups import gather, lookup_planes
from quickset.runtime.jit.memory import Float64s, UInt16s
from quickset.runtime.jit.vectors import convert, load, reinterpret, store


@inline
def _descend(
    program: Program, descenders: Descenders, tree: int, block: BlockState, ids: Int8s
) -> None:
    is_wide = program.leaf_starts[tree + 1] - program.leaf_starts[tree] > BYTE_IDS
    row, count = 0, block.count
    while row < count:
        is_few = count - row <= 2 * FEW_LANES
        descenders[2 * is_few + is_wide].descend(program, tree, block, row, ids[row:])
        row += 2 * (FEW_LANES if is_few else DESCENT_LANES)


@inline
def _join_ids(program: Program, tree: int, count: int, ids: Int8s, leaves: UInt16s) -> None:
    is_wide = program.leaf_starts[tree + 1] - program.leaf_starts[tree] > BYTE_IDS
    for row in range(0, count, 64):
        optimization_barrier()
        whole = convert(reinterpret(load(ids, LOW + row, 64), np.uint8), np.uint16)
        if is_wide:
            whole |= convert(load(ids, HIGH + row, 64), np.uint16) << 8
        store(leaves, row, whole)


@inline
def _fetch_leaves(values: Float64s, start: int) -> None:
    """Leaves are read in no order, so the processor would not fetch the next tree's by itself."""
    for line in range(4):
        prefetch(values, start + 8 * line)


@kernel
def add_numbers(
    program: Program, descenders: Descenders, n_trees: int, block: BlockState, sums: Float64s
) -> None:
    """For leaves of one value. `sums` is (outputs, BLOCK_ROWS)."""
    ids, leaves = stack_array(ID_BYTES, np.int8), stack_array(BLOCK_ROWS, np.uint16)
    count = block.count
    for tree in range(n_trees):
        _descend(program, descenders, tree, block, ids)
        output, page = sums[program.tree_output[tree] * BLOCK_ROWS :], program.plane_starts[tree]
        n_pages, planes = program.plane_starts[tree + 1] - page, program.planes
        if USES_PLANES and n_pages:
            for row in range(0, count, 64):
                optimization_barrier()
                values = lookup_planes(planes, 8 * 64 * page, n_pages, load(ids, LOW + row, 64))
                store(output, row, load(output, row, 64) + values)
        else:
            _join_ids(program, tree, count, ids, leaves)
            table = program.leaf_values[program.leaf_starts[tree] :]
            n_leaves = program.leaf_starts[tree + 1] - program.leaf_starts[tree]
            for row in range(0, count, 16):
                optimization_barrier()
                if 2 * row < n_leaves:
                    _fetch_leaves(table, n_leaves + 2 * row)
                store(output, row, load(output, row, 16) + gather(table, leaves, row, 16))


@kernel
def add_vectors(
    program: Program, descenders: Descenders, n_trees: int, block: BlockState, sums: Float64s
) -> None:
    """`sums` is (BLOCK_ROWS, outputs rounded up); lanes past a leaf land in the padding."""
    ids, leaves = stack_array(ID_BYTES, np.int8), stack_array(BLOCK_ROWS, np.uint16)
    width, count = program.leaf_width, block.count
    padded = (width + OUTPUT_LANES - 1) & -OUTPUT_LANES
    for tree in range(n_trees):
        _descend(program, descenders, tree, block, ids)
        _join_ids(program, tree, count, ids, leaves)
        table = program.leaf_values[program.leaf_starts[tree] * width :]
        for output in range(0, width, OUTPUT_LANES):
            for row in range(count):
                optimization_barrier()
                values = load(table, leaves[row] * width + output, OUTPUT_LANES)
                place = row * padded + output
                store(sums, place, load(sums, place, OUTPUT_LANES) + values)
