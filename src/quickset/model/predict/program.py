"""A forest rewritten so that a block of rows, one byte each, descends a tree level by level.

The block's features are first turned into byte columns. In a tree, each row then holds an *id*:
the splits of one level are numbered from 0, and leaves are numbered downwards from the last as
they are reached, so that the two never meet. A *step* serves up to BYTE_PAGE splits of a level:

1. Each row takes the byte that its split tests. Splits are sorted by byte column, so this costs
   one *pick* for each distinct column: "rows from this id on read that column".
2. Table look-ups by id give the split's cut and its children's ids.

A split on a category starts from a column of zeros, and its *members* set the rows whose level
is listed to 1. Trees with more than 256 leaves keep a second byte of the id.

A wide model tests most of its features on few rows. Those are not turned into bytes: a step
*probes* the input for just the rows that reach such a split, and picks the answers.
"""

from typing import Annotated

import numpy as np

from quickset.data.binning.search import MOST_EDGES, Searches, plan_searches
from quickset.model.forest import LEAF, Forest, node_depths, starts_of, trees_of_nodes
from quickset.model.predict.slots import Slots
from quickset.runtime.jit.lookups import BYTE_PAGE, REGISTER_BYTES
from quickset.runtime.jit.memory import Bytes, Float64s, Int32s, Int64s, Struct, aligned_zeros

BLOCK_ROWS = 512
PAGE_LEVELS = 8 * BYTE_PAGE  # the levels whose bits make one page
BYTE_IDS, MOST_LEAVES = 256, 65_536
USES_PLANES = BYTE_PAGE == 64
OUTPUT_LANES = REGISTER_BYTES // 8
# Probing pays when most features, and at least so many, are tested on less than this share of rows.
FEWEST_PROBED, RARELY_TESTED = 256, 0.25

Int8s = Annotated[np.ndarray, np.int8]
# Columns of Program.steps, whose last row only marks the ends.
FIRST_SPLIT, FIRST_ID, FIRST_PICK, FIRST_MEMBER, FIRST_PROBED, STEP_WORDS = range(6)


class Program(Struct):
    """The byte columns: zeros, one for each search, the probes', then two for each level page."""

    slots: Slots
    searches: Searches
    search_starts: Int64s  # each slot's searches
    probe_column: int
    page_slot: Int64s
    page_level: Int64s  # the first level of each page
    n_byte_columns: int
    step_starts: Int64s  # each tree's steps
    steps: Int32s
    picks: Int32s  # (first id within the step - 1, byte column * BLOCK_ROWS)
    members: Int32s  # (id within the step, the page's first byte column * BLOCK_ROWS)
    member_bits: Int8s  # a page for each member
    # By split. Right is where byte + shift > cut, which wraps a missing value's 0 to either end.
    shift: Int8s
    cut: Int8s
    left: Int8s
    right: Int8s
    left_high: Int8s
    right_high: Int8s
    probe_slot: Int32s  # these two are empty if nothing is probed
    probe_threshold: Float64s
    leaf_starts: Int64s  # each tree's leaves
    leaf_values: Float64s  # (leaves, leaf width) by id
    plane_starts: Int64s  # each tree's pages of leaf values, for lookup_planes
    planes: Bytes
    tree_output: Int32s
    leaf_width: int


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
    tree, depth = trees_of_nodes(forest), node_depths(forest)
    splits, leaves = np.flatnonzero(forest.feature != LEAF), np.flatnonzero(forest.feature == LEAF)
    column, cut = _add_searches(program, forest, splits, is_probed)
    n_depths = int(depth.max(initial=0)) + 1
    level = tree[splits] * n_depths + depth[splits]
    order = _order(level * (program.probe_column + 1) + column)
    splits, column, cut, level = splits[order], column[order], cut[order], level[order]
    asked = splits if is_probed.any() else splits[:0]
    program.probe_slot = slots.slot_of_feature[forest.feature[asked]]
    program.probe_threshold = forest.threshold[asked]

    ids = np.empty(len(forest.feature), np.int32)
    ids[splits] = _places_in_runs(level)
    leaves = leaves[_order(tree[leaves] * n_depths - depth[leaves])]
    ids[leaves] = _places_in_runs(tree[leaves])
    _add_leaves(program, forest, leaves)
    roots = forest.tree_starts[tree[splits]]
    children = ids[roots + forest.left[splits]], ids[roots + forest.right[splits]]
    _add_tables(program, column == 0, cut, forest.missing_left[splits], *children)
    members = _add_members(program, forest, splits, ids[splits] % BYTE_PAGE)
    _add_steps(program, ids[splits], tree[splits], column, members)
    return program


def _add_steps(
    program: Program,
    split_ids: np.ndarray,
    tree: np.ndarray,
    column: np.ndarray,
    members: np.ndarray,
) -> None:
    """The arrays are by split, in the order of the steps; `members` gives each member's split."""
    places = split_ids % BYTE_PAGE
    picked = np.flatnonzero((places == 0) | _changes(column))
    program.picks = _rows(places[picked] - 1, column[picked] * BLOCK_ROWS)
    firsts = np.append(np.flatnonzero(places == 0), len(places))
    n_binned = np.diff(starts_of(column != program.probe_column)[firsts])
    program.steps = _rows(
        firsts,
        np.append(split_ids, 0)[firsts],
        np.searchsorted(picked, firsts),
        np.searchsorted(members, firsts),
        np.append(n_binned, 0),
    )
    program.step_starts = np.searchsorted(
        tree[firsts[:-1]], np.arange(len(program.tree_output) + 1)
    )


