"""From rows to raw scores, and from raw scores to predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.model.links import label_codes, predictions
from quickset.model.model import Model
from quickset.model.offsets import row_offsets

__all__ = [
    "add_trees", "label_codes", "leaf_indices", "predictions", "raw_scores", "row_offsets",
    "staged_raw_scores",
]  # fmt: skip


def _features(model: Model, X: Any) -> Matrix:
    if not isinstance(X, Matrix):
        from quickset.data.encoding import encode

        X = encode(model.schema, X)
    return model.with_encodings(X)


def _start(model: Model, n_rows: int, offset: Any, exposure: Any) -> np.ndarray:
    offsets = row_offsets(model, n_rows, offset, exposure)
    scores = np.empty((n_rows, model.n_outputs))
    scores[:] = (
        model.bias
        if offsets is None
        else model.bias + (offsets if offsets.ndim == 2 else offsets[:, None])
    )
    return scores


def _leaves(model: Model, features: Matrix) -> Iterator[np.ndarray]:
    forest, X = model.forest, features.dense()
    keys = np.repeat(np.arange(len(forest.feature)), np.diff(forest.set_starts)) * 2.0**24
    keys = np.append(keys + forest.set_levels, np.inf)
    for root in forest.tree_starts[:-1]:
        node = np.full(len(X), root)
        while len(rows := np.flatnonzero(forest.feature[node] >= 0)):
            at = node[rows]
            x, missing = X[rows, forest.feature[at]], forest.missing_left[at]
            key = np.nan_to_num(at * 2.0**24 + x, nan=-1)
            listed = keys[np.searchsorted(keys, key)] == key
            left = np.where(
                model.is_category[forest.feature[at]], missing != listed, x <= forest.threshold[at]
            )
            node[rows] = root + np.where(
                np.where(np.isnan(x), missing, left), forest.left[at], forest.right[at]
            )
        yield node


def add_trees(
    model: Model, features: Matrix, scores: np.ndarray, n_jobs: int | None = None
) -> None:
    forest = model.forest
    for first, nodes in zip(forest.tree_output, _leaves(model, features), strict=True):
        scores[:, first : first + forest.leaf_width] += forest.value[nodes]


def raw_scores(
    model: Model,
    X: Any,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    features = _features(model, X)
    scores = _start(model, len(features), offset, exposure)
    add_trees(model.head(n_iterations), features, scores, n_jobs)
    return scores


def staged_raw_scores(
    model: Model,
    X: Any,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> Iterator[np.ndarray]:
    features, forest = _features(model, X), model.forest
    scores, leaves = _start(model, len(features), offset, exposure), _leaves(model, features)
    for i in range(model.iteration_count(n_iterations)):
        for first in forest.tree_output[
            forest.iteration_starts[i] : forest.iteration_starts[i + 1]
        ]:
            scores[:, first : first + forest.leaf_width] += forest.value[next(leaves)]
        yield scores.copy()


def leaf_indices(
    model: Model, X: Any, *, n_iterations: int | None = None, n_jobs: int | None = None
) -> np.ndarray:
    model, features = model.head(n_iterations), _features(model, X)
    leaves = np.empty((len(features), model.forest.n_trees), np.int32)
    for tree, nodes in enumerate(_leaves(model, features)):
        leaves[:, tree] = nodes - model.forest.tree_starts[tree]
    return leaves
