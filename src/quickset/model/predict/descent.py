"""Finding the leaf of each row of a block, in one tree of a Program."""

from collections.abc import Callable
from functools import cache
from typing import Annotated

import numpy as np

from quickset.data.binning.search import read_value
from quickset.model.predict.program import (
    BLOCK_ROWS,
    FIRST_ID,
    FIRST_MEMBER,
    FIRST_PICK,
    FIRST_PROBED,
    FIRST_SPLIT,
    STEP_WORDS,
    Int8s,
    Program,
)
from quickset.runtime.jit.intrinsics import one_if, optimization_barrier, prefetch_far, stack_array
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import BYTE_PAGE, REGISTER_BYTES, count_ones, lookup
from quickset.runtime.jit.memory import Int32s, Int64s, Struct
from quickset.runtime.jit.vectors import Vector, lane_bits, load, reinterpret, splat, store, where

# Rows descend as two vectors, since one of twice the length would run out of mask registers.
# Without AVX-512 there are half as many registers, and longer vectors would spill.
DESCENT_LANES = 256 if REGISTER_BYTES == 64 else 64
FEW_LANES = 64  # for the last rows of a block
# The parts of `ids`: each row's two bytes, the same when the level began, and `_places`.
LOW, HIGH, OLD_LOW, OLD_HIGH, PLACES, ID_BYTES = range(0, 6 * BLOCK_ROWS, BLOCK_ROWS)


class BlockState(Struct):
    columns: Int8s
    count: int
    first_row: int
    layout: Int64s  # the address, stride and item size of each slot's values


class Descender(Struct):
    descend: Callable[[Program, int, BlockState, int, Int8s], None]


# For many rows and then for few, each for ids of one byte and then of two.
Descenders = Annotated[np.ndarray, Descender]


@inline
def _places(step: Int32s, is_wide: bool, ids: Int8s, low: Vector) -> Vector:
    """Each row's id less the step's first. It is below the step's size just for the step's rows."""
    first_id, place = step[FIRST_ID], low
    if first_id:
        place = load(ids, OLD_LOW, low) - first_id
    elif step[STEP_WORDS + FIRST_ID]:
        store(ids, OLD_LOW, low)
        store(ids, OLD_HIGH, load(ids, HIGH, low))
    if is_wide:
        high = load(ids, OLD_HIGH if first_id else HIGH, low)
        place = where(high == first_id >> 8, place, -1)
    return place


@inline
def _probe(program: Program, step: Int32s, block: BlockState, start: int, places: Int8s) -> None:
    """Answer the step's probed splits for their rows: 0 if missing, 1 for left and 2 for right."""
    split, first_probed = step[FIRST_SPLIT], step[FIRST_PROBED]
    size, count = step[STEP_WORDS + FIRST_SPLIT] - split, min(len(places), block.count - start)
    starts, strides = stack_array(BYTE_PAGE, np.int64), stack_array(BYTE_PAGE, np.int64)
    item_sizes = stack_array(BYTE_PAGE, np.int64)
    for place in range(first_probed, size):
        optimization_barrier()
        source = block.layout[3 * program.probe_slot[split + place] :]
        starts[place] = source[0] + (block.first_row + start) * source[1]
        strides[place], item_sizes[place] = source[1], source[2]
    # All the values are asked for before any is read, so that their waits overlap.
    rows, addresses, n_rows = (
        stack_array(BLOCK_ROWS, np.int64),
        stack_array(BLOCK_ROWS, np.int64),
        0,
    )
    for first in range(0, count, 64):
        some = load(places, first, 64)
        bits = lane_bits((some >= first_probed) & (some < size))
        if count - first < 64:
            bits &= (1 << (count - first)) - 1
        while bits:
            row = first + count_ones(~bits & (bits - 1))
            address = starts[places[row]] + row * strides[places[row]]
            prefetch_far(address)
            rows[n_rows], addresses[n_rows] = row, address
            bits, n_rows = bits & (bits - 1), n_rows + 1
    answers = block.columns[program.probe_column * BLOCK_ROWS + start :]
    thresholds = program.probe_threshold[split:]
    for index in range(n_rows):
        optimization_barrier()
        place = places[rows[index]]
        x = read_value(addresses[index], item_sizes[place])
        answers[rows[index]] = one_if(x == x) + one_if(x > thresholds[place])


