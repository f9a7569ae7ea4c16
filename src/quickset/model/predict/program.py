"""A forest rewritten as operations on masks, which hold one bit for each row of a block.

Mask i is that of the rows that leave a tree's crown (see `layout`) by exit i or a later one. Mask 0
has every row, and those past the last exit have none. Any other belongs to the one split whose
right side begins with exit i. If that split has the exits from `low` up to `high`, its *gate* is

    mask[i] = mask[high] | (mask[low] & condition)

Take a root `a`, with exit 2 on its right and on its left a split `b` into exits 0 and 1:

    mask[2] = mask[3] | (mask[0] & a)
    mask[1] = mask[2] | (mask[0] & b)

A condition is the mask of the rows that would go right. The block's numbers are first turned into
byte columns, and each distinct *cut* of those is worked out once for all trees. A split on a
category has a *member* for each page of levels in which it lists any.

A wide model tests most of its features on few rows. Those are not turned into bytes: the input is
*probed* for just the rows that reach such a split. The gates then run in *stages*, one for each
level, so that those rows are known. Members and probes leave their answer in the split's own mask.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.data.binning.search import MOST_EDGES, Searches, plan_searches
from quickset.model.forest import Forest, starts_of
from quickset.model.predict.layout import (
    CONDITION,
    GATE_WORDS,
    MISSING_RIGHT,
    MOST_EXITS,
    OWN,
    Layout,
    LevelPages,
    changes,
    int32_rows,
    layout_of,
    places_in_runs,
    stable_order,
)
from quickset.model.predict.masks import Block
from quickset.model.predict.slots import Slots
from quickset.model.predict.tails import Tails, tails_of
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.lookups import BYTE_PAGE, PLANE_LANES, REGISTER_BYTES
from quickset.runtime.jit.memory import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    UInt16s,
    aligned_zeros,
)

EXIT_GROUP = 8  # the masks that are read together, and so the empty ones after a tree's last
MOST_PAGES = 4 if BYTE_PAGE == 64 else 3  # of leaves; with more, a load for each row is quicker
OUTPUT_LANES = REGISTER_BYTES // 8
# Probing pays when most features, and at least so many, are tested on less than this share of rows.
FEWEST_PROBED, RARELY_TESTED = 256, 0.25

PREFETCHED_GATES = 12
GATE_BITS = MOST_EXITS.bit_length()


class Program(Struct):
    """The byte columns: one for each search, two for each level page, then any wrapped ones."""

    slots: Slots
    searches: Searches
    search_starts: Int64s  # each slot's searches
    page_slot: Int64s
    page_level: Int64s  # the first level of each page
    first_wrapped: int
    n_wrapped: int  # copies of the searches' columns, less 1, for the tails
    cut_starts: Int64s  # each search's cuts
    cuts: UInt16s  # the smallest byte that goes right
    first_cut_mask: int
    n_masks: int
    stage_starts: Int64s  # each tree's stages
    gate_starts: Int64s  # each stage's gates
    gates: Int64s  # the numbers of its masks; see `mask_of`
    member_starts: Int64s  # each tree's members
    members: Int32s  # (the split's mask, the page's first byte column * BLOCK_ROWS)
    member_bits: Bytes  # a page for each member
    probe_starts: Int64s  # each stage's probes
    probe_gate: Int64s
    probe_slot: Int32s
    probe_threshold: Float64s
    probe_missing_right: Bytes
    mark_probed: Callable[[Self, int, Block, int], None] | None
    has_tail: Bytes  # by tree; empty if none has
    tails: Tails
    leaf_starts: Int64s  # each tree's leaves, or all the nodes of its tail
    leaf_values: Float64s  # (leaves, leaf width)
    plane_starts: Int64s  # each tree's pages of leaf values, for lookup_planes
    planes: Bytes
    tree_output: Int32s
    leaf_width: int


@inline
def mask_of(gate: int, part: int) -> int:
    """The number of a gate's OWN, LOW, HIGH or CONDITION mask."""
    return gate >> GATE_BITS * part & (-1 if part == CONDITION else (1 << GATE_BITS) - 1)


def rarely_tested(forest: Forest, slots: Slots) -> np.ndarray:
    """Whether each slot is worth probing."""
    if slots.first_category < FEWEST_PROBED:
        return np.zeros(len(slots.feature), bool)
    n_slots = len(slots.feature)
    whole = np.repeat(forest.cover[forest.tree_starts[:-1]], np.diff(forest.tree_starts))
    share = np.divide(forest.cover, whole, out=np.ones(len(whole)), where=whole > 0)
    visits = np.bincount(slots.slot_of_feature[forest.feature] + 1, share, n_slots + 1)[1:]
    is_rare = (visits < RARELY_TESTED) & (np.arange(len(visits)) < slots.first_category)
    return is_rare & (is_rare.sum() >= max(FEWEST_PROBED, len(visits) / 2))


