"""Working out, for each condition that splits test, the mask of the rows that go right."""

from functools import cache

import numpy as np

from quickset.data.binning.search import read_value
from quickset.model.predict.layout import HIGH, LOW, MISSING_RIGHT, OWN
from quickset.model.predict.masks import BLOCK_ROWS, WIDTH, Block, folded, store_transposed
from quickset.model.predict.program import Program, mask_of
from quickset.runtime.jit.intrinsics import (
    one_if,
    optimization_barrier,
    prefetch_far,
    stack_array,
    view,
)
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import BYTE_PAGE, REGISTER_BYTES, count_ones, lookup
from quickset.runtime.jit.memory import Bytes
from quickset.runtime.jit.vectors import Vector, load, splat, store, where

MOST_COMPARED = 8  # cuts of a column; for more, tables of its half bytes are quicker
_TABLE_BYTES, _BITS_BYTES = 17 * WIDTH, 8 * WIDTH


@inline
def _four(column: Bytes, width: int, part: Vector) -> tuple[Vector, ...]:
    first, second = load(column, 0, part), load(column, width, part)
    return first, second, load(column, 2 * width, part), load(column, 3 * width, part)


@inline
def _at_least(bits: Bytes, table: Bytes, width: int, empty: Vector) -> None:
    """From the masks of four bits, those of the rows whose half byte is at least 0, 1, ... 16."""
    store(table, 0, ~empty)
    store(table, 16 * width, empty)
    for bit in range(3, -1, -1):
        is_set, step = load(bits, bit * width, empty), width << bit
        for index in range(8 >> bit):
            at = (2 * index + 1) * step
            store(table, at, load(table, at + step, empty) | load(table, at - step, empty) & is_set)


@cache
def cut_marker(width: int) -> Kernel:
    lanes = min(width, REGISTER_BYTES)

    @kernel
    def mark_cuts(program: Program, block: Block) -> None:
        """Write the masks of all the cuts of the byte columns, and the mask of the block's rows."""
        low, high = stack_array(_TABLE_BYTES, np.uint8), stack_array(_TABLE_BYTES, np.uint8)
        bits, empty = stack_array(_BITS_BYTES, np.uint8), splat(np.uint8(0), width)
        cuts, row_bits, masks = program.cuts, block.row_bits, block.masks
        for bit in range(8):
            store(row_bits, bit * width, empty + (1 << bit))
        for at in range(width):
            optimization_barrier()
            masks[at] = (1 << ((block.count - at + width - 1) // width)) - 1
        store(masks, (program.n_masks - 1) * width, empty)
        masks = masks[program.first_cut_mask * width :]
        for search in range(len(program.cut_starts) - 1):
            column = block.columns[search * BLOCK_ROWS :]
            first, end = program.cut_starts[search], program.cut_starts[search + 1]
            if end - first <= MOST_COMPARED:
                for index in range(first, end):
                    # Taking 1 from both sides wraps a missing value's 0 round to the right.
                    shift, found = cuts[index] // MISSING_RIGHT, splat(np.uint8(0), WIDTH)
                    for row in range(0, 8 * width, WIDTH):
                        is_right = load(column, row, WIDTH) - shift >= cuts[index] - shift
                        found |= where(is_right, load(row_bits, row, WIDTH), 0)
                    store(masks, index * width, folded(found, bits, width, empty))
                continue
            for part in range(0, width, lanes):
                optimization_barrier()
                first_four = _four(column[part:], width, splat(np.uint8(0), lanes))
                last_four = _four(column[part + 4 * width :], width, splat(np.uint8(0), lanes))
                store_transposed(bits[part:], width, first_four + last_four)
            _at_least(bits, low, width, empty)
            _at_least(bits[4 * width :], high, width, empty)
            store(bits, 0, empty)
            store(bits, width, ~(load(low, width, empty) | load(high, width, empty)))
            for index in range(first, end):
                optimization_barrier()
                cut = np.int64(cuts[index])
                upper = (cut >> 4 & 15) * width
                reached = load(high, upper, empty) & load(low, (cut & 15) * width, empty)
                missing = load(bits, cut // MISSING_RIGHT * width, empty)
                store(masks, index * width, reached | load(high, upper + width, empty) | missing)

    return mark_cuts


@inline
def mark_listed(program: Program, tree: int, block: Block, width: int, empty: Vector) -> None:
    """For each of a tree's splits on a category, write the rows whose level it lists."""
    members, row_bits, spare = program.members, block.row_bits, stack_array(WIDTH, np.uint8)
    found, before = splat(np.uint8(0), WIDTH), 0
    for member in range(program.member_starts[tree], program.member_starts[tree + 1]):
        own, column = members[2 * member], block.columns[members[2 * member + 1] :]
        found &= one_if(own != before) - 1
        for row in range(0, 8 * width, WIDTH):
            bits = lookup(program.member_bits, member * BYTE_PAGE, load(column, row, WIDTH))
            is_listed = (bits & load(column, BLOCK_ROWS + row, WIDTH)) != 0
            found |= where(is_listed, load(row_bits, row, WIDTH), 0)
        store(block.masks, own * width, folded(found, spare, width, empty))
        before = own


@kernel
def mark_probed(program: Program, stage: int, block: Block, width: int) -> None:
    """Answer a stage's probed splits, for just the rows that reach them."""
    words, n_words, masks = view(block.masks, np.int64), width >> 3, block.masks
    # All the values are asked for before any is read, so that their waits overlap.
    addresses, asked = stack_array(BLOCK_ROWS, np.int64), stack_array(BLOCK_ROWS, np.int64)
    count = 0
    for probe in range(program.probe_starts[stage], program.probe_starts[stage + 1]):
        gate = program.gates[program.probe_gate[probe]]
        source = block.layout[3 * program.probe_slot[probe] :]
        start, stride = source[0] + block.first_row * source[1], source[1]
        for word in range(n_words):
            optimization_barrier()
            bits = (
                words[mask_of(gate, LOW) * n_words + word]
                & ~words[mask_of(gate, HIGH) * n_words + word]
            )
            words[mask_of(gate, OWN) * n_words + word] = 0
            while bits:
                place = 64 * word + count_ones(~bits & (bits - 1))
                address = start + ((place & 7) * width + (place >> 3)) * stride
                prefetch_far(address)
                addresses[count], asked[count] = address, probe << 16 | place
                bits, count = bits & (bits - 1), count + 1
    for index in range(count):
        optimization_barrier()
        probe, place = asked[index] >> 16, asked[index] & 0xFFFF
        x = read_value(addresses[index], block.layout[3 * program.probe_slot[probe] + 2])
        is_missing = one_if(x != x) & program.probe_missing_right[probe]
        is_right = one_if(x > program.probe_threshold[probe]) | is_missing
        own = mask_of(program.gates[program.probe_gate[probe]], OWN)
        masks[own * width + (place >> 3)] |= is_right << (place & 7)
