"""Building a model by hand, node by node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from quickset.data.frames.values import level_text, sorted_levels
from quickset.data.schema import Column, Schema
from quickset.model.assembly import Tree, forest_of, level_texts, summed_upwards
from quickset.model.forest import LEAF
from quickset.model.model import Model
from quickset.model.validation import MAX_NODES, validate
from quickset.objectives.links import LinkName
from quickset.runtime.errors import ModelError, ParameterError, listing, suggestion
from quickset.runtime.limits import MAX_CLASSES, MAX_COLUMNS, MAX_ROUNDS

SIDES = ("left", "right")
REGRESSION_LINKS: tuple[LinkName, ...] = ("identity", "log", "logit")


@dataclass
class _Node:
    feature: int = LEAF
    threshold: float = 0.0
    levels: frozenset[str] | None = None
    missing_left: bool = False
    value: float = 0.0
    cover: float | None = None
    gain: float = 0.0
    first_child: int | None = None


@dataclass
class _Draft:
    n_nodes: int
    output: int
    iteration: int
    nodes: dict[int, _Node] = field(default_factory=dict)
    n_numbered: int = 1


def _is_index(value: Any, limit: int) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) < limit


def _count(value: Any, name: str, least: int, most: int) -> int:
    if not _is_index(value, most + 1) or value < least:
        raise ParameterError(
            f"{name} must be a whole number from {least} to {most:,}, not {value!r}.", name
        )
    return int(value)


def _fail(tree: Any, node: Any, fault: str) -> NoReturn:
    raise ModelError(f"Tree {tree}, node {node}: {fault}.")


class ModelBuilder:
    """Collects trees and gives an ordinary model. A refused call changes nothing.

    There is one tree for each iteration, or with three or more classes one for each class and
    iteration. Without `n_classes` the model is a regression. `categorical_features` lists
    columns by name or position, or maps them to their levels. `base_score` is added to the raw
    score: one number, or one for each class.
    """

    def __init__(
        self,
        n_features: int,
        n_iterations: int,
        n_classes: int | None = None,
        *,
        feature_names: Sequence[str] | None = None,
        categorical_features: Sequence[Any] | Mapping[Any, Sequence[Any]] = (),
        classes: Sequence[Any] | None = None,
        base_score: float | Sequence[float] = 0.0,
        link: LinkName | None = None,
    ) -> None:
        schema = Schema.of_numbers(_count(n_features, "n_features", 1, MAX_COLUMNS))
        self._n_iterations = _count(n_iterations, "n_iterations", 1, MAX_ROUNDS)
        if feature_names is not None:
            if isinstance(feature_names, str) or len(feature_names) != n_features:
                raise ParameterError(
                    f"feature_names must hold {n_features:,} names.", "feature_names"
                )
            schema = Schema(tuple(Column(str(name)) for name in feature_names))
        self._empty = _empty_model(schema, n_classes, classes, base_score, link)
        self._positions = {name: index for index, name in enumerate(schema.names)}
        self._levels: dict[int, dict[str, None] | None] = {}  # None: those that the splits name
        declared: Any = () if categorical_features is None else categorical_features
        for feature in [declared] if isinstance(declared, str | int) else declared:
            index = self._feature(feature)
            if index is None:
                raise ParameterError(
                    f"categorical_features: {self._no_feature(feature)}.", "categorical_features"
                )
            levels = declared[feature] if isinstance(declared, Mapping) else None
            name = schema.names[index]
            self._levels[index] = (
                None if levels is None else dict.fromkeys(level_texts(name, levels))
            )
        self._drafts: list[_Draft] = []
        self._created = [0] * self._empty.n_outputs

    def create_tree(self, n_nodes: int, class_label: Any = None) -> int:
        """Start the class's next tree, of this many splits and leaves, and return its number.

        Two classes share one score, the log-odds of the second, so their label has no effect.
        """
        tree = len(self._drafts)
        if not _is_index(n_nodes, MAX_NODES) or n_nodes == 0:
            raise ModelError(
                f"Tree {tree}: n_nodes must be a positive whole number, not {n_nodes!r}."
            )
        output = self._output(tree, class_label)
        if self._created[output] == self._n_iterations:
            raise ModelError(
                f"Tree {tree}: {self._owner(output)} already has a tree for each of its "
                f"{self._n_iterations:,} iteration(s)."
            )
        self._drafts.append(_Draft(int(n_nodes), output, self._created[output]))
        self._created[output] += 1
        return tree

    def add_split_node(
        self,
        tree: int,
        parent: int | None,
        position: int | None,
        feature_index: int | str,
        feature_value: Any,
        default_left: bool = False,
        cover: float | None = None,
        *,
        gain: float = 0.0,
    ) -> int:
        """Add a split as the root (no parent), or a left (0) or right (1) child; return its number.

        Rows go left if they are at most `feature_value`; for a category, if they equal it or are
        in it. Missing values go right unless `default_left`.
        """
        number = self._next_number(tree, parent, position)
        feature = self._feature(feature_index)
        if feature is None:
            _fail(tree, number, self._no_feature(feature_index))
        if not isinstance(default_left, int | np.integer | np.bool_) or default_left not in (0, 1):
            _fail(tree, number, f"default_left must be true or false, not {default_left!r}")
        node = _Node(feature, missing_left=bool(default_left))
        node.gain = _number(tree, number, "gain", gain)
        if np.isinf(node.gain):
            _fail(tree, number, f"gain must be finite, not {gain!r}")
        if feature in self._levels:
            node.levels = self._left_levels(tree, number, feature, feature_value)
        else:
            node.threshold = _number(tree, number, "feature_value", feature_value)
        return self._place(tree, parent, number, node, cover)

    def add_leaf_node(
        self,
        tree: int,
        parent: int | None,
        position: int | None,
        response: float,
        cover: float | None = None,
    ) -> int:
        """Add a leaf whose `response` is added to the raw score as it is; return its number."""
        number = self._next_number(tree, parent, position)
        node = _Node(value=_number(tree, number, "response", response))
        return self._place(tree, parent, number, node, cover)

    def get_model(self) -> Model:
        for tree, draft in enumerate(self._drafts):
            _check_complete(tree, draft)
        for output, count in enumerate(self._created):
            if count < self._n_iterations:
                raise ModelError(
                    f"Tree {len(self._drafts)} was never created: {self._owner(output)} has "
                    f"{count:,} of its {self._n_iterations:,} tree(s)."
                )
        schema = self._schema()
        codes = {
            index: {level: code for code, level in enumerate(schema.columns[index].levels)}
            for index in self._levels
        }
        trees = [_tree_of(draft, codes) for draft in self._drafts]
        # Checked in the order of creation, so that an error has the caller's number for a tree.
        self._model(schema, trees)
        order = np.lexsort(np.array([(d.output, d.iteration) for d in self._drafts]).T)
        return self._model(schema, [trees[index] for index in order])

    def _model(self, schema: Schema, trees: list[Tree]) -> Model:
        starts = np.arange(0, len(trees) + 1, self._empty.n_outputs)
        forest = forest_of(trees, starts, schema)
        unknown = np.isnan(forest.cover)
        given = np.where(unknown, 0, forest.cover)
        model = replace(self._empty, schema=schema, forest=replace(forest, cover=given))
        validate(model)
        cover = np.where(unknown, summed_upwards(forest, given), given)
        return replace(model, forest=replace(forest, cover=cover))

    def _schema(self) -> Schema:
        named: dict[int, set[str]] = {index: set() for index in self._levels}
        for draft in self._drafts:
            for node in draft.nodes.values():
                if node.levels:
                    named[node.feature] |= node.levels
        columns = list(self._empty.schema.columns)
        for index, declared in self._levels.items():
            levels = sorted_levels(named[index]) if declared is None else tuple(declared)
            columns[index] = Column(columns[index].name, "category", levels, codes_unseen=True)
        return replace(self._empty.schema, columns=tuple(columns))

    def _feature(self, feature: Any) -> int | None:
        if isinstance(feature, str):
            return self._positions.get(feature)
        is_position = _is_index(feature, len(self._positions)) and not isinstance(feature, bool)
        return int(feature) if is_position else None

    def _no_feature(self, feature: Any) -> str:
        hint = suggestion(feature, self._positions) if isinstance(feature, str) else ""
        hint = hint and f" ({hint.strip()})"
        return f"there is no feature {feature!r} among the {len(self._positions):,}{hint}"

    def _output(self, tree: int, label: Any) -> int:
        classes = self._empty.classes
        labels = [0] if classes is None else classes.tolist()
        if label is None and len(labels) <= 2:
            return 0
        if np.ndim(label) or label not in labels:
            known = "a regression has none" if classes is None else f"they are {listing(labels)}"
            raise ModelError(f"Tree {tree}: class_label {label!r} is not a class; {known}.")
        return labels.index(label) if len(labels) > 2 else 0

    def _owner(self, output: int) -> str:
        classes: Any = self._empty.classes
        return "the model" if self._empty.n_outputs == 1 else f"class {classes.tolist()[output]!r}"

    def _left_levels(self, tree: int, number: int, feature: int, value: Any) -> frozenset[str]:
        values = [value] if isinstance(value, str | bytes) or not np.iterable(value) else value
        try:
            texts: list[Any] = [level_text(each) for each in values]
        except TypeError as error:
            _fail(tree, number, f"feature_value must be a level or a set of them, but {error}")
        if not texts or None in texts:
            _fail(tree, number, "feature_value must name at least one level, and no missing value")
        declared, name = self._levels[feature], self._empty.schema.names[feature]
        if unknown := [text for text in texts if declared is not None and text not in declared]:
            _fail(tree, number, f"feature {name!r} has no level {listing(unknown)}")
        return frozenset(texts)

    def _next_number(self, tree: int, parent: int | None, position: Any) -> int:
        """A split's first child reserves two numbers, left then right."""
        if not _is_index(tree, len(self._drafts)):
            raise ModelError(f"Tree {tree!r} has not been created, so no node can be added to it.")
        draft = self._drafts[tree]
        if _is_root(parent):
            if draft.nodes:
                _fail(tree, 0, "the tree already has its root, and only the root has no parent")
            return 0
        if not _is_index(parent, MAX_NODES) or parent not in draft.nodes:
            _fail(tree, parent, "it has not been added, so it cannot be a parent")
        above = draft.nodes[parent]
        if above.feature == LEAF:
            _fail(tree, parent, "it is a leaf, so it cannot have children")
        if not _is_index(position, 2):
            _fail(
                tree, parent, f"a child's position must be 0 (left) or 1 (right), not {position!r}"
            )
        first = draft.n_numbered if above.first_child is None else above.first_child
        if first + 2 > draft.n_nodes:
            _fail(
                tree,
                parent,
                f"its two children do not fit in the {draft.n_nodes:,} node(s) declared",
            )
        if first + position in draft.nodes:
            _fail(tree, parent, f"it already has a {SIDES[position]} child")
        return first + int(position)

    def _place(self, tree: int, parent: Any, number: int, node: _Node, cover: Any) -> int:
        draft = self._drafts[tree]
        node.cover = None if cover is None else _number(tree, number, "cover", cover)
        if number >= draft.n_numbered:
            draft.nodes[parent].first_child = draft.n_numbered
            draft.n_numbered += 2
        draft.nodes[number] = node
        return number


