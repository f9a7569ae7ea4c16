"""A forest as the tables that the Java and C scorers walk.

Every kind of split becomes the same branch-free step, so that many trees advance together:

    node = next[node] + bits[test[node] + slots[slot[node]]]

A row first fills the slots with small integers. An ordered feature has two, both holding the
number of its thresholds that lie below the value; they differ only for a missing value, which
is lowest in the first and highest in the second. Its splits all look at one run of zeros
followed by ones, each from its own distance. A category has one slot, holding 0 for missing or
its code + 1, and each of its splits has its own bits. A leaf reads slot 0, which is always 0,
and steps to itself.

Bits for a few levels out of very many would waste space. Such a split has a negative test,
and ~test is where `lists` holds a count followed by that many ascending slot values.
"""

import numpy as np

from quickset.model.forest import LEAF, starts_of
from quickset.model.model import Model

ORDERED, CATEGORY = range(2)
# A set is kept as bits if that takes this few, in all or for each level in it.
FEW_BITS, FEW_BITS_PER_LEVEL = 512, 64
MAX_BITS = 2**30


def walk_tables(model: Model) -> dict[str, np.ndarray]:
    """
    features    (used features, 4): feature, kind, start, count of thresholds. Feature i fills slots
                2i + 1 and 2i + 2.
    thresholds  Each ORDERED feature's from its start, padded with infinity to 2**k - 1.
    searching   The binary searches advance together: the first searching[k] features take a step
                of 2**k, for each k from the last down to 0.
    nodes       (nodes, 4): slot, test, next, leaf. Tree t's root is node t.
    leaf_values (leaves, width), and leaf_numbers (leaves): each leaf's place in its own tree.
    """
    forest = model.forest
    splits, leaves = np.flatnonzero(forest.feature != LEAF), np.flatnonzero(forest.feature == LEAF)
    feature, missing_left = forest.feature[splits].astype(np.int64), forest.missing_left[splits]
    is_set, n_features = model.is_category[feature], len(model.is_category)

    cuts, thresholds, counts = _cuts(
        feature[~is_set], forest.threshold[splits[~is_set]], n_features
    )
    position, feature_tables = _features(model, np.unique(feature), thresholds, counts)
    run = int(counts.max(initial=1)) or 1
    tests = np.empty(len(splits), np.int64)
    tests[~is_set] = run - 1 - cuts
    tests[is_set], bits, lists = _sets(model, splits[is_set], run)

    roots = np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
    first_child = forest.n_trees + 2 * np.arange(len(splits))
    swapped = is_set & ~missing_left  # a set's levels go to the second child
    place = np.empty(len(roots), np.int64)
    place[forest.tree_starts[:-1]] = np.arange(forest.n_trees)
    place[roots[splits] + forest.left[splits]] = first_child + swapped
    place[roots[splits] + forest.right[splits]] = first_child + ~swapped

    nodes = np.zeros((len(roots), 4), np.int32)
    slots = 2 * position[feature] + 1 + (~is_set & ~missing_left)
    nodes[place[splits], :3] = np.column_stack([slots, tests, first_child])
    nodes[place[leaves], 2:] = np.column_stack([place[leaves], np.arange(len(leaves))])
    return {
        **feature_tables,
        "nodes": nodes,
        "bits": bits,
        "lists": lists,
        "leaf_values": forest.value[leaves],
        "leaf_numbers": leaves - roots[leaves],
        "tree_outputs": forest.tree_output,
        "iteration_starts": forest.iteration_starts,
    }


def _cuts(
    feature: np.ndarray, threshold: np.ndarray, n_features: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each split's place among its feature's distinct thresholds; those; and their counts."""
    values, value = np.unique(threshold + 0.0, return_inverse=True)  # + 0.0 turns -0.0 into 0.0
    base = max(len(values), 1)
    pairs, pair = np.unique(feature * base + value, return_inverse=True)
    counts = np.bincount(pairs // base, minlength=n_features)
    return pair - starts_of(counts)[feature], values[pairs % base], counts


def _sets(model: Model, nodes: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The category splits' tests, then `bits` (beginning with the shared run) and `lists`."""
    forest = model.forest
    slot_values = np.array([len(column.levels) + 2 for column in model.schema.columns])
    widths, sizes = slot_values[forest.feature[nodes]], np.diff(forest.set_starts)[nodes]
    as_bits = widths <= np.maximum(FEW_BITS, FEW_BITS_PER_LEVEL * sizes)
    as_bits &= np.cumsum(widths * as_bits) <= MAX_BITS
    bit_starts = 2 * run + starts_of(widths * as_bits)
    members, member_as_bit = forest.set_levels + 1, np.repeat(as_bits, sizes)

    ones = np.repeat(bit_starts[:-1][as_bits], sizes[as_bits]) + members[member_as_bit]
    ones = np.concatenate([np.arange(run, 2 * run), ones])
    bits = np.zeros(bit_starts[-1] // 32 + 1, np.uint32)
    np.bitwise_or.at(bits, ones >> 5, np.uint32(1) << (ones & 31).astype(np.uint32))

    listed = sizes[~as_bits]
    lists = np.insert(members[~member_as_bit], starts_of(listed)[:-1], listed)
    list_starts = starts_of((sizes + 1) * ~as_bits)
    return np.where(as_bits, bit_starts[:-1], ~list_starts[:-1]), bits.view(np.int32), lists


def _features(
    model: Model, used: np.ndarray, thresholds: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each used feature's position in `features`, and the tables that fill the slots."""
    starts = starts_of(counts)
    kinds = np.where(model.is_category, CATEGORY, ORDERED)
    n_steps = np.frexp(counts * (kinds == ORDERED))[1]
    used = used[np.argsort(-n_steps[used], kind="stable")]
    position = np.zeros(len(counts), np.int64)
    position[used] = np.arange(len(used))

    table_starts = starts_of((1 << n_steps) - 1)
    padded = np.full(table_starts[-1], np.inf)
    padded[np.arange(len(thresholds)) + np.repeat((table_starts - starts)[:-1], counts)] = (
        thresholds
    )
    features = np.column_stack([np.arange(len(counts)), kinds, table_starts[:-1], counts])
    return position, {
        "features": features[used],
        "thresholds": padded,
        "searching": np.array([np.sum(n_steps > k) for k in range(n_steps.max())], np.int64),
    }
