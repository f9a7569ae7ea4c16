"""The kernels that run a Program's trees on one block of byte columns."""

import numpy as np

from quickset.model.program import (
    BLOCK,
    BYTE_IDS,
    FIRST_ID,
    FIRST_MEMBER,
    FIRST_PICK,
    FIRST_SPLIT,
    GROUP,
    IS_WIDE,
    OUTPUT_LANES,
    PLACE_IN_GROUP,
    STEP_WORDS,
    USES_PLANES,
    Int8s,
    Program,
)
from quickset.runtime.intrinsics import as_written, prefetch, stack_array
from quickset.runtime.kernels import inline, kernel
from quickset.runtime.lookups import BYTE_PAGE, REGISTER_BYTES, gather, lookup, lookup_planes
from quickset.runtime.memory import Float64s, Int32s, UInt16s
from quickset.runtime.vectors import Vector, convert, load, reinterpret, splat, store, where

LANES = 4 * REGISTER_BYTES
# The parts of a tree's `ids`: each row's two bytes, and the same as they were when the level began.
LOW, HIGH, OLD_LOW, OLD_HIGH, ID_BYTES = range(0, 5 * BLOCK, BLOCK)
GROUP_BYTES = GROUP * ID_BYTES


@inline
def _tested_bytes(program: Program, step: Int32s, columns: Int8s, place: Vector) -> Vector:
    """For each row, the byte that split `place` of this step tests."""
    tested, picks, members = splat(np.int8(0), LANES), program.picks, program.members
    pick, end = np.int64(step[FIRST_PICK]), step[STEP_WORDS + FIRST_PICK]
    while pick < end:
        as_written()
        before = reinterpret(splat(picks[2 * pick], REGISTER_BYTES), np.int8)
        tested = where(place > before, load(columns, picks[2 * pick + 1], LANES), tested)
        pick += 1
    member, end = np.int64(step[FIRST_MEMBER]), step[STEP_WORDS + FIRST_MEMBER]
    while member < end:
        as_written()
        column = members[2 * member + 1]
        bits = lookup(program.member_bits, member * BYTE_PAGE, load(columns, column, LANES))
        is_listed = (bits & load(columns, column + BLOCK, LANES)) != 0
        tested = where((place == members[2 * member]) & is_listed, 1, tested)
        member += 1
    return tested


@inline
def _places(step: Int32s, ids: Int8s) -> Vector:
    """Each row's id less the step's first. It is below the step's size just for the step's rows."""
    first_id = step[FIRST_ID]
    if first_id:
        place = load(ids, OLD_LOW, LANES) - first_id
    else:
        place = load(ids, LOW, LANES)
        if step[STEP_WORDS + FIRST_ID]:
            store(ids, OLD_LOW, place)
            store(ids, OLD_HIGH, load(ids, HIGH, LANES))
    if step[IS_WIDE]:
        high = load(ids, OLD_HIGH if first_id else HIGH, LANES)
        place = where(high == first_id >> 8, place, -1)
    return place


@inline
def _take_step(program: Program, step: Int32s, columns: Int8s, ids: Int8s) -> None:
    split, place = step[FIRST_SPLIT], _places(step, ids)
    shifted = _tested_bytes(program, step, columns, place) + lookup(program.shift, split, place)
    is_here = reinterpret(place, np.uint8) < step[STEP_WORDS + FIRST_SPLIT] - split
    goes_right = is_here & (shifted > lookup(program.cut, split, place))
    low = where(is_here, lookup(program.left, split, place), load(ids, LOW, LANES))
    store(ids, LOW, where(goes_right, lookup(program.right, split, place), low))
    if step[IS_WIDE]:
        high = where(is_here, lookup(program.left_high, split, place), load(ids, HIGH, LANES))
        store(ids, HIGH, where(goes_right, lookup(program.right_high, split, place), high))


@inline
def _descend(program: Program, group: int, columns: Int8s, count: int, group_ids: Int8s) -> None:
    for start in range(0, GROUP_BYTES, ID_BYTES):
        store(group_ids, start, splat(np.int8(0), OLD_LOW))  # both LOW and HIGH
    for index in range(program.step_starts[group], program.step_starts[group + 1]):
        step, row = program.steps[STEP_WORDS * index :], 0
        ids = group_ids[step[PLACE_IN_GROUP] * ID_BYTES :]
        while row < count:
            as_written()
            _take_step(program, step, columns[row:], ids[row:])
            row += LANES


@inline
def _join_ids(program: Program, tree: int, count: int, ids: Int8s, leaves: UInt16s) -> None:
    is_wide = program.leaf_starts[tree + 1] - program.leaf_starts[tree] > BYTE_IDS
    for row in range(0, count, 64):
        as_written()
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
def add_numbers(program: Program, n_trees: int, columns: Int8s, count: int, sums: Float64s) -> None:
    """For leaves of one value. `sums` is (outputs, BLOCK)."""
    group_ids, leaves = stack_array(GROUP_BYTES, np.int8), stack_array(BLOCK, np.uint16)
    for tree in range(n_trees):
        if not tree % GROUP:
            _descend(program, tree // GROUP, columns, count, group_ids)
        ids = group_ids[tree % GROUP * ID_BYTES :]
        output, page = sums[program.tree_output[tree] * BLOCK :], program.plane_starts[tree]
        n_pages, planes = program.plane_starts[tree + 1] - page, program.planes
        if USES_PLANES and n_pages:
            for row in range(0, count, 64):
                as_written()
                values = lookup_planes(planes, 8 * 64 * page, n_pages, load(ids, LOW + row, 64))
                store(output, row, load(output, row, 64) + values)
        else:
            _join_ids(program, tree, count, ids, leaves)
            table = program.leaf_values[program.leaf_starts[tree] :]
            n_leaves = program.leaf_starts[tree + 1] - program.leaf_starts[tree]
            for row in range(0, count, 16):
                as_written()
                if 2 * row < n_leaves:
                    _fetch_leaves(table, n_leaves + 2 * row)
                store(output, row, load(output, row, 16) + gather(table, leaves, row, 16))


@kernel
def add_vectors(program: Program, n_trees: int, columns: Int8s, count: int, sums: Float64s) -> None:
    """`sums` is (BLOCK, outputs rounded up); the lanes past a leaf's end land in the padding."""
    group_ids, leaves = stack_array(GROUP_BYTES, np.int8), stack_array(BLOCK, np.uint16)
    width = program.leaf_width
    padded = (width + OUTPUT_LANES - 1) & -OUTPUT_LANES
    for tree in range(n_trees):
        if not tree % GROUP:
            _descend(program, tree // GROUP, columns, count, group_ids)
        ids = group_ids[tree % GROUP * ID_BYTES :]
        _join_ids(program, tree, count, ids, leaves)
        table = program.leaf_values[program.leaf_starts[tree] * width :]
        for output in range(0, width, OUTPUT_LANES):
            for row in range(count):
                as_written()
                values = load(table, leaves[row] * width + output, OUTPUT_LANES)
                place = row * padded + output
                store(sums, place, load(sums, place, OUTPUT_LANES) + values)
