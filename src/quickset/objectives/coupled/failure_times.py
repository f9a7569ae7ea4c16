"""The accelerated failure time likelihood: log time = -score + scale * noise.

A time is known to lie between two bounds, which are equal if it was seen. The scale is what couples
the rows: unless it is given, it is fitted to the scores in every round.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from quickset.objectives.coupled import Coupling, Learnt, weights_of
from quickset.runtime.communicator import Communicator
from quickset.runtime.jit.array_math import MATH_LANES, logarithms, read_lanes, write_lanes
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Float64s, Struct
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import Vector, largest, where
from quickset.runtime.team import Team

if TYPE_CHECKING:
    from quickset.data.targets import Targets

ROWS_PER_TASK = 4096
SCALE_ROWS = 2048  # each round's scale comes from so many right-censored rows, and so many others
SMALLEST_SCALE, LARGEST_SCALE = 1e-3, 1e2
MOST_SCALE_STEPS, SCALE_TOLERANCE = 30, 1e-3
DERIVATIVES, SCALE_DERIVATIVES, LOSSES = range(3)
ROOT_TWO_PI = 2.5066282746310002
# exp(z² / 2) P(Z > z) / t as a polynomial in 2t - 1, where t = 4 / (4 + z); good to 4e-12.
# fmt: off
NORMAL_TAIL = (
    1.6493892081986603e-08, -1.2983484042468024e-07, -8.6368670743541e-08, 1.2829364920933302e-06,
    1.2081829073096845e-07, -8.613248932880523e-06, -4.483254416871743e-07, 5.768530605187958e-05,
    3.3327818991252096e-05, -0.00040767863876185593, -0.0008699218103768379, 0.0018850431635668691,
    0.015099143632177714, 0.0466304647789683, 0.09678435018745661, 0.15197416048697057,
    0.18882128260393752,
)
# fmt: on

# Each noise takes z and gives: z held where none of the rest underflows, its density f, the chances
# of less and of more, and the first two derivatives of -log f.
Noise = Callable[[Vector], tuple[Vector, ...]]


@inline
def _normal(z: Vector) -> tuple[Vector, ...]:
    z = min(max(z, -30.0), 30.0)
    bell, t, series = exp(-0.5 * z * z), 4.0 / (4.0 + abs(z)), z * 0.0
    for coefficient in NORMAL_TAIL:
        series = series * (t + t - 1.0) + coefficient
    tail = bell * t * series
    below, above = where(z < 0.0, tail, 1.0 - tail), where(z < 0.0, 1.0 - tail, tail)
    return z, bell * (1 / ROOT_TWO_PI), below, above, z, z * 0.0 + 1.0


@inline
def _logistic(z: Vector) -> tuple[Vector, ...]:
    z = min(max(z, -300.0), 300.0)
    odds = exp(z)
    above = 1.0 / (1.0 + odds)
    below = odds * above
    return z, below * above, below, above, below - above, 2.0 * below * above


@inline
def _extreme(z: Vector) -> tuple[Vector, ...]:
    z = min(max(z, -300.0), 6.0)
    hazard = exp(z)
    above = exp(-hazard)
    below = where(hazard < 1e-5, hazard * (1.0 - 0.5 * hazard), 1.0 - above)
    return z, hazard * above, below, above, hazard - 1.0, hazard


NOISES: dict[str, Noise] = {"normal": _normal, "logistic": _logistic, "extreme": _extreme}


class Bounds(Struct):
    lower: Float64s  # logs, like the next
    upper: Float64s
    scores: Float64s
    scale: float
    wanted: int  # what `first` and `second` receive
    first: Float64s
    second: Float64s


@cache
def _kernel_for(noise: Noise) -> Kernel:
    @kernel
    def fill_failure_times(rows: Bounds, task: int, thread: int) -> None:
        """Derivatives by the score are multiplied by scale², to be like those of squared error."""
        end, precision = min(len(rows.lower), (task + 1) * ROWS_PER_TASK), 1 / rows.scale
        for i in range(task * ROWS_PER_TASK, end, MATH_LANES):
            lower, upper = read_lanes(rows.lower, i), read_lanes(rows.upper, i)
            score = read_lanes(rows.scores, i)
            a, density, below, above, slope, curve = noise((lower + score) * precision)
            has_lower, has_upper = lower > -np.inf, (upper < np.inf) & (upper > lower)
            b, density_b, below_b, above_b, slope_b = a, density, below, above, slope
            if largest(where(has_upper, 1.0, a * 0.0)):
                b, density_b, below_b, above_b, slope_b, _ = noise((upper + score) * precision)
            by_above = where(has_lower, above, 1.0) - where(has_upper, above_b, 0.0)
            by_below = where(has_upper, below_b, 1.0) - where(has_lower, below, 0.0)
            chance = where(a > 0.0, by_above, by_below)
            # An interval too narrow to have a chance of its own counts as its lower end.
            is_seen = (upper == lower) | (has_lower & (chance <= 1e-9 * min(above, below)))
            chance = where(is_seen, density * precision, chance)
            at_a = where(has_lower, density / chance, 0.0)
            at_b = where(has_upper, density_b / chance, 0.0)
            if rows.wanted == DERIVATIVES:
                first = where(is_seen, slope, at_a - at_b)
                second = where(is_seen, curve, first * first - slope * at_a + slope_b * at_b)
                # Far out in a heavy tail, Newton's step would be enormous.
                first, second = first * rows.scale, max(second, 0.25 * min(abs(first), 1.0))
            elif rows.wanted == SCALE_DERIVATIVES:
                first = b * at_b - a * at_a
                second = a * at_a * (1.0 - a * slope) - b * at_b * (1.0 - b * slope_b)
                second = where(is_seen, a * (slope + a * curve), first * first + second)
                first = where(is_seen, 1.0 - a * slope, first)
            else:
                first = second = -log(chance)
            write_lanes(rows.first, i, first, MATH_LANES)
            write_lanes(rows.second, i, second, MATH_LANES)

    return fill_failure_times


class FailureTimes(Coupling):
    def __init__(
        self, noise: str, scale: float | None, targets: "Targets", communicator: Communicator
    ) -> None:
        self._kernel, self._scale, self._communicator = (
            _kernel_for(NOISES[noise]),
            scale,
            communicator,
        )
        upper, self._weight = targets.upper_bounds, weights_of(targets)
        is_open = upper == np.inf
        logs = np.where(is_open, np.inf, logarithms(np.where(is_open, 1.0, upper)))
        self._bounds = _bounds(logarithms(targets.target), logs)
        self._total_weight, self._alone = communicator.total(self._weight), Team(1)
        stands_for = np.zeros(len(targets))
        for rows in map(np.flatnonzero, (is_open, ~is_open)):
            step = max(1, -(-communicator.count(len(rows)) // SCALE_ROWS))
            stands_for[rows[-int(communicator.before(np.array(len(rows)))) % step :: step]] = step
        self._sampled = np.flatnonzero(stands_for)
        self._sample_weight = self._gathered(self._weight * stands_for)
        self._sample = _bounds(self._gathered(self._bounds.lower), self._gathered(logs))

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._fill(self._bounds, scores, self._sample_scale(scores), DERIVATIVES)

    def loss(self, scores: np.ndarray) -> float:
        """The negative log likelihood of the log times."""
        losses = self._fill(self._bounds, scores, self._sample_scale(scores), LOSSES)[0]
        return self._communicator.total(self._weight * losses) / self._total_weight

    def learnt(self, scores: np.ndarray) -> Learnt:
        def total(values: np.ndarray) -> float:
            return self._communicator.total(self._weight * values)

        return {"scale": np.array([self._scale or self._fitted(self._bounds, scores, total)])}

    def _gathered(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate(self._communicator.gather(values[self._sampled]))

    def _sample_scale(self, scores: np.ndarray) -> float:
        def total(values: np.ndarray) -> float:
            return float(np.cumsum(self._sample_weight * values)[-1])  # which adds in order

        return self._scale or self._fitted(self._sample, self._gathered(scores), total)

    def _fitted(
        self, bounds: Bounds, scores: np.ndarray, total: Callable[[np.ndarray], float]
    ) -> float:
        """By Newton's method on its log, with a rational stand-in for `exp` that bounds a step."""
        scale = 1.0
        for _ in range(MOST_SCALE_STEPS):
            slope, curve = map(total, self._fill(bounds, scores, scale, SCALE_DERIVATIVES))
            step = slope / max(curve, abs(slope)) if slope else 0.0
            before, scale = scale, scale * (2 - step) / (2 + step)
            scale = min(max(scale, SMALLEST_SCALE), LARGEST_SCALE)
            if abs(scale - before) < SCALE_TOLERANCE * scale:
                break
        return scale

    def _fill(
        self, bounds: Bounds, scores: np.ndarray, scale: float, wanted: int
    ) -> tuple[np.ndarray, np.ndarray]:
        bounds.scores, bounds.scale, bounds.wanted = np.ascontiguousarray(scores), scale, wanted
        (self.team or self._alone).run(self._kernel, bounds, -(-len(scores) // ROWS_PER_TASK))
        return bounds.first, bounds.second


def _bounds(lower: np.ndarray, upper: np.ndarray) -> Bounds:
    return Bounds(lower=lower, upper=upper, first=np.zeros(len(lower)), second=np.zeros(len(lower)))
