"""A few encoded rows of a float array, from values to predictions in a single call.

The general path spends most of their time in Python, checking what this one settles once.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quickset.model.predict.blocks import BlockPlan, BlockScorer, SparseRows, score_blocks
from quickset.model.predict.request import ScoreRequest
from quickset.model.predict.walk import Paths, Walker, walk
from quickset.objectives.objective import Objective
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
_ARGUMENTS: Any = *LEADING_ARGUMENTS, *[ctypes.py_object] * 3, *[ctypes.c_void_p] * 5


class _OneCallPlan(Struct):
    request: ScoreRequest  # all but the rows and their scores
    walk: Callable[[ScoreRequest, Paths, Float64s], None]
    paths: Paths
    score_blocks: Callable[[ScoreRequest, BlockPlan, SparseRows, int, Float64s, int], None]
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
    plan: _OneCallPlan,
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


class OneCall(NamedTuple):
    """`run(X, out, scratch, plan.address, n_rows, item_size, *strides)`, for a count of rows."""

    run: Callable[..., None]
    plan: _OneCallPlan
    scratch_words: int
    shape: tuple[int, ...]  # of `out`


def one_call(
    request: ScoreRequest, method: Walker | BlockScorer, objective: Objective, n_rows: int
) -> OneCall:
    n_answers = objective.n_predictions
    plan = _OneCallPlan(
        request=request,
        n_outputs=objective.n_outputs,
        n_answers=n_answers,
        link=objective.link.kernel,
    )
    if isinstance(method, BlockScorer):
        plan.score_blocks, plan.blocks = score_blocks, method.plan
        plan.scratch_words = method.scratch_words
    else:
        plan.walk, plan.paths = walk, method.paths
    # One row is too quick to be worth releasing the GIL.
    kind = (ctypes.PYFUNCTYPE if n_rows == 1 else ctypes.CFUNCTYPE)(None, *_ARGUMENTS)
    shape = (n_rows,) if n_answers == 1 else (n_rows, n_answers)
    return OneCall(_answer.bound(kind(_answer.address)), plan, plan.scratch_words, shape)
