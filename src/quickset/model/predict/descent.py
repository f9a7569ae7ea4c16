"""Finding each row's exit from the crown of one tree of a Program."""

from collections.abc import Callable
from functools import cache

import numpy as np

from quickset.model.predict.conditions import cut_marker, mark_listed
from quickset.model.predict.layout import BYTE_IDS, CONDITION, HIGH, LOW, OWN
from quickset.model.predict.masks import BLOCK_ROWS, WIDTH, Block, store_transposed
from quickset.model.predict.program import EXIT_GROUP, PREFETCHED_GATES, Program, mask_of
from quickset.runtime.jit.intrinsics import optimization_barrier, prefetch
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import REGISTER_BYTES
from quickset.runtime.jit.memory import Bytes, Struct
from quickset.runtime.jit.vectors import Vector, load, splat, store


class Descent(Struct):
    """The kernels for one width of mask."""

    mark_cuts: Callable[[Program, Block], None]
    descend: Callable[[Program, int, Block, Bytes], None]


def descent_for(program: Program, width: int) -> Descent:
    return Descent(mark_cuts=cut_marker(width), descend=_descender(width, len(program.members) > 0))


@inline
def _parities(masks: Bytes, step: int, last: int, part: Vector) -> tuple[Vector, Vector, Vector]:
    """Of the masks at 1 to 7 steps: those at odd steps, at 2 and 6, and at 4. `last` is empty."""
    ones = load(masks, min(step, last), part) ^ load(masks, min(3 * step, last), part)
    ones ^= load(masks, min(5 * step, last), part) ^ load(masks, min(7 * step, last), part)
    twos = load(masks, min(2 * step, last), part) ^ load(masks, min(6 * step, last), part)
    return ones, twos, load(masks, min(4 * step, last), part)


@inline
def _write_exits(masks: Bytes, n_exits: int, width: int, empty: Vector, exits: Bytes) -> None:
    """Write the low byte of each row's exit, and any high byte BLOCK_ROWS later.

    Counting up to a row's exit flips bit b at each multiple of 2**b, and the row is in the mask
    of every number on the way. So the bit is the parity of the masks of those multiples.
    """
    a = b = c = d = e = f = g = h = empty
    end = n_exits * width
    for at in range(0, end, 8 * width):
        optimization_barrier()
        ones, twos, fours = _parities(masks[at:], width, 8 * width, empty)
        a, b, c = a ^ ones, b ^ twos, c ^ fours
    for at in range(0, end, 64 * width):
        optimization_barrier()
        ones, twos, fours = _parities(masks[at:], 8 * width, end - at, empty)
        d, e, f = d ^ ones, e ^ twos, f ^ fours
    if n_exits > 64:
        g, h, i = _parities(masks, 64 * width, end, empty)
        if n_exits > BYTE_IDS:
            upper = masks[min(512 * width, end) :]
            ones, twos, fours = _parities(upper, 64 * width, max(end - 512 * width, 0), empty)
            j = load(upper, 0, empty)
            i ^= fours ^ j
            store_transposed(
                exits[BLOCK_ROWS:], width, (i, j, empty, empty, empty, empty, empty, empty)
            )
            g, h = g ^ ones, h ^ twos ^ i
    g ^= h
    f ^= g
    e ^= f
    d ^= e
    c ^= d
    store_transposed(exits, width, (a ^ b ^ c, b ^ c, c, d, e, f, g, h))


@cache
def _descender(width: int, has_members: bool) -> Kernel:
    lanes = min(width, REGISTER_BYTES)

    @kernel
    def descend(program: Program, tree: int, block: Block, exits: Bytes) -> None:
        masks, gates, empty = block.masks, program.gates, splat(np.uint8(0), width)
        first_stage, end_stage = program.stage_starts[tree], program.stage_starts[tree + 1]
        n_exits = program.gate_starts[end_stage] - program.gate_starts[first_stage] + 1
        for beyond in range(EXIT_GROUP):
            store(masks, (n_exits + beyond) * width, empty)
        if has_members:
            mark_listed(program, tree, block, width, empty)
        for stage in range(first_stage, end_stage):
            if program.mark_probed:
                program.mark_probed(program, stage, block, width)
            for index in range(program.gate_starts[stage], program.gate_starts[stage + 1]):
                optimization_barrier()
                gate = gates[index]
                if width == WIDTH:  # narrow masks stay in a nearer cache
                    prefetch(masks, mask_of(gates[index + PREFETCHED_GATES], CONDITION) * width)
                reached = load(masks, mask_of(gate, LOW) * width, empty)
                reached &= load(masks, mask_of(gate, CONDITION) * width, empty)
                store(
                    masks,
                    mask_of(gate, OWN) * width,
                    reached | load(masks, mask_of(gate, HIGH) * width, empty),
                )
        for at in range(0, width, lanes):
            _write_exits(masks[at:], n_exits, width, splat(np.uint8(0), lanes), exits[at:])

    return descend
