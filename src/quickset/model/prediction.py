"""From rows to raw scores, and from raw scores to predictions.

A score is its start, bias + offset, with each tree added in order in float64. So it never depends
on the number of threads, on the other rows in the batch or on the method that found the leaves.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.model.model import Model
from quickset.model.offsets import row_offsets
from quickset.model.outputs import label_codes, predictions
from quickset.model.predict.scorer import scorer_of
from quickset.runtime.errors import DataError

__all__ = [
    "add_trees", "label_codes", "leaf_indices", "predictions", "raw_scores", "row_offsets",
    "staged_raw_scores", "tree_count", "tree_sums",
]  # fmt: skip

STAGED_LEAVES = 2**24  # leaf indices held at a time


def raw_scores(
    model: Model,
    X: Any,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """(rows, outputs), for raw rows or a Matrix of encoded columns."""
    n_trees, columns = tree_count(model, n_iterations), _encoded(model, X)
    offsets = row_offsets(model, columns.block.shape[0], offset, exposure)
    start = None if offsets is None else _start(model, offsets)
    return scorer_of(model).scores(columns, True, n_trees, start, n_jobs)


def staged_raw_scores(
    model: Model,
    X: Any,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> Iterator[np.ndarray]:
    """The raw scores after one iteration, after two, and so on, each a new array."""
    count, columns = model.iteration_count(n_iterations), _encoded(model, X)
    offsets = row_offsets(model, len(columns), offset, exposure)
    scores = _start(model, np.zeros(len(columns)) if offsets is None else offsets)
    forest = model.forest
    n_trees, batch = forest.iteration_starts[count], STAGED_LEAVES // (len(columns) + 1) + 1

    def leaves_by_tree() -> Iterator[np.ndarray]:
        for first in range(0, n_trees, batch):
            trees = range(first, min(first + batch, n_trees))
            yield from scorer_of(model).leaves(columns, trees, n_jobs).T

    def stages() -> Iterator[np.ndarray]:
        leaves = leaves_by_tree()
        for iteration in range(count):
            for tree in range(*forest.iteration_starts[iteration : iteration + 2]):
                first, values = forest.tree_output[tree], forest.value[forest.tree_starts[tree] :]
                scores[:, first : first + forest.leaf_width] += values.take(next(leaves), axis=0)
            yield scores.copy()

    return stages()


def leaf_indices(
    model: Model, X: Any, *, n_iterations: int | None = None, n_jobs: int | None = None
) -> np.ndarray:
    """int32 (rows, trees): the node at which each row ends, counted from the tree's root."""
    trees = range(tree_count(model, n_iterations))
    return scorer_of(model).leaves(_encoded(model, X), trees, n_jobs)


def add_trees(
    model: Model, features: Matrix, scores: np.ndarray, n_jobs: int | None = None
) -> None:
    """Add every tree to `scores` (rows, outputs) in place. `features` include the derived ones."""
    _check_width(features, len(model.is_category))
    shape = len(features), model.n_outputs
    if scores.shape != shape or scores.dtype != np.float64:
        raise ValueError(f"The scores must be float64 of shape {shape}, not {scores.shape}.")
    sums = np.require(scores, requirements=["C", "W"])
    scorer_of(model).scores(features, False, model.forest.n_trees, sums, n_jobs)
    if sums is not scores:
        scores[:] = sums


def tree_sums(model: Model, columns: Matrix, n_jobs: int | None = None) -> np.ndarray:
    """(outputs, rows): raw scores without the bias or any offset."""
    sums = np.zeros((len(columns), model.n_outputs))
    add_trees(model, model.with_derived(columns), sums, n_jobs)
    return sums.T


def tree_count(model: Model, n_iterations: int | None) -> int:
    if n_iterations is None:
        return model.forest.n_trees
    return int(model.forest.iteration_starts[model.iteration_count(n_iterations)])


def _encoded(model: Model, X: Any) -> Matrix:
    columns = encode(model.schema, X)
    if columns is X:
        _check_width(columns, len(model.schema))
    return columns


def _check_width(matrix: Matrix, expected: int) -> None:
    if matrix.n_columns != expected:
        raise DataError(f"The model needs {expected:,} columns, not {matrix.n_columns:,}.")


def _start(model: Model, offsets: np.ndarray) -> np.ndarray:
    return model.bias + (offsets if offsets.ndim == 2 else offsets[:, None])
