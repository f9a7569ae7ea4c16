"""Finding the leaf of each row of a block, in one tree of a Program."""

from functools import cache

import numpy as np

from quickset.model.program import (
    BLOCK,
    FIRST_ID,
    FIRST_MEMBER,
    FIRST_PICK,
    FIRST_SPLIT,
    STEP_WORDS,
    Int8s,
    Program,
)
from quickset.runtime.intrinsics import as_written
from quickset.runtime.kernels import Kernel, inline, kernel
from quickset.runtime.lookups import BYTE_PAGE, REGISTER_BYTES, lookup
from quickset.runtime.memory import Int32s
from quickset.runtime.vectors import Vector, load, reinterpret, splat, store, where

# Rows descend as two vectors, since one of twice the length would run out of mask registers.
LANES = 4 * REGISTER_BYTES
FEW_LANES = 64  # for the last rows of a block
# The parts of `ids`: each row's two bytes, and the same as they were when the level began.
LOW, HIGH, OLD_LOW, OLD_HIGH, ID_BYTES = range(0, 5 * BLOCK, BLOCK)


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
def _picked(columns: Int8s, column: int, before: Vector, place: Vector, tested: Vector) -> Vector:
    as_written()
    return where(place > before, load(columns, column, place), tested)


@inline
def _listed(program: Program, member: int, columns: Int8s, place: Vector, tested: Vector) -> Vector:
    as_written()
    column = program.members[2 * member + 1]
    bits = lookup(program.member_bits, member * BYTE_PAGE, load(columns, column, place))
    is_listed = (bits & load(columns, column + BLOCK, place)) != 0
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
    as_written()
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
def descender(lanes: int, is_wide: bool) -> Kernel:
    @kernel
    def descend(program: Program, tree: int, columns: Int8s, ids: Int8s) -> None:
        """Write the ids of `2 * lanes` rows."""
        first = second = zeros = splat(np.int8(0), lanes)
        more_columns, more_ids, picks = columns[lanes:], ids[lanes:], program.picks
        if is_wide:
            store(ids, HIGH, zeros)
            store(more_ids, HIGH, zeros)
        for index in range(program.step_starts[tree], program.step_starts[tree + 1]):
            step = program.steps[STEP_WORDS * index :]
            place = _places(step, is_wide, ids, first)
            more_place = _places(step, is_wide, more_ids, second)
            tested = more_tested = zeros
            for pick in range(step[FIRST_PICK], step[STEP_WORDS + FIRST_PICK]):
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
