"""Weighted sums of columns, which let a tree cut at a slant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quickset.model.derived import Lookup, Projection
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.derived.additions import Additions
from quickset.training.derived.linear import column_means, product, ridge

SAMPLED_ROWS = 8000
MOST_OUTPUTS = 6
TAIL = 0.002  # of a number's values are clipped at each end
PENALTY = 0.002  # for each row, in the ridge model
LEAST_PENALTY = 3.0
LARGEST_STEP = 8.0  # in standard deviations
REGION_SHARE, FEWEST_REGION_ROWS = 1 / 16, 60
REGION_PENALTY = 0.01
REGION_OUTPUTS = 26
SLOPE_BINS = 63


@dataclass(frozen=True)
class Scale:
    """Where a column's values lie."""

    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, sample: np.ndarray) -> "Scale":
        values = np.sort(sample[np.abs(sample) < 1e150])
        if not len(values):
            return cls(0.0, 0.0, 0.0, 0.0)
        tail = int(TAIL * len(values))
        low, high = float(values[tail]), float(values[-1 - tail])
        values = values.clip(low, high)
        centre = float(values.cumsum()[-1]) / len(values)  # a running sum has one order
        spread = math.sqrt(np.square(values - centre).cumsum()[-1] / len(values))
        return cls(centre, spread * (low < high), low, high)

    def term(self, weight: float) -> list[float]:
        """Of a projection, for a weight in standard deviations."""
        return [weight / self.spread, self.centre, self.low, self.high]

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num((values.clip(self.low, self.high) - self.centre) / self.spread)


def offer_projections(
    additions: Additions, scales: dict[int, Scale], categories: Sequence[int]
) -> None:
    """A ridge model's scores. `scales` are of numbers."""
    data, derivatives = additions.data, [each[:MOST_OUTPUTS] for each in additions.derivatives]
    values, gradients, hessians = _sampled(additions, [*scales, *categories], derivatives)
    targets, weights = newton_steps(gradients, hessians)
    numbers = _standardised(scales, values)
    sizes = [len(data.schema.columns[index].levels) + 1 for index in categories]
    flags = [
        np.nan_to_num(codes, nan=size - 1)[:, None] == np.arange(size)
        for codes, size in zip(values[len(scales) :], sizes, strict=True)
    ]
    X = np.hstack([numbers, *flags])
    means = column_means(X, weights)
    penalty = LEAST_PENALTY + PENALTY * len(X)
    for slopes in ridge(X - means, targets, weights, penalty).T:
        inputs, first = list(scales), len(scales)
        terms = [scale.term(slope) for scale, slope in zip(scales.values(), slopes, strict=False)]
        for index, size in zip(categories, sizes, strict=True):
            part = slice(first, first := first + size)
            effects = slopes[part] - math.fsum(slopes[part] * means[part])
            inputs.append(additions.add(Lookup.of_levels(index, effects)))
            terms.append([1.0, 0.0, effects.min(), effects.max()])
        additions.offer(Projection(tuple(inputs), np.array(terms)))


def offer_slopes(
    additions: Additions,
    scales: dict[int, Scale],
    value: np.ndarray,
    scores: np.ndarray,
    count: int,
) -> list[int]:
    """The direction in which the errors of `scores` grow, around each of `count` random rows.

    Trees leave a smooth slope as a staircase. These serve as linear leaves would, but any tree can
    cut along them. Distances count most in the columns of highest `value`.
    """
    derivatives = [each[:REGION_OUTPUTS] for each in additions.derivatives_at(scores)]
    values, gradients, hessians = _sampled(additions, list(scales), derivatives)
    X, emphasis = _standardised(scales, values), np.sqrt(value[list(scales)])[None]
    size = min(len(X), max(FEWEST_REGION_ROWS, int(REGION_SHARE * len(X))))
    offered, columns = [], X.T.copy()
    for centre in hashed(additions.plan.settings.seed, Purpose.REGIONS, np.arange(count)) % len(X):
        distances = product(emphasis, np.square(columns - X[centre, :, None]))[0]
        near = np.flatnonzero(distances <= np.partition(distances, size - 1)[size - 1])
        output = int(np.square(gradients[:, near]).cumsum(axis=1)[:, -1].argmax())
        targets, weights = newton_steps(gradients[output, near][None], hessians[output, near][None])
        centred = X[near] - column_means(X[near], weights)
        slopes = ridge(centred, targets, weights, LEAST_PENALTY + REGION_PENALTY * len(near))[:, 0]
        terms = [scale.term(slope) for scale, slope in zip(scales.values(), slopes, strict=True)]
        offered.append(additions.offer(Projection(tuple(scales), np.array(terms)), SLOPE_BINS))
    return offered


def _sampled(
    additions: Additions, columns: Sequence[int], derivatives: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The columns and the derivatives for a sample of all workers' rows."""
    data, places = additions.data, additions.sample(SAMPLED_ROWS)
    with data.communicator.together():
        values = data.columns(list(columns), additions.rows[places])
    own = [values, *(each[:, places] for each in derivatives)]
    return list(map(np.hstack, zip(*data.communicator.gather(own), strict=True)))


def _standardised(scales: dict[int, Scale], values: np.ndarray) -> np.ndarray:
    """(rows, numbers), from the first of (columns, rows)."""
    pairs = zip(scales.values(), values, strict=False)
    return np.reshape([scale.standardised(x) for scale, x in pairs], (-1, values.shape[1])).T


def newton_steps(gradients: np.ndarray, hessians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (outputs, rows) to standardised targets (rows, outputs), and weights that average 1."""
    weights = product(np.ones((1, len(hessians))), hessians)[0]
    total = math.fsum(weights)
    weights = weights * (len(weights) / total) if total > 0 else np.ones(len(weights))
    steps = np.divide(-gradients, weights, out=np.zeros(gradients.shape), where=weights > 0).T
    steps = steps / (np.abs(steps).max() or 1.0)
    steps = steps - column_means(steps, weights)
    spread = math.sqrt(column_means(steps * steps, weights).max()) or 1.0
    return (steps / spread).clip(-LARGEST_STEP, LARGEST_STEP), weights
