"""From raw scores to predictions and labels, with the same last bit on every machine."""

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import DataError
from quickset.runtime.jit.array_math import MATH_LANES, read_lanes, write_lanes
from quickset.runtime.jit.intrinsics import clear, optimization_barrier, stack_array
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.lookups import interleave, join
from quickset.runtime.jit.memory import Float64s, data_address
from quickset.runtime.jit.vector_math import EXP_LIMIT, exp
from quickset.runtime.jit.vectors import Vector, load, splat, store, where
from quickset.runtime.limits import MAX_CLASSES
from quickset.runtime.threads import map_threads, thread_count

BOTH_CLASSES = 2 * MATH_LANES
VALUES_PER_TASK = 2**16
SOFTMAX_ROWS = 8
SOFTMAX_VALUES = SOFTMAX_ROWS * MAX_CLASSES + MATH_LANES


def predictions(
    model: Model, raw: np.ndarray, n_jobs: int | None = 1, may_overwrite: bool = False
) -> np.ndarray:
    """(rows, classes) for a classifier, (rows,) for one output, else (rows, outputs)."""
    if model.calibration is not None:
        raw = np.interp(raw, model.calibration.scores, model.calibration.calibrated)
    if model.link == "identity":
        values = raw
    elif model.link == "sorted":
        values = np.sort(raw, axis=1)
    else:
        values = _linked(model.link, np.ascontiguousarray(raw, np.float64), n_jobs, may_overwrite)
        if model.link == "logit" and model.classes is None:
            values = values[:, 1::2].copy()
    return values[:, 0] if values.shape[1] == 1 else values


def _linked(link: str, raw: np.ndarray, n_jobs: int | None, may_overwrite: bool) -> np.ndarray:
    (n_rows, width), function = raw.shape, LINK_KERNELS[link]
    if not 1 <= width <= MAX_CLASSES:
        raise DataError(f"Scores must have 1 to {MAX_CLASSES:,} outputs, not {width:,}.")
    shape = n_rows, 2 * width if link == "logit" else width
    values = raw if may_overwrite and shape == raw.shape else np.empty(shape)
    if raw.size <= VALUES_PER_TASK:
        function.raw(data_address(raw), raw.size, width, data_address(values), values.size)
    else:
        step = VALUES_PER_TASK // width
        parts = [slice(first, first + step) for first in range(0, n_rows, step)]
        map_threads(
            lambda rows: function(raw[rows], width, values[rows]), parts, thread_count(n_jobs)
        )
    return values


def label_codes(model: Model, probabilities: np.ndarray) -> np.ndarray:
    """Each row's position in `model.classes`."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] >= model.threshold).astype(np.intp)
    if model.label_weights is not None:
        probabilities = probabilities * model.label_weights
    return probabilities.argmax(axis=1)


@inline
def _exp(x: Vector) -> Vector:
    """Unlike `exp`, it reaches 0 and keeps NaN."""
    return where(x >= -EXP_LIMIT, exp(x), where(x == x, 0.0, x))


@kernel
def _exponentials(raw: Float64s, width: int, out: Float64s) -> None:
    for start in range(0, len(raw), MATH_LANES):
        write_lanes(out, start, _exp(read_lanes(raw, start)), MATH_LANES)


@kernel
def _both_probabilities(raw: Float64s, width: int, out: Float64s) -> None:
    """The smaller is not 1 minus the larger, which would round it to a multiple of 1e-16."""
    for start in range(0, len(raw), MATH_LANES):
        x = read_lanes(raw, start)
        odds = _exp(-abs(x))
        larger = 1.0 / (1.0 + odds)
        first, second = where(x < 0, larger, odds * larger), where(x < 0, odds * larger, larger)
        write_lanes(out, 2 * start, interleave(first, second), BOTH_CLASSES)


@kernel
def _softmax(raw: Float64s, width: int, out: Float64s) -> None:
    """Each lane is a row, so that its sum runs in class order."""
    by_class, n_rows = stack_array(SOFTMAX_VALUES, np.float64), len(raw) // width
    clear(by_class[: width * SOFTMAX_ROWS + MATH_LANES])
    for first in range(0, n_rows, SOFTMAX_ROWS):
        end, last = width * SOFTMAX_ROWS, min(SOFTMAX_ROWS, n_rows - first) - 1
        scores, part = raw[first * width :], out[first * width :]
        highest, total = splat(-np.inf, SOFTMAX_ROWS), splat(0.0, SOFTMAX_ROWS)
        for output in range(width):
            optimization_barrier()
            for row in range(SOFTMAX_ROWS):
                by_class[output * SOFTMAX_ROWS + row] = scores[min(row, last) * width + output]
        for place in range(0, end, SOFTMAX_ROWS):
            optimization_barrier()
            highest = max(highest, load(by_class, place, SOFTMAX_ROWS))
        highest_twice = join(highest, highest)
        for place in range(0, end, MATH_LANES):
            optimization_barrier()
            below = load(by_class, place, MATH_LANES) - join(highest_twice, highest_twice)
            store(by_class, place, _exp(below))
        for place in range(0, end, SOFTMAX_ROWS):
            optimization_barrier()
            total += load(by_class, place, SOFTMAX_ROWS)
        for output in range(width):
            optimization_barrier()
            shares = load(by_class, output * SOFTMAX_ROWS, SOFTMAX_ROWS) / total
            for row in range(SOFTMAX_ROWS):
                part[min(row, last) * width + output] = shares[row]


LINK_KERNELS = {"log": _exponentials, "logit": _both_probabilities, "softmax": _softmax}
