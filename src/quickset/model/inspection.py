"""Looking inside a model: its nodes one at a time, or all of them as columns."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.schema import Column
from quickset.model.derived import Arithmetic
from quickset.model.derived.sources import feature_names
from quickset.model.forest import LEAF, node_depths, trees_of_nodes
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError, listing

ORDERS = ("depth", "breadth")
_NAMES: WeakKeyDictionary[Model, list[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Node:
    """A split or a leaf. Node numbers count from the tree's root, as leaf indices do.

    An ordered split sends values up to `threshold` left. A category split sends `levels`, and
    unseen levels if `lists_unseen`, against the missing direction, and all else along it.
    """

    tree: int
    node: int
    depth: int
    parent: int | None
    cover: float
    rows: int
    value: float | tuple[float, ...] | None = None
    left: int | None = None
    right: int | None = None
    column: str | None = None
    feature_index: int | None = None
    condition: str | None = None  # in words, what sends a row left
    threshold: float | None = None
    levels: tuple[str, ...] | None = None
    lists_unseen: bool = False
    encoded: bool = False  # the threshold is on a feature derived from `column`, and maybe others
    missing_left: bool | None = None
    gain: float | None = None

    @property
    def is_leaf(self) -> bool:
        return self.left is None


def traverse(
    model: Model, tree: int, order: str = "depth", descend: Callable[[Node], Any] | None = None
) -> Iterator[Node]:
    """One tree's nodes, parents first and left before right.

    Nothing below a split is visited if `descend(split)` is false.
    """
    if order not in ORDERS:
        raise ParameterError(f"order must be one of {listing(ORDERS)}, not {order!r}.", "order")
    n_trees = model.forest.n_trees
    if not isinstance(tree, int | np.integer) or not 0 <= tree < n_trees:
        raise ParameterError(
            f"There is no tree {tree!r}: the model has {n_trees:,}, counted from 0.", "tree"
        )

    def nodes() -> Iterator[Node]:
        waiting: deque[tuple[int, int, int | None]] = deque([(0, 0, None)])
        while waiting:
            node = _node(
                model, int(tree), *(waiting.pop if order == "depth" else waiting.popleft)()
            )
            yield node
            if node.left is None or node.right is None or (descend and not descend(node)):
                continue
            children = (node.right, node.left) if order == "depth" else (node.left, node.right)
            waiting.extend((child, node.depth + 1, node.node) for child in children)

    return nodes()


def _node(model: Model, tree: int, number: int, depth: int, parent: int | None) -> Node:
    forest = model.forest
    at = int(forest.tree_starts[tree]) + number
    common = tree, number, depth, parent, float(forest.cover[at]), int(forest.rows[at])
    feature = forest.feature[at]
    if feature == LEAF:
        values = forest.value[at].tolist()
        return Node(*common, value=values[0] if len(values) == 1 else tuple(values))
    index = int(model.sources.columns_of(feature)[0])
    is_set = model.is_category[feature]
    levels, lists_unseen = _listed_levels(model, at) if is_set else (None, False)
    return Node(
        *common,
        left=int(forest.left[at]),
        right=int(forest.right[at]),
        column=model.schema.names[index],
        feature_index=index,
        condition=_condition(model, at),
        threshold=None if is_set else float(forest.threshold[at]),
        levels=levels,
        lists_unseen=lists_unseen,
        encoded=bool(feature != index),
        missing_left=bool(forest.missing_left[at]),
        gain=float(forest.gain[at]),
    )


def _listed_levels(model: Model, node: int) -> tuple[tuple[str, ...], bool]:
    names = model.schema.columns[model.forest.feature[node]].levels
    codes = model.forest.levels_of(node).tolist()
    return tuple(names[code] for code in codes if code < len(names)), len(names) in codes


def _names_of(model: Model) -> list[str]:
    return _NAMES.get(model) or _NAMES.setdefault(model, feature_names(model.derived, model.schema))


def _condition(model: Model, node: int) -> str:
    forest = model.forest
    feature, threshold = forest.feature[node], float(forest.threshold[node])
    if feature >= len(model.schema):
        derived = model.derived[feature - len(model.schema)]
        if isinstance(derived, Arithmetic) and derived.operator == "-":
            first, second = (
                model.schema.columns[i] for i in model.sources.first_column[[*derived.inputs]]
            )
            if max(derived.inputs) < len(model.schema):
                threshold += first.origin - second.origin
        return f"{_names_of(model)[feature]} <= {threshold:.6g}"
    column = model.schema.columns[feature]
    if model.is_category[feature]:
        levels, lists_unseen = _listed_levels(model, node)
        members = ", ".join(filter(None, [listing(levels), "unseen" * lists_unseen]))
        return f"{column.name} {'not in' if forest.missing_left[node] else 'in'} {{{members}}}"
    if threshold == np.inf and not forest.missing_left[node]:
        return f"{column.name} is not missing"
    if column.kind == "boolean" and 0 <= threshold < 1:
        return f"{column.name} is false"
    return f"{column.name} <= {_threshold_text(column, threshold)}"


def _threshold_text(column: Column, threshold: float) -> str:
    if column.kind == "datetime" and -6e10 < column.origin + threshold < 2.5e11:  # years 1 to 9999
        moment = datetime(1970, 1, 1) + timedelta(seconds=column.origin + threshold)
        return str(moment).removesuffix(" 00:00:00")
    if column.origin and np.isfinite(threshold):
        return str(column.origin + int(np.floor(threshold)))
    return f"{threshold:.6g}" if abs(threshold) < 1e5 else f"{threshold:.15g}"


def tree_columns(model: Model) -> dict[str, np.ndarray]:
    """Every node as a row, in columns ready for any data frame.

    What does not apply to a node is None, NaN or, for node numbers, -1.
    """
    forest = model.forest
    tree = trees_of_nodes(forest)
    number = np.arange(len(tree)) - forest.tree_starts[tree]
    is_split = forest.feature != LEAF
    splits = np.flatnonzero(is_split)
    parent = np.full(len(tree), -1)
    for child in (forest.left, forest.right):
        parent[splits - number[splits] + child[splits]] = number[splits]
    is_set = is_split & model.is_category[forest.feature]
    text = {name: np.full(len(tree), None) for name in ("column", "condition", "levels", "missing")}
    names = np.array(model.schema.names, object)
    text["column"][splits] = names[model.sources.first_column[forest.feature[splits]]]
    text["condition"][splits] = [_condition(model, node) for node in splits.tolist()]
    text["missing"][splits] = np.where(forest.missing_left[splits], "left", "right")
    for node in np.flatnonzero(is_set).tolist():
        text["levels"][node] = list(_listed_levels(model, node)[0])
    values = np.where(is_split, np.nan, forest.value.T)
    return {
        "tree": tree,
        "iteration": np.searchsorted(forest.iteration_starts, tree, "right") - 1,
        "output": forest.tree_output[tree],
        "node": number,
        "depth": node_depths(forest),
        "parent": parent,
        "left": forest.left.copy(),
        "right": forest.right.copy(),
        **text,
        "threshold": np.where(is_split & ~is_set, forest.threshold, np.nan),
        "gain": np.where(is_split, forest.gain, np.nan),
        "cover": forest.cover.copy(),
        "rows": forest.rows.copy(),
        **{"value" if len(values) == 1 else f"value_{i}": part for i, part in enumerate(values)},
    }
