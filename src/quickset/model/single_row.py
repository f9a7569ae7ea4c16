"""One row of a float array, from values to prediction in a single call.

The general path spends most of a row's time in Python, checking what this one settles once.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from quickset.model.links import LINK_KERNELS
from quickset.model.model import Model
from quickset.model.request import Request
from quickset.model.scorer import scorer_of
from quickset.model.walk import STACK_VALUES, Paths, walk
from quickset.runtime.intrinsics import (
    array_of_object,
    call,
    copy_struct,
    stack_array,
    stack_struct,
    start_of,
)
from quickset.runtime.kernels import LEADING_ARGUMENTS, kernel
from quickset.runtime.limits import MAX_CLASSES
from quickset.runtime.memory import Struct

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
Shortcut = Callable[[Any], np.ndarray | None]


class _Plan(Struct):
    request: Request  # all but the row and its scores
    paths: Paths
    n_answers: int
    walk: int
    link: int  # 0 for the identity


@kernel
def _answer(plan: _Plan, row: int, item_size: int, out: int) -> None:
    """`row` and `out` are the ids of contiguous NumPy arrays."""
    request, n_outputs = stack_struct(plan.request), len(plan.paths.bias)
    answers = array_of_object(out, plan.n_answers)
    raw = stack_array(MAX_CLASSES, np.float64)[:n_outputs] if plan.link else answers
    copy_struct(request, plan.request)
    request.block_address, request.scores = start_of(array_of_object(row, 0)), raw
    request.column_stride = request.item_size = item_size
    call(plan.walk, request, plan.paths, raw[:0])
    if plan.link:
        call(plan.link, raw, n_outputs, answers)


def shortcut_for(model: Model) -> Shortcut:
    """A function that gives `predictions(raw_scores(X))`, or None where X is not such a row."""
    is_simple = model.schema.is_plain and model.calibration is None and not model.needs_offset
    is_linked = model.link != "sorted" and (model.link != "logit" or model.classes is not None)
    scorer = scorer_of(model)
    columns = scorer.slots.column
    if not (is_simple and is_linked) or len(columns) >= STACK_VALUES:
        return lambda X: None
    shape, n_answers = (1, len(model.schema)), model.n_outputs + (model.link == "logit")
    out_shape = (1,) if n_answers == 1 else (1, n_answers)
    request = Request(
        columns=columns, n_rows=1, block_width=shape[1], end_tree=model.forest.n_trees, from_bias=1
    )
    link = LINK_KERNELS[model.link].address if model.link in LINK_KERNELS else 0
    paths = scorer.walker.paths
    plan = _Plan(request=request, paths=paths, n_answers=n_answers, walk=walk.address, link=link)
    # The call is too short to be worth releasing the GIL.
    kinds = ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p, ctypes.py_object
    run = _answer.bound(ctypes.PYFUNCTYPE(None, *LEADING_ARGUMENTS, *kinds)(_answer.address))

    def shortcut(X: Any) -> np.ndarray | None:
        if type(X) is not np.ndarray or X.shape != shape:
            return None
        dtype = X.dtype
        if (dtype is not _FLOAT64 and dtype is not _FLOAT32) or X.strides[1] != dtype.itemsize:
            return None
        out = np.empty(out_shape)
        run(plan.address, X, dtype.itemsize, out)
        return out

    return shortcut