def _is_root(parent: Any) -> bool:
    return parent is None or (isinstance(parent, int | np.integer) and bool(parent == -1))


def _number(tree: int, node: int, name: str, value: Any) -> float:
    try:
        number = float(value) if isinstance(value, Real) else np.nan
    except OverflowError:
        number = np.nan
    if np.isnan(number):
        _fail(tree, node, f"{name} must be a number, not {value!r}")
    return number


def _empty_model(schema: Schema, n_classes: Any, classes: Any, base_score: Any, link: Any) -> Model:
    if n_classes is None and classes is None:
        links, labels, n_outputs = REGRESSION_LINKS, None, 1
    else:
        count = _count(
            np.size(classes) if n_classes is None else n_classes, "n_classes", 2, MAX_CLASSES
        )
        labels = np.arange(count) if classes is None else np.array(classes)
        if labels.shape != (count,):
            raise ParameterError(f"classes must hold {count:,} labels.", "classes")
        links, n_outputs = (("logit",), 1) if count == 2 else (("softmax",), count)
    if link is not None and link not in links:
        raise ParameterError(f"link must be {listing(links)} here, not {link!r}.", "link")
    try:
        intercept = np.broadcast_to(np.asarray(base_score, np.float64), n_outputs).copy()
    except (TypeError, ValueError):
        raise ParameterError(
            f"base_score must be a number, or {n_outputs:,} in a list, not {base_score!r}.",
            "base_score",
        ) from None
    model = Model(schema, forest_of([], [0], schema), intercept, link or links[0], labels)
    validate(model)
    return model