def program_of(forest: Forest, slots: Slots, is_probed: np.ndarray) -> Program:
    """Every tree must have at most MOST_LEAVES leaves."""
    program = Program(slots=slots, leaf_width=forest.leaf_width)
    program.tree_output = np.ascontiguousarray(forest.tree_output)
    slot = slots.slot_of_feature.take(forest.feature)
    # Listed levels go right, and they go the other way from missing values.
    layout = layout_of(forest, (slot >= slots.first_category) & ~forest.missing_left)
    splits, crown = layout.splits, layout.splits[layout.in_crown]
    binned = np.flatnonzero((slot[splits] < slots.first_category) & ~is_probed[slot[splits]])
    search, cut = np.zeros((2, len(splits)), np.int32)
    search[binned], cut[binned] = _add_searches(program, forest, splits[binned], slot)
    program.first_cut_mask = int(np.diff(layout.gate_starts).max(initial=0)) + 1 + EXIT_GROUP
    _add_cuts(program, layout.gates, search[layout.in_crown], cut[layout.in_crown])
    pages = LevelPages(forest, slot, len(program.searches.column))
    program.page_slot, program.page_level = pages.keys >> 32, pages.keys & (2**32 - 1)
    program.first_wrapped = pages.end_column
    owners, columns, program.member_bits = pages.members(crown)
    program.member_starts = np.searchsorted(owners, layout.gate_starts)
    program.members = int32_rows(layout.gates[owners, OWN], columns)
    # A split that lists nothing reads the last mask, which stays empty.
    lists_none = (slot[crown] >= slots.first_category) & (np.diff(forest.set_starts)[crown] == 0)
    layout.gates[lists_none, CONDITION] = program.n_masks - 1
    gates = layout.gates @ (1 << GATE_BITS * np.arange(GATE_WORDS))
    program.gates = np.append(gates, np.zeros(PREFETCHED_GATES, np.int64))
    _add_stages(program, forest, layout, slot[crown], is_probed)
    leaves, starts = layout.exits, starts_of(np.diff(layout.gate_starts) + 1)
    if not layout.in_crown.all():
        program.tails, leaves = tails_of(forest, layout, search, cut, pages, is_probed)
        program.has_tail = (np.diff(program.tails.starts) > np.diff(starts)).view(np.uint8)
        starts, program.n_wrapped = program.tails.starts, pages.first_column
    _add_leaves(program, forest, leaves, starts)
    return program


def _add_stages(
    program: Program, forest: Forest, layout: Layout, slot: np.ndarray, is_probed: np.ndarray
) -> None:
    program.probe_gate = asked = np.flatnonzero(is_probed[slot])
    program.gate_starts, depth = layout.gate_starts, layout.depth[layout.in_crown]
    if len(asked):
        program.gate_starts = np.flatnonzero(np.append(changes(depth) | (depth == 0), True))
    program.stage_starts = np.searchsorted(program.gate_starts, layout.gate_starts)
    program.probe_starts = np.searchsorted(asked, program.gate_starts)
    splits = layout.splits[layout.in_crown][asked]
    program.probe_slot, program.probe_threshold = slot[asked], forest.threshold[splits]
    program.probe_missing_right = (~forest.missing_left[splits]).view(np.uint8)


def _add_searches(
    program: Program, forest: Forest, splits: np.ndarray, slot: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each split's search and cut."""
    order = np.argsort(forest.threshold[splits])
    order = order[stable_order(slot[splits[order]])]
    slot, missing_right = slot[splits[order]], ~forest.missing_left[splits]
    threshold = forest.threshold[splits[order]]
    is_new = changes(slot) | changes(threshold)
    edge_slot, edge_of_split = slot[is_new], np.cumsum(is_new) - 1
    # A feature with more thresholds than a byte can tell apart takes several searches.
    places = places_in_runs(edge_slot) % MOST_EDGES
    firsts = np.flatnonzero(places == 0)
    counts = np.diff(firsts, append=len(places))
    program.searches = plan_searches(edge_slot[firsts], threshold[is_new], counts)
    program.search_starts = np.searchsorted(
        edge_slot[firsts], np.arange(len(program.slots.feature) + 1)
    )
    edge = np.empty(len(splits), np.int64)
    edge[order] = edge_of_split
    return np.cumsum(places == 0)[edge] - 1, places[edge] + 2 + MISSING_RIGHT * missing_right


def _add_cuts(program: Program, gates: np.ndarray, search: np.ndarray, cut: np.ndarray) -> None:
    """The arrays are by gate, and `cut` is 0 where the gate has none."""
    asked = np.flatnonzero(cut)
    keys = (search[asked].astype(np.int64) << 16) + cut[asked]
    order = stable_order(keys)
    is_new = changes(keys[order])
    used = keys[order[is_new]]
    program.cuts = used.astype(np.uint16)
    program.cut_starts = np.searchsorted(used >> 16, np.arange(len(program.searches.column) + 1))
    gates[asked[order], CONDITION] = program.first_cut_mask - 1 + np.cumsum(is_new)
    program.n_masks = program.first_cut_mask + len(used) + 1


def _add_leaves(program: Program, forest: Forest, leaves: np.ndarray, firsts: np.ndarray) -> None:
    counts, values = np.diff(firsts), forest.value.take(leaves, axis=0)
    program.leaf_starts = firsts
    program.leaf_values = np.append(values, np.zeros(OUTPUT_LANES))
    has_planes = (counts <= MOST_PAGES * BYTE_PAGE) & (PLANE_LANES > 0 and forest.leaf_width == 1)
    program.plane_starts = starts = starts_of(has_planes * -(-counts // BYTE_PAGE))
    shifts = BYTE_PAGE * starts[:-1] - program.leaf_starts[:-1]
    places = np.arange(len(leaves)) + np.repeat(shifts, counts)
    paged, kept = np.zeros(BYTE_PAGE * starts[-1]), np.repeat(has_planes, counts)
    paged[places[kept]] = values[kept, 0]
    program.planes = aligned_zeros(paged.nbytes, np.uint8)
    by_number = paged.view(np.uint8).reshape(-1, BYTE_PAGE, 8)
    program.planes.reshape(-1, 8, BYTE_PAGE)[:] = by_number.swapaxes(1, 2)
