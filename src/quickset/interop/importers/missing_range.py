"""Splits that treat some numbers as missing, such as LightGBM's zero, as ordinary splits.

Where the range lies on the wrong side of the threshold, the line falls into four pieces that go
left, right, left and right. The split then becomes a new one over two copies of its subtree.
Each copy takes half the cover, which leaves SHAP values as they were.
"""

from dataclasses import replace

import numpy as np

from quickset.model.forest import LEAF, Forest, splits_by_depth, starts_of, trees_of_nodes
from quickset.model.model import Model
from quickset.runtime.errors import ModelError

MAX_ADDED_NODES = 10_000_000
LOWER, WHOLE, UPPER = range(3)  # which of a doubled split's three cuts a node makes


def with_missing_range(model: Model, affected: np.ndarray, low: float, high: float) -> Forest:
    """Send values from `low` to `high` the missing way at the affected nodes."""
    forest, below = model.forest, np.nextafter(low, -np.inf)
    threshold = forest.threshold
    affected = affected & (forest.feature != LEAF) & ~model.is_category[forest.feature]
    is_doubled = affected & np.where(forest.missing_left, threshold < below, threshold > high)
    moved = np.where(forest.missing_left, np.maximum(threshold, high), np.minimum(threshold, below))
    single = np.where(affected, moved, threshold)
    if not is_doubled.any():
        return replace(forest, threshold=single)
    _check_growth(forest, is_doubled, (low + high) / 2)
    source, part, scale, tree_starts = _unfolded(forest, is_doubled)
    cuts = np.sort(np.broadcast_arrays(threshold, below, high), axis=0)
    is_split, sizes = forest.feature[source] != LEAF, np.diff(tree_starts)
    earlier_splits = np.cumsum(is_split) - is_split
    left = 2 * (earlier_splits - np.repeat(earlier_splits[tree_starts[:-1]], sizes)) + 1
    set_sizes = np.diff(forest.set_starts)[source]
    set_starts = starts_of(set_sizes)
    shifts = np.repeat(forest.set_starts[source] - set_starts[:-1], set_sizes)
    return replace(
        forest,
        tree_starts=tree_starts,
        feature=forest.feature[source],
        threshold=np.where(is_doubled[source], cuts[part, source], single[source]),
        missing_left=forest.missing_left[source],
        left=np.where(is_split, left, LEAF).astype(np.int32),
        right=np.where(is_split, left + 1, LEAF).astype(np.int32),
        value=forest.value[source],
        cover=forest.cover[source] * scale,
        rows=np.rint(forest.rows[source] * scale).astype(np.int64),
        gain=np.where(is_doubled[source] & (part == WHOLE), 0, forest.gain[source] * scale),
        set_starts=set_starts,
        set_levels=forest.set_levels[np.arange(set_starts[-1]) + shifts],
    )


def _check_growth(forest: Forest, is_doubled: np.ndarray, value: float) -> None:
    sizes = 1.0 + np.diff(forest.set_starts) / 16  # sixteen levels take the memory of a node
    before = sizes.sum()
    for splits, left, right in reversed(list(splits_by_depth(forest))):
        below = np.minimum(sizes[splits] + sizes[left] + sizes[right], 1e18)
        sizes[splits] = np.where(is_doubled[splits], 2 * below + 1, below)
    if sizes[forest.tree_starts[:-1]].sum() - before > MAX_ADDED_NODES:
        raise ModelError(
            f"This model treats {value:g} as missing (zero_as_missing or missing=), and its trees "
            f"are so deep that an exact copy would need over {MAX_ADDED_NODES:,} more nodes. "
            "Train it with NaN for missing values."
        )


def _unfolded(forest: Forest, is_doubled: np.ndarray) -> tuple[np.ndarray, ...]:
    """The new nodes, breadth first: what each copies, its part and its scale; and tree starts."""
    tree = trees_of_nodes(forest)
    children = np.column_stack([forest.left, forest.right]) + forest.tree_starts[tree, None]
    source = forest.tree_starts[:-1]
    part, scale, levels = np.full(len(source), WHOLE), np.ones(len(source)), []
    while len(source):
        levels.append((source, part, scale))
        source, part, scale = (each[forest.feature[source] != LEAF] for each in levels[-1])
        halves = (is_doubled[source] & (part == WHOLE))[:, None]
        part = np.where(halves, [LOWER, UPPER], WHOLE).ravel()
        scale = (scale[:, None] * np.where(halves, [0.5, 0.5], 1)).ravel()
        source = np.where(halves, source[:, None], children[source]).ravel()
    source, part, scale = map(np.concatenate, zip(*levels, strict=True))
    order = np.argsort(tree[source], kind="stable")
    return source[order], part[order], scale[order], starts_of(np.bincount(tree[source]))