@inline
def _picked(columns: Int8s, column: int, before: Vector, place: Vector, tested: Vector) -> Vector:
    optimization_barrier()
    return where(place > before, load(columns, column, place), tested)


@inline
def _listed(program: Program, member: int, columns: Int8s, place: Vector, tested: Vector) -> Vector:
    optimization_barrier()
    column = program.members[2 * member + 1]
    bits = lookup(program.member_bits, member * BYTE_PAGE, load(columns, column, place))
    is_listed = (bits & load(columns, column + BLOCK_ROWS, place)) != 0
    return where((place == program.members[2 * member]) & is_listed, 1, tested)


@inline
def _children(
    program: Program,
    step: Int32s,
    is_wide: bool,
    ids: Int8s,
    place: Vector,
    tested: Vector,
    low: Vector,
) -> Vector:
    """The rows' low bytes after the step."""
    optimization_barrier()
    split = step[FIRST_SPLIT]
    size = step[STEP_WORDS + FIRST_SPLIT] - split
    goes_right = tested + lookup(program.shift, split, place) > lookup(program.cut, split, place)
    child = where(
        goes_right, lookup(program.right, split, place), lookup(program.left, split, place)
    )
    if is_wide:
        left, right = (
            lookup(program.left_high, split, place),
            lookup(program.right_high, split, place),
        )
        high, before = where(goes_right, right, left), load(ids, HIGH, low)
        store(ids, HIGH, where(reinterpret(place, np.uint8) < size, high, before))
    return where(reinterpret(place, np.uint8) < size, child, low)


@cache
def descender(lanes: int, is_wide: bool, probes: bool) -> Kernel:
    @kernel
    def descend(program: Program, tree: int, block: BlockState, start: int, ids: Int8s) -> None:
        """Write the ids of `2 * lanes` rows from `start` on."""
        columns = block.columns[start:]
        first = second = zeros = splat(np.int8(0), lanes)
        more_columns, more_ids, picks = columns[lanes:], ids[lanes:], program.picks
        if is_wide:
            store(ids, HIGH, zeros)
            store(more_ids, HIGH, zeros)
        for index in range(program.step_starts[tree], program.step_starts[tree + 1]):
            step = program.steps[STEP_WORDS * index :]
            place = _places(step, is_wide, ids, first)
            more_place = _places(step, is_wide, more_ids, second)
            if probes and step[FIRST_SPLIT] + step[FIRST_PROBED] < step[STEP_WORDS + FIRST_SPLIT]:
                store(ids, PLACES, place)
                store(more_ids, PLACES, more_place)
                _probe(program, step, block, start, ids[PLACES : PLACES + 2 * lanes])
            column = picks[2 * step[FIRST_PICK] + 1]  # the first pick covers all the step's rows
            tested, more_tested = load(columns, column, lanes), load(more_columns, column, lanes)
            for pick in range(step[FIRST_PICK] + 1, step[STEP_WORDS + FIRST_PICK]):
                before, column = np.int8(picks[2 * pick]), picks[2 * pick + 1]
                tested = _picked(columns, column, before, place, tested)
                more_tested = _picked(more_columns, column, before, more_place, more_tested)
            for member in range(step[FIRST_MEMBER], step[STEP_WORDS + FIRST_MEMBER]):
                tested = _listed(program, member, columns, place, tested)
                more_tested = _listed(program, member, more_columns, more_place, more_tested)
            first = _children(program, step, is_wide, ids, place, tested, first)
            second = _children(program, step, is_wide, more_ids, more_place, more_tested, second)
        store(ids, LOW, first)
        store(more_ids, LOW, second)

    return descend
