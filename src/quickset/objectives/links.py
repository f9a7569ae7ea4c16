"""A link turns raw scores into predictions, with the same last bit on every machine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from quickset.runtime.errors import DataError
from quickset.runtime.jit.array_math import MATH_LANES, logarithms, read_lanes, write_lanes
from quickset.runtime.jit.intrinsics import clear, optimization_barrier, stack_array
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import interleave, join
from quickset.runtime.jit.memory import Float64s, data_address
from quickset.runtime.jit.vector_math import EXP_LIMIT, exp
from quickset.runtime.jit.vectors import Vector, load, splat, store, where
from quickset.runtime.limits import MAX_CLASSES
from quickset.runtime.threads import map_threads, thread_count

LinkName = Literal[
    "identity", "log", "logit", "softmax", "sorted", "mean_and_shape", "log_mean_and_shape",
    "ordinal",
]  # fmt: skip
BOTH_CLASSES = 2 * MATH_LANES
VALUES_PER_TASK = 2**16
SOFTMAX_ROWS = 8
SOFTMAX_VALUES = SOFTMAX_ROWS * MAX_CLASSES + MATH_LANES


@dataclass(frozen=True)
class Link:
    name: LinkName  # in model files and exports
    kernel: Kernel | None = None  # (raw scores, outputs in a row, predictions)
    inverse: Callable[[np.ndarray], np.ndarray] = np.asarray  # for judging predictions
    values_per_output: int = 1
    extra_values: int = 0  # in a prediction, beyond those of the outputs
    # Outputs after the first only shape the prediction. Offsets and constraints leave them alone.
    has_shape_outputs: bool = False
    sorts: bool = False  # each row's outputs are put in order, so that quantiles never cross
    is_multiplicative: bool = False  # so an exposure scales a prediction, and errors are ratios
    scale: str = "the target's"  # of the raw scores, in words
    # The most that one tree may move a raw score, and the least bound on a leaf. A Newton step
    # on a rare class or a thin count can be enormous, and the next round's would be larger still.
    step_bounds: tuple[float, float] | None = None

    def largest_leaf(self, learning_rate: float) -> float | None:
        return self.step_bounds and max(self.step_bounds[1], self.step_bounds[0] / learning_rate)

    def apply(self, raw: np.ndarray, n_jobs: int | None, may_overwrite: bool) -> np.ndarray:
        """Predictions from (rows, outputs)."""
        if (function := self.kernel) is None:
            return np.sort(raw, axis=1) if self.sorts else raw
        raw = np.ascontiguousarray(raw, np.float64)
        n_rows, width = raw.shape
        if not 1 <= width <= MAX_CLASSES:
            raise DataError(f"Scores must have 1 to {MAX_CLASSES:,} outputs, not {width:,}.")
        shape = n_rows, width * self.values_per_output + self.extra_values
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


@inline
def _exp(x: Vector) -> Vector:
    """Unlike `exp`, it reaches 0 and keeps NaN."""
    return where(x >= -EXP_LIMIT, exp(x), where(x == x, 0.0, x))


@kernel
def _exponentials(raw: Float64s, width: int, out: Float64s) -> None:
    for start in range(0, len(raw), MATH_LANES):
        write_lanes(out, start, _exp(read_lanes(raw, start)), MATH_LANES)


@inline
def logistic(x: Vector) -> tuple[Vector, Vector]:
    """1 - p and p. The smaller is not 1 minus the larger, which would be a multiple of 1e-16."""
    odds = _exp(-abs(x))
    larger = 1.0 / (1.0 + odds)
    return where(x < 0, larger, odds * larger), where(x < 0, odds * larger, larger)


@kernel
def _shares(raw: Float64s, width: int, out: Float64s) -> None:
    for start in range(0, len(raw), MATH_LANES):
        write_lanes(out, start, logistic(read_lanes(raw, start))[1], MATH_LANES)


@kernel
def _both_probabilities(raw: Float64s, width: int, out: Float64s) -> None:
    for start in range(0, len(raw), MATH_LANES):
        first, second = logistic(read_lanes(raw, start))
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


@kernel
def _shape_exponentials(raw: Float64s, width: int, out: Float64s) -> None:
    for first in range(0, len(raw), width):
        out[first] = raw[first]
        for at in range(first + 1, first + width):
            out[at] = _exp(splat(raw[at], 1))[0]


@kernel
def _ordered_probabilities(raw: Float64s, width: int, out: Float64s) -> None:
    """Each is a product, since a difference of two nearly equal probabilities would be noise."""
    for row in range(len(raw) // width):
        scores, shares = raw[row * width :], out[row * (width + 1) :]
        odds = splat(scores[0], 1)
        lowest, reaches = logistic(odds)
        shares[0] = lowest[0]
        for output in range(1, width):
            gap = _exp(splat(scores[output], 1))
            odds -= gap
            stays, passes = logistic(odds)
            shares[output] = (reaches * stays * (1.0 - _exp(-gap)))[0]
            reaches = passes
        shares[width] = reaches[0]


def _logs(values: np.ndarray) -> np.ndarray:
    floored = np.maximum(values, np.finfo(np.float64).tiny, dtype=np.float64)
    logs = logarithms(floored.ravel()).reshape(floored.shape)
    return np.where(np.isfinite(floored), logs, floored)


def _log_odds(shares: np.ndarray) -> np.ndarray:
    return _logs(shares) - _logs(1 - shares)


IDENTITY = Link("identity")
SORTED = Link("sorted", sorts=True)
LOG = Link("log", _exponentials, _logs, is_multiplicative=True, scale="log", step_bounds=(0.7, 1.0))
LOGIT = Link("logit", _shares, _log_odds, scale="log-odds", step_bounds=(2.0, 4.0))
SOFTMAX = Link("softmax", _softmax, _logs, scale="log-odds", step_bounds=(2.0, 4.0))
TWO_CLASSES = replace(LOGIT, kernel=_both_probabilities, values_per_output=2)
MEAN_AND_SHAPE = Link("mean_and_shape", _shape_exponentials, has_shape_outputs=True)
LOG_MEAN_AND_SHAPE = replace(LOG, name="log_mean_and_shape", has_shape_outputs=True)
ORDINAL = replace(
    LOGIT, name="ordinal", kernel=_ordered_probabilities, extra_values=1, has_shape_outputs=True
)
LINKS = {link.name: link for link in (IDENTITY, SORTED, LOG, LOGIT, SOFTMAX)}
