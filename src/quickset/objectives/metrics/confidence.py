"""Confidence intervals for metrics, and for the difference between two on the same rows.

They come from the rows' influences, with no resampling: the standard error, widened for heavy
tails as Student's t is, and shifted for skewness by the acceleration of Efron's BCa interval.
"""

from statistics import NormalDist

import numpy as np

from quickset.objectives.metrics import influence
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.registry import METRICS

LEVEL = 0.95
MOST_ACCELERATION = 0.2  # times the quantile, beyond which the approximation runs away


def influences_on(metric: str, rows: Outcomes) -> np.ndarray:
    """One for each row or, where rows come in groups that are not independent, for each group."""
    with np.errstate(all="ignore"):
        if rows.objective.target_names:
            each = influence.mean_over_targets(metric, rows)
        else:
            each = getattr(influence, metric)(rows)
    if rows.group is None:
        return each
    return np.bincount(rows.group, each)[np.bincount(rows.group) > 0]


def margins(influences: np.ndarray, level: float = LEVEL) -> tuple[float, float] | None:
    """What to add to an estimate for its lower and upper bounds; None if the rows cannot say."""
    count, largest = len(influences), float(np.abs(influences).max())
    if count < 2 or not 0 < largest < np.inf:
        return None
    scaled = influences / largest
    squares = scaled * scaled
    second, third, fourth = squares.sum(), (squares * scaled).sum(), (squares * squares).sum()
    error = largest * np.sqrt(second * count / (count - 1))
    # One over the degrees of freedom of that error, by Satterthwaite's rule.
    doubt = max((fourth / second**2 - 1 / count) / 2, 1 / (count - 1))
    z = NormalDist().inv_cdf((1 + level) / 2)
    t = z + (z**3 + z) / 4 * doubt + (5 * z**5 + 16 * z**3 + 3 * z) / 96 * doubt**2
    limit = MOST_ACCELERATION / max(t, 1)
    skew = np.clip(third / second**1.5 / 6, -limit, limit)
    low, high = (float(error * w / (1 - skew * w) ** 2) for w in (skew - t, skew + t))
    return min(low, 0.0), max(high, 0.0)


def interval_of(
    metric: str, value: float, influences: np.ndarray, level: float = LEVEL
) -> list[float] | None:
    if (found := margins(influences, level)) is None:
        return None
    least, most = METRICS[metric].bounds
    return [max(value + found[0], least), min(value + found[1], most)]