def _rows(*columns: np.ndarray) -> np.ndarray:
    return np.stack(columns, axis=1, dtype=np.int32)


def _order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of integers; sorting them with their places attached is much quicker."""
    bits = len(keys).bit_length()
    if int(np.abs(keys).max(initial=0)) >> (62 - bits):
        return np.argsort(keys, kind="stable")
    return np.sort((keys.astype(np.int64) << bits) + np.arange(len(keys))) & ((1 << bits) - 1)


def _changes(values: np.ndarray) -> np.ndarray:
    """Whether each item begins a run of equal ones."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _places_in_runs(values: np.ndarray) -> np.ndarray:
    places = np.arange(len(values), dtype=np.int32)
    return places - np.maximum.accumulate(places * _changes(values))


def _add_searches(
    program: Program, forest: Forest, splits: np.ndarray, is_probed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each split's byte column, and the largest byte that goes left."""
    slot = program.slots.slot_of_feature[forest.feature[splits]]
    probed = is_probed[slot]
    ordered = np.flatnonzero((slot < program.slots.first_category) & ~probed)
    ordered = ordered[np.argsort(forest.threshold[splits[ordered]])]
    ordered = ordered[_order(slot[ordered])]
    slot, threshold = slot[ordered], forest.threshold[splits[ordered]]
    is_new = _changes(slot) | _changes(threshold)
    edge_slot, edge_of_split = slot[is_new], np.cumsum(is_new) - 1
    # A feature with more thresholds than a byte can tell apart takes several searches.
    places = _places_in_runs(edge_slot) % MOST_EDGES
    firsts = np.flatnonzero(places == 0)
    counts = np.diff(firsts, append=len(places))
    program.searches = plan_searches(edge_slot[firsts], threshold[is_new], counts)
    program.search_starts = np.searchsorted(
        edge_slot[firsts], np.arange(len(program.slots.feature) + 1)
    )
    column, cut = np.zeros((2, len(splits)), np.int32)
    column[ordered] = np.cumsum(places == 0)[edge_of_split]
    cut[ordered] = places[edge_of_split] + 1
    program.probe_column = len(firsts) + 1
    column[probed], cut[probed] = program.probe_column, 1
    return column, cut


def _add_tables(
    program: Program,
    is_set: np.ndarray,
    cut: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    swap = (left ^ right) * (is_set & ~missing_left)  # so that listed levels go right
    left, right, wraps = left ^ swap, right ^ swap, ~(is_set | missing_left)
    tables = {
        "shift": 128 - wraps.astype(np.int32),  # 128 more, since only signed bytes compare quickly
        "cut": cut - 128 - wraps,
        "left": left,
        "right": right,
        "left_high": left >> 8,
        "right_high": right >> 8,
    }
    for name, table in tables.items():
        setattr(program, name, np.append(table.astype(np.int8), np.zeros(BYTE_PAGE, np.int8)))


def _add_members(
    program: Program, forest: Forest, splits: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """One member for each page in which a split lists a level. Returns their splits, in order."""
    sizes = np.diff(forest.set_starts)[splits]
    owner = np.repeat(np.arange(len(splits)), sizes)
    levels = forest.set_levels[forest.set_starts[splits[owner]] + _places_in_runs(owner)]
    is_new = _changes(owner) | _changes(levels // PAGE_LEVELS)
    owners = owner[is_new]
    program.member_bits = bits = aligned_zeros(len(owners) * BYTE_PAGE, np.int8)
    bit_places = (np.cumsum(is_new) - 1) * PAGE_LEVELS + levels % PAGE_LEVELS
    np.add.at(bits, bit_places >> 3, (1 << (bit_places & 7)).astype(np.int8))

    slot = program.slots.slot_of_feature[forest.feature[splits[owners]]].astype(np.int64)
    pages, page = np.unique((slot << 32) + (levels[is_new] & -PAGE_LEVELS), return_inverse=True)
    program.page_slot, program.page_level = pages >> 32, pages & (2**32 - 1)
    first_column = program.probe_column + 1
    program.n_byte_columns = first_column + 2 * len(pages)
    program.members = _rows(places[owners], (first_column + 2 * page) * BLOCK_ROWS)
    return owners


def _add_leaves(program: Program, forest: Forest, leaves: np.ndarray) -> None:
    counts, values = (np.diff(forest.tree_starts) + 1) // 2, forest.value.take(leaves, axis=0)
    program.leaf_starts = starts_of(counts)
    program.leaf_values = np.append(values, np.zeros(OUTPUT_LANES))
    has_planes = (counts <= BYTE_IDS) & (USES_PLANES and forest.leaf_width == 1)
    program.plane_starts = starts = starts_of(has_planes * -(-counts // 64))
    places = np.arange(len(leaves)) + np.repeat(64 * starts[:-1] - program.leaf_starts[:-1], counts)
    paged, kept = np.zeros(64 * starts[-1]), np.repeat(has_planes, counts)
    paged[places[kept]] = values[kept, 0]
    program.planes = aligned_zeros(paged.nbytes, np.uint8)
    program.planes.reshape(-1, 8, 64)[:] = paged.view(np.uint8).reshape(-1, 64, 8).swapaxes(1, 2)
