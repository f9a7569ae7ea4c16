"""Exact path-dependent SHAP values by input column, on the raw-score scale."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.explain.columns import narrowed
from quickset.explain.one_row import row_credits, suits_one_row
from quickset.explain.plan import Plan, plan_of
from quickset.explain.quadrature import TERMS, Scratch, credit_block
from quickset.explain.walk import BLOCK, LANES, Step, in_blocks
from quickset.model.model import Model
from quickset.model.prediction import row_offsets, tree_count
from quickset.runtime.errors import DataError
from quickset.runtime.jit.memory import aligned_zeros
from quickset.runtime.threads import map_threads, thread_count

MAX_VALUES = 2**31  # in one result: 16 GiB
TASK_VALUES = 2**20
TASK_VISITS = 2**19  # nodes times blocks: some hundredths of a second, so that Ctrl-C is heard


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
    matrix, used = encode(model.schema, X), narrowed(model)[1]
    bias = _bias(model, len(matrix), n_iterations, offset, exposure)
    result = result_array(len(matrix), len(model.schema) + 1, model.n_outputs)
    result[:, -1] = bias

    def keep(rows: slice, credits: np.ndarray, _: np.ndarray) -> None:
        result[rows, used] = credits

    explain_in_runs(model, matrix, n_iterations, n_jobs, keep)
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
    matrix, used, size = encode(model.schema, X), narrowed(model)[1], len(model.schema) + 1
    bias = _bias(model, len(matrix), n_iterations, offset, exposure)
    result = result_array(len(matrix), size, size, model.n_outputs)
    result[:, -1, -1] = bias

    def keep(rows: slice, credits: np.ndarray, pairs: np.ndarray) -> None:
        pairs = (pairs + pairs.swapaxes(1, 2)) / 2
        result[rows, used[:, None], used] = pairs
        # A running sum adds in one order, whatever the number of rows.
        result[rows, used, used] = credits - pairs.cumsum(axis=2)[:, :, -1]

    explain_in_runs(model, matrix, n_iterations, n_jobs, keep, with_pairs=True)
    return result[..., 0] if model.n_outputs == 1 else result


def result_array(*shape: int) -> np.ndarray:
    size = math.prod(shape)
    if size > MAX_VALUES:
        raise DataError(
            f"Explaining {shape[0]:,} rows would give {size:,} numbers, and the limit for one "
            f"call is {MAX_VALUES:,}. Explain fewer rows at a time."
        )
    return np.zeros(shape)


def _bias(
    model: Model, n_rows: int, n_iterations: int | None, offset: Any, exposure: Any
) -> np.ndarray:
    bias = plan_of(narrowed(model)[0]).biases[model.iteration_count(n_iterations)]
    offsets = row_offsets(model, n_rows, offset, exposure)
    if offsets is None:
        return bias
    return bias + (offsets if offsets.ndim == 2 else offsets[:, None])


def _scratch(plan: Plan, n_columns: int, width: int) -> Scratch:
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


def explain_in_runs(
    model: Model,
    matrix: Matrix,
    n_iterations: int | None,
    n_jobs: int | None,
    keep: Callable[[slice, np.ndarray, np.ndarray], None],
    with_pairs: bool = False,
) -> None:
    """Give `keep` runs of rows, with credits (rows, used columns, outputs) and pairs likewise."""
    narrow, used = narrowed(model)
    plan, n_trees = plan_of(narrow), tree_count(model, n_iterations)
    players = plan.players

    def keep_by_column(rows: slice, features: np.ndarray, credits: Any, pairs: Any) -> None:
        if players.count > len(used):
            shares = players.shares(features)
            credits = players.by_column(credits, shares)
            if with_pairs:
                pairs = players.by_column(players.by_column(pairs, shares), shares, 2)
                pairs[:, range(len(used)), range(len(used))] = 0
        keep(rows, credits, pairs)

    if len(matrix) == 1 and not with_pairs and suits_one_row(plan):
        features = narrow.with_derived(matrix.select(slice(1), used)).dense()
        credits = row_credits(narrow, features, n_trees)
        keep_by_column(slice(1), features, credits, credits[:0])
        return
    n_threads, paired = thread_count(n_jobs), players.count * with_pairs
    row_values = max(players.count * model.n_outputs * (1 + paired), matrix.n_columns)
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
        features = narrow.with_derived(matrix.select(rows, used)).dense()
        blocks = in_blocks(features)
        width = min(BLOCK, -(-n_rows // LANES) * LANES)
        scratch = _scratch(plan, players.count, width)
        shape = len(blocks), model.n_outputs, players.count
        credits, pairs = (
            aligned_zeros(math.prod(full), np.float64).reshape(full)
            for full in ((*shape, width), (*shape, paired, width))
        )
        for arrays in zip(blocks, credits, pairs, strict=True):
            credit_block(plan.trees, plan.rules, scratch, n_trees, *arrays)
        keep_by_column(rows, features, _by_row(credits, n_rows), _by_row(pairs, n_rows))

    map_threads(explain_run, range(0, len(matrix), run), n_threads)


def _by_row(blocks: np.ndarray, n_rows: int) -> np.ndarray:
    """From (blocks, outputs, ..., width) to (rows, ..., outputs)."""
    moved = blocks[..., :n_rows].swapaxes(1, -1)
    return moved.reshape(len(moved) * moved.shape[1], *moved.shape[2:])[:n_rows]
