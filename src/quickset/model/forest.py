"""Trees as parallel arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

LEAF = -1
NODE_FIELDS = (
    "feature", "threshold", "missing_left", "left", "right", "value", "cover", "rows", "gain",
)  # fmt: skip
FOREST_DTYPES = {
    "iteration_starts": np.int64, "tree_starts": np.int64, "tree_output": np.int32,
    "feature": np.int32, "threshold": np.float64, "missing_left": np.bool_, "left": np.int32,
    "right": np.int32, "value": np.float64, "cover": np.float64, "rows": np.int64,
    "gain": np.float64, "set_starts": np.int64, "set_levels": np.int32,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Forest:
    """All trees of a model, end to end. Each tree's root comes first, children after parents.

    A split on an ordered feature sends x <= threshold left and NaN the missing way. A split on
    a category lists the level codes that go *against* the missing way; every other value
    follows it. A tree adds its leaf's values to the outputs from `tree_output` on: one value,
    or one per output.
    """

    iteration_starts: np.ndarray  # int64 (iterations + 1): the first tree of each iteration
    tree_starts: np.ndarray  # int64 (trees + 1): the first node of each tree
    tree_output: np.ndarray  # int32 (trees)
    feature: np.ndarray  # int32 (nodes): a column, a derived feature after the columns, or LEAF
    threshold: np.ndarray  # float64 (nodes)
    missing_left: np.ndarray  # bool (nodes)
    left: np.ndarray  # int32 (nodes): counted from the tree's root; LEAF at a leaf
    right: np.ndarray  # int32 (nodes)
    value: np.ndarray  # float64 (nodes, leaf width): already shrunk; 0 at a split
    cover: np.ndarray  # float64 (nodes): weight of the training rows
    rows: np.ndarray  # int64 (nodes): number of training rows, 0 where unknown
    gain: np.ndarray  # float64 (nodes)
    set_starts: np.ndarray  # int64 (nodes + 1): each node's part of set_levels
    set_levels: np.ndarray  # int32: ascending within a node

    @property
    def n_iterations(self) -> int:
        return len(self.iteration_starts) - 1

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def leaf_width(self) -> int:
        return int(self.value.shape[1])

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def levels_of(self, node: int) -> np.ndarray:
        return self.set_levels[self.set_starts[node] : self.set_starts[node + 1]]

    def renumbered(self, numbers: np.ndarray) -> "Forest":
        """With a new number for each feature."""
        return replace(self, feature=np.append(numbers, LEAF).astype(np.int32)[self.feature])

    def head(self, n_iterations: int) -> "Forest":
        """The first iterations, sharing this forest's memory."""
        trees = self.iteration_starts[n_iterations]
        nodes = self.tree_starts[trees]
        return Forest(
            iteration_starts=self.iteration_starts[: n_iterations + 1],
            tree_starts=self.tree_starts[: trees + 1],
            tree_output=self.tree_output[:trees],
            set_starts=self.set_starts[: nodes + 1],
            set_levels=self.set_levels[: self.set_starts[nodes]],
            **{name: getattr(self, name)[:nodes] for name in NODE_FIELDS},
        )


def starts_of(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each of consecutive parts begins, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def join_forests(forests: Sequence[Forest]) -> Forest:
    """One forest after another. They must have the same leaf width."""

    def joined(name: str) -> np.ndarray:
        parts = [getattr(forest, name) for forest in forests]
        if name.endswith("_starts"):
            return starts_of(np.concatenate([np.diff(part) for part in parts]))
        return np.concatenate(parts)

    return Forest(**{field.name: joined(field.name) for field in fields(Forest)})


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges `start` to `start + size`, end to end."""
    ends = np.cumsum(sizes)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - (ends - sizes), sizes)


def averaged(members: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """One forest whose every iteration is the weighted sum of the members' iterations."""
    joined, n_rounds = join_forests(members), members[0].n_iterations
    iterations = np.arange(len(members) * n_rounds).reshape(len(members), n_rounds).T.ravel()
    n_trees = np.diff(joined.iteration_starts)[iterations]
    trees = ranges(joined.iteration_starts[iterations], n_trees)
    sizes = np.diff(joined.tree_starts)[trees]
    nodes = ranges(joined.tree_starts[trees], sizes)
    n_levels = np.diff(joined.set_starts)[nodes]
    moved = {name: getattr(joined, name)[nodes] for name in NODE_FIELDS}
    shares = np.repeat(weights, [len(member.feature) for member in members])[nodes]
    moved["value"] *= shares[:, None]
    moved["gain"] *= shares
    return Forest(
        iteration_starts=starts_of(n_trees)[:: len(members)].copy(),
        tree_starts=starts_of(sizes),
        tree_output=joined.tree_output[trees],
        set_starts=starts_of(n_levels),
        set_levels=joined.set_levels[ranges(joined.set_starts[nodes], n_levels)],
        **moved,
    )


def widened(forest: Forest, width: int) -> Forest:
    """The same trees with a value for every output, so that they can join others that have."""
    if forest.leaf_width == width:
        return forest
    value = np.zeros((len(forest.value), width))
    outputs = np.repeat(forest.tree_output, np.diff(forest.tree_starts))
    value[np.arange(len(value)), outputs] = forest.value[:, 0]
    return replace(forest, value=value, tree_output=np.zeros_like(forest.tree_output))


def empty_forest() -> Forest:
    arrays: dict[str, np.ndarray] = {
        name: np.zeros(int(name.endswith("_starts")), kind) for name, kind in FOREST_DTYPES.items()
    }
    return Forest(**arrays | {"value": np.zeros((0, 1))})


def trees_of_nodes(forest: Forest) -> np.ndarray:
    return np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_starts))


def splits_by_depth(forest: Forest) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """From the roots down, each depth's splits and their left and right children."""
    nodes = roots = forest.tree_starts[:-1]
    while (is_split := forest.feature[nodes] != LEAF).any():
        nodes, roots = nodes[is_split], roots[is_split]
        left, right = roots + forest.left[nodes], roots + forest.right[nodes]
        yield nodes, left, right
        nodes, roots = np.column_stack([left, right]).ravel(), np.repeat(roots, 2)


def node_depths(forest: Forest) -> np.ndarray:
    depths = np.zeros(len(forest.feature), np.int32)
    for depth, (_, left, right) in enumerate(splits_by_depth(forest), 1):
        depths[left] = depths[right] = depth
    return depths
