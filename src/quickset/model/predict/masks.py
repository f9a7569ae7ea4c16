"""Masks: one bit for each row of a block, so that one instruction serves hundreds of rows.

In a mask of `width` bytes, row r is bit r // width of byte r % width. In that order, eight masks
become a byte for each row, and back, by shifts alone.
"""

import numpy as np

from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Bytes, Int64s, Struct
from quickset.runtime.jit.vectors import Vector, load, reinterpret, store

BLOCK_ROWS, FEW_ROWS = 512, 128
WIDTH, NARROW_WIDTH = BLOCK_ROWS // 8, FEW_ROWS // 8


class Block(Struct):
    """The rows that one thread is scoring."""

    first_row: int
    count: int
    layout: Int64s  # the address, stride and item size of each slot's values
    columns: Bytes
    row_bits: Bytes  # each row's bit within its byte of a mask
    masks: Bytes


@inline
def _exchange(low: Vector, high: Vector, shift: int, kept: int) -> tuple[Vector, Vector]:
    """Swap the bits of `low` outside the pattern `kept` with those of `high` inside it."""
    moved = (reinterpret(reinterpret(low, np.uint16) >> shift, np.uint8) ^ high) & kept
    return low ^ reinterpret(reinterpret(moved, np.uint16) << shift, np.uint8), high ^ moved


@inline
def store_transposed(target: Bytes, width: int, eight: tuple[Vector, ...]) -> None:
    """From the masks of bits 0 to 7 to a byte for each row, or the reverse."""
    a, b, c, d, e, f, g, h = eight
    (a, e), (b, f) = _exchange(a, e, 4, 0x0F), _exchange(b, f, 4, 0x0F)
    (c, g), (d, h) = _exchange(c, g, 4, 0x0F), _exchange(d, h, 4, 0x0F)
    _finish_four(a, b, c, d, target, width)
    _finish_four(e, f, g, h, target[4 * width :], width)


@inline
def _finish_four(a: Vector, b: Vector, c: Vector, d: Vector, target: Bytes, width: int) -> None:
    (a, c), (b, d) = _exchange(a, c, 2, 0x33), _exchange(b, d, 2, 0x33)
    (a, b), (c, d) = _exchange(a, b, 1, 0x55), _exchange(c, d, 1, 0x55)
    store(target, 0, a)
    store(target, width, b)
    store(target, 2 * width, c)
    store(target, 3 * width, d)


@inline
def folded(bits: Vector, spare: Bytes, width: int, empty: Vector) -> Vector:
    """A mask like `empty`, from WIDTH bytes in which every `width`-th holds some of its bits."""
    store(spare, 0, bits)
    for at in range(0, WIDTH, width):
        empty |= load(spare, at, empty)
    return empty