def _check_complete(tree: int, draft: _Draft) -> None:
    if not draft.nodes:
        _fail(tree, 0, "the root was never added")
    has_covers = any(node.cover for node in draft.nodes.values())
    for number, node in sorted(draft.nodes.items()):
        if node.feature == LEAF:
            if has_covers and node.cover is None:
                _fail(tree, number, "it has no cover, and every leaf needs one if any node has")
            continue
        for position, side in enumerate(SIDES):
            if node.first_child is None or node.first_child + position not in draft.nodes:
                _fail(tree, number, f"it is a split, but its {side} child was never added")
    if len(draft.nodes) < draft.n_nodes:
        _fail(tree, len(draft.nodes), f"it was never added, though {draft.n_nodes:,} were declared")


def _tree_of(draft: _Draft, codes: dict[int, dict[str, int]]) -> Tree:
    nodes = [draft.nodes[number] for number in range(draft.n_nodes)]
    left = np.array([node.first_child or LEAF for node in nodes])
    plain = ("feature", "threshold", "missing_left", "value", "cover", "gain")
    return Tree(
        **{name: np.array([getattr(node, name) for node in nodes], float) for name in plain},
        left=left,
        right=np.where(left == LEAF, LEAF, left + 1),
        left_levels={
            number: np.array([codes[node.feature][level] for level in node.levels])
            for number, node in enumerate(nodes)
            if node.levels
        },
        output=draft.output,
    )
