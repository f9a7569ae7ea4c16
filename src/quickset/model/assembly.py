"""Joining trees made elsewhere, by hand or by another library, into a forest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quickset.data.frames.values import level_text
from quickset.data.schema import Schema
from quickset.model.forest import (
    FOREST_DTYPES,
    LEAF,
    NODE_FIELDS,
    Forest,
    splits_by_depth,
    starts_of,
)
from quickset.runtime.errors import ModelError, listing


@dataclass
class Tree:
    """One tree's part of a `Forest`, in any dtypes; one number stands for all the nodes.

    A category split sends its `left_levels` left and all other codes right, that of unseen
    levels included, whichever way missing values go.
    """

    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray  # (nodes) or (nodes, leaf width)
    cover: Any = 0.0
    rows: Any = 0
    gain: Any = 0.0
    left_levels: dict[int, np.ndarray] = field(default_factory=dict)
    output: int = 0


def forest_of(trees: Sequence[Tree], iteration_starts: Any, schema: Schema) -> Forest:
    """The result still has to be validated."""
    sizes = [len(tree.feature) for tree in trees]
    tree_starts = starts_of(sizes)
    width = trees[0].value[0].size if trees and sizes[0] else 1
    nodes = {name: np.zeros(tree_starts[-1], FOREST_DTYPES[name]) for name in NODE_FIELDS}
    nodes["value"] = np.zeros((tree_starts[-1], width))
    set_sizes, sets = np.zeros(tree_starts[-1], np.int64), [np.zeros(0, np.int32)]
    for tree, start, size in zip(trees, tree_starts, sizes, strict=False):
        for name, array in nodes.items():
            part = getattr(tree, name)
            array[start : start + size] = part.reshape(size, width) if name == "value" else part
        for node, levels in sorted(tree.left_levels.items()):
            column = schema.columns[int(tree.feature[node])]
            goes_left = np.zeros(len(column.levels) + column.codes_unseen, bool)
            goes_left[levels] = True
            sets.append(np.flatnonzero(goes_left != bool(tree.missing_left[node])).astype(np.int32))
            set_sizes[start + node] = len(sets[-1])
            nodes["threshold"][start + node] = 0
    is_leaf = nodes["feature"] == LEAF
    nodes["value"][~is_leaf] = 0
    for name in ("threshold", "missing_left", "gain"):
        nodes[name][is_leaf] = 0
    return Forest(
        iteration_starts=np.array(iteration_starts, np.int64),
        tree_starts=tree_starts,
        tree_output=np.array([tree.output for tree in trees], np.int32),
        set_starts=starts_of(set_sizes),
        set_levels=np.concatenate(sets),
        **nodes,
    )


def summed_upwards(forest: Forest, amounts: np.ndarray) -> np.ndarray:
    """For each node of a valid forest, the sum of the amounts at the leaves below it."""
    sums = amounts.copy()
    for splits, left, right in reversed(list(splits_by_depth(forest))):
        sums[splits] = sums[left] + sums[right]
    return sums


def level_texts(column: str, levels: Iterable[Any]) -> tuple[str, ...]:
    """The texts of a column's levels, which must tell them apart."""
    if isinstance(levels, str) or not np.iterable(levels):
        raise ModelError(f"The levels of column {column!r} must be a list, not {levels!r}.")
    try:
        texts: list[Any] = [level_text(level) for level in levels]
    except TypeError as error:
        raise ModelError(f"Column {column!r} has a level that cannot be used: {error}.") from None
    if None in texts:
        raise ModelError(f"Column {column!r} has a blank level, which would count as missing.")
    if repeated := [text for text, count in Counter(texts).items() if count > 1]:
        raise ModelError(f"Column {column!r} has several levels that read as {listing(repeated)}.")
    return tuple(texts)
