"""Exact path-dependent SHAP values by input column, on the raw-score scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.explain.columns import encoded, gather, narrowed, once_per_model, require_count
from quickset.explain.quadrature import TERMS, Rules, Scratch, credit_block
from quickset.explain.walk import BLOCK, LANES, Step, Trees, in_blocks, trees_of
from quickset.model.forest import LEAF, starts_of
from quickset.model.inspection import node_depths, splits_by_depth
from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions, raw_scores, row_offsets, tree_count
from quickset.runtime.errors import DataError
from quickset.runtime.memory import aligned_zeros
from quickset.runtime.threads import map_threads, thread_count

MAX_VALUES = 2**31  # in one result: 16 GiB
TASK_VALUES = 2**20
TASK_VISITS = 2**19  # nodes times blocks: some hundredths of a second, so that Ctrl-C is heard


@dataclass(frozen=True)
class Reasons:
    """Each row's most influential columns, the largest in magnitude first."""

    columns: np.ndarray  # object (rows, count): names
    contributions: np.ndarray  # float64 (rows, count)


def contributions(
    model: Model,
    X: Any,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """(rows, columns + 1[, outputs]), bias last, summing to the raw score."""
    matrix, used = encoded(model, X), narrowed(model)[1]
    bias = _bias(model, len(matrix), n_iterations, offset, exposure)
    result = _zeros(len(matrix), len(model.schema) + 1, model.n_outputs)
    result[:, -1] = bias

    def keep(rows: slice, credits: np.ndarray, _: np.ndarray) -> None:
        result[rows, used] = credits

    _explain(model, matrix, n_iterations, n_jobs, keep)
    return result[..., 0] if model.n_outputs == 1 else result


def interaction_values(
    model: Model,
    X: Any,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """(rows, columns + 1, columns + 1[, outputs]), symmetric; each line sums to a contribution."""
    matrix, used, size = encoded(model, X), narrowed(model)[1], len(model.schema) + 1
    bias = _bias(model, len(matrix), n_iterations, offset, exposure)
    result = _zeros(len(matrix), size, size, model.n_outputs)
    result[:, -1, -1] = bias

    def keep(rows: slice, credits: np.ndarray, pairs: np.ndarray) -> None:
        pairs = (pairs + pairs.swapaxes(1, 2)) / 2
        result[rows, used[:, None], used] = pairs
        # A running sum adds in one order, whatever the number of rows.
        result[rows, used, used] = credits - pairs.cumsum(axis=2)[:, :, -1]

    _explain(model, matrix, n_iterations, n_jobs, keep, with_pairs=True)
    return result[..., 0] if model.n_outputs == 1 else result


def top_reasons(
    model: Model,
    X: Any,
    count: int,
    *,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> Reasons:
    """Up to `count` columns for each row. With several classes, those of the predicted one.

    With several quantiles, those of the middle one.
    """
    require_count(count, "count")
    matrix, used = encoded(model, X), narrowed(model)[1]
    count = min(count, len(model.schema))
    outputs = np.full(len(matrix), model.n_outputs // 2)
    if model.link == "softmax":
        options = {"n_iterations": n_iterations, "offset": offset, "exposure": exposure}
        raw = raw_scores(model, matrix, n_jobs=n_jobs, **options)
        outputs = label_codes(model, predictions(model, raw))
    idle = np.setdiff1d(np.arange(len(model.schema)), used)[:count]
    names = np.array([model.schema.names[index] for index in [*used, *idle]], object)
    reasons = Reasons(np.empty((len(matrix), count), object), _zeros(len(matrix), count))

    def keep(rows: slice, credits: np.ndarray, _: np.ndarray) -> None:
        credits = np.pad(
            credits[np.arange(len(credits)), :, outputs[rows]], ((0, 0), (0, len(idle)))
        )
        ranked = np.argsort(-np.abs(credits), axis=1, kind="stable")[:, :count]
        reasons.columns[rows] = names[ranked]
        reasons.contributions[rows] = np.take_along_axis(credits, ranked, axis=1)

    _explain(model, matrix, n_iterations, n_jobs, keep)
    return reasons


def _zeros(*shape: int) -> np.ndarray:
    size = np.prod(shape, dtype=float)
    if size > MAX_VALUES:
        raise DataError(
            f"Explaining {shape[0]:,} rows would give {size:,.0f} numbers, and the limit for one "
            f"call is {MAX_VALUES:,}. Explain fewer rows at a time."
        )
    return np.zeros(shape)


@dataclass(frozen=True)
class _Plan:
    trees: Trees
    rules: Rules
    tree_means: np.ndarray  # (trees, leaf width)
    depths: int
    most_points: int


@once_per_model
def _plan(model: Model) -> _Plan:
    forest, roots = model.forest, model.forest.tree_starts[:-1]
    share, reach = np.ones((2, len(forest.feature)))
    for splits, left, right in splits_by_depth(forest):
        both = forest.cover[left] + forest.cover[right]
        for child in (left, right):  # a split without cover is taken to divide its rows evenly
            even = np.full(len(child), 0.5)
            share[child] = np.divide(forest.cover[child], both, out=even, where=both > 0)
            reach[child] = reach[splits] * share[child]
    reach[forest.feature != LEAF] = 0
    depths = np.maximum.reduceat(node_depths(forest), roots)
    path_columns = np.clip(depths, 1, len(model.schema))
    # Past 100 columns on a path, 5 sqrt(columns) points already err by less than rounding does.
    n_points = np.ceil(np.minimum(path_columns / 2, 5 * np.sqrt(path_columns))).astype(np.int64)
    sizes = np.union1d(n_points, [1])
    points, weights = np.hstack([np.polynomial.legendre.leggauss(size) for size in sizes])
    rules = Rules(
        share=share,
        n_points=n_points,
        first_point=starts_of(sizes)[np.searchsorted(sizes, n_points)],
        points=(points + 1) / 2,
        weights=weights / 2,
    )
    means = np.add.reduceat(reach[:, None] * forest.value, roots)
    return _Plan(trees_of(model), rules, means, int(depths.max(initial=0)) + 1, int(sizes[-1]))


def _bias(
    model: Model, n_rows: int, n_iterations: int | None, offset: Any, exposure: Any
) -> np.ndarray:
    n_trees, bias = tree_count(model, n_iterations), model.bias.copy()
    outputs = model.forest.tree_output[:n_trees, None] + np.arange(model.forest.leaf_width)
    np.add.at(bias, outputs, _plan(narrowed(model)[0]).tree_means[:n_trees])
    offsets = row_offsets(model, n_rows, offset, exposure)
    if offsets is None:
        return bias
    return bias + (offsets if offsets.ndim == 2 else offsets[:, None])


def _scratch(plan: _Plan, n_columns: int, width: int) -> Scratch:
    cells = plan.depths * plan.most_points
    return Scratch(
        width=width,
        steps=Step.zeros(plan.depths),
        latest=np.zeros(n_columns, np.int64),
        z=np.zeros(plan.depths),
        terms=np.zeros(cells * TERMS),
        products=aligned_zeros(cells * width, np.float64),
        sums=aligned_zeros(cells * width, np.float64),
    )


def _explain(
    model: Model,
    matrix: Matrix,
    n_iterations: int | None,
    n_jobs: int | None,
    keep: Callable[[slice, np.ndarray, np.ndarray], None],
    with_pairs: bool = False,
) -> None:
    """Give `keep` runs of rows, with credits (rows, used columns, outputs) and pairs likewise."""
    narrow, used = narrowed(model)
    plan, n_trees = _plan(narrow), tree_count(model, n_iterations)
    n_threads, paired = thread_count(n_jobs), len(used) * with_pairs
    row_values = max(len(used) * model.n_outputs * (1 + paired), matrix.n_columns)
    visits = max(1, model.forest.tree_starts[n_trees] * model.forest.leaf_width)
    n_blocks = min(
        TASK_VALUES // (row_values * BLOCK),
        TASK_VISITS // visits,
        len(matrix) // (4 * n_threads * BLOCK),
    )
    run = BLOCK * max(1, int(n_blocks))

    def explain_run(start: int) -> None:
        rows = slice(start, min(start + run, len(matrix)))
        n_rows = rows.stop - start
        blocks = in_blocks(narrow, gather(matrix, rows, used))
        width = min(BLOCK, -(-n_rows // LANES) * LANES)
        scratch = _scratch(plan, len(used), width)
        shape = len(blocks), model.n_outputs, len(used)
        credits, pairs = (
            aligned_zeros(int(np.prod(full)), np.float64).reshape(full)
            for full in ((*shape, width), (*shape, paired, width))
        )
        for arrays in zip(blocks, credits, pairs, strict=True):
            credit_block(plan.trees, plan.rules, scratch, n_trees, *arrays)
        keep(rows, _by_row(credits, n_rows), _by_row(pairs, n_rows))

    map_threads(explain_run, range(0, len(matrix), run), n_threads)


def _by_row(blocks: np.ndarray, n_rows: int) -> np.ndarray:
    """From (blocks, outputs, ..., width) to (rows, ..., outputs)."""
    moved = blocks[..., :n_rows].swapaxes(1, -1)
    return moved.reshape(len(moved) * moved.shape[1], *moved.shape[2:])[:n_rows]
