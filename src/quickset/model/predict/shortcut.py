"""A few encoded rows of a float array, from values to predictions in a single call.

The general path spends most of their time in Python, checking what this one settles once.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.model.predict.blocks import BlockPlan, SparseRows, score_blocks
from quickset.model.predict.program import BLOCK
from quickset.model.predict.request import Request
from quickset.model.predict.scorer import scorer_of
from quickset.model.predict.walk import STACK_VALUES, Paths, walk
from quickset.runtime.jit.intrinsics import (
    array_of_object,
    copy_struct,
    stack_array,
    stack_struct,
    start_of,
)
from quickset.runtime.jit.kernels import LEADING_ARGUMENTS, kernel
from quickset.runtime.jit.memory import Float64s, Struct

MOST_SCORES = 4096
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_ARGUMENTS: Any = *LEADING_ARGUMENTS, *[ctypes.py_object] * 3, *[ctypes.c_void_p] * 5
Shortcut = Callable[[np.ndarray], np.ndarray | None]


class _Plan(Struct):
    request: Request  # all but the rows and their scores
    walk: Callable[[Request, Paths, Float64s], None]
    paths: Paths
    score_blocks: Callable[[Request, BlockPlan, SparseRows, int, Float64s, int], None]
    no_sparse_rows: SparseRows
    blocks: BlockPlan
    scratch_words: int  # 0 for `walk`
    n_outputs: int
    n_answers: int
    link: Callable[[Float64s, int, Float64s], None] | None  # None for the identity


@kernel
def _answer(
    rows: int,
    out: int,
    spare: int,
    plan: _Plan,
    n_rows: int,
    item_size: int,
    row_stride: int,
    column_stride: int,
) -> None:
    """The first three are the ids of NumPy arrays."""
    request, answers = stack_struct(plan.request), array_of_object(out, n_rows * plan.n_answers)
    raw = stack_array(MOST_SCORES, np.float64)[: n_rows * plan.n_outputs] if plan.link else answers
    copy_struct(request, plan.request)
    request.block_address, request.scores = start_of(array_of_object(rows, 0)), raw
    request.n_rows, request.item_size = n_rows, item_size
    request.row_stride, request.column_stride = row_stride, column_stride
    scratch = array_of_object(spare, plan.scratch_words)
    if plan.scratch_words:
        taken = stack_array(1, np.int64)
        taken[0] = 0
        plan.score_blocks(request, plan.blocks, plan.no_sparse_rows, start_of(taken), scratch, 1)
    else:
        plan.walk(request, plan.paths, scratch)
    if plan.link:
        plan.link(raw, plan.n_outputs, answers)


def shortcut_for(model: Model) -> Shortcut:
    """A function that gives `predictions(raw_scores(X))`, or None where X is not such rows."""
    is_simple = model.calibration is None and not model.needs_offset
    is_linked = not model.objective.link.sorts
    scorer = scorer_of(model)
    columns = scorer.slots.column
    if not (is_simple and is_linked) or len(columns) >= STACK_VALUES:
        return lambda X: None
    width, n_outputs = len(model.schema), model.n_outputs
    link = model.objective.link.kernel
    n_answers, most_rows = model.objective.n_predictions, min(BLOCK, MOST_SCORES // n_outputs)
    request = Request(
        columns=columns, derives=1, block_width=width, end_tree=model.forest.n_trees, from_bias=1
    )

    @cache
    def call_for(n_rows: int) -> tuple[Any, _Plan, int, tuple[int, ...]] | None:
        plan = _Plan(request=request, n_outputs=n_outputs, n_answers=n_answers, link=link)
        if n_rows > scorer.times.most_walked_rows:
            plan.score_blocks, plan.blocks = score_blocks, scorer.blocks.plan
            plan.scratch_words = scorer.blocks.scratch_words
        elif scorer.times.is_short_walk(n_rows):
            plan.walk, plan.paths = walk, scorer.walker.paths
        else:
            return None
        # One row is too quick to be worth releasing the GIL.
        kind = (ctypes.PYFUNCTYPE if n_rows == 1 else ctypes.CFUNCTYPE)(None, *_ARGUMENTS)
        shape = (n_rows,) if n_answers == 1 else (n_rows, n_answers)
        return _answer.bound(kind(_answer.address)), plan, plan.scratch_words, shape

    def shortcut(X: np.ndarray) -> np.ndarray | None:
        (n_rows, n_columns), dtype = X.shape, X.dtype
        is_float = dtype is _FLOAT64 or dtype is _FLOAT32
        fits = is_float and n_columns == width and 0 < n_rows <= most_rows and X.flags.aligned
        if not fits or (found := call_for(n_rows)) is None:
            return None
        run, plan, words, shape = found
        out = np.empty(shape)
        spare, (row_stride, column_stride) = np.empty(words) if words else out, X.strides
        run(X, out, spare, plan.address, n_rows, dtype.itemsize, row_stride, column_stride)
        return out

    return shortcut
