"""From raw scores to predictions and labels."""

import numpy as np

from quickset.model.model import Calibration, Model
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s


def predictions(
    model: Model, raw: np.ndarray, n_jobs: int | None = 1, may_overwrite: bool = False
) -> np.ndarray:
    """(rows, classes) for a classifier, (rows,) for one output, else (rows, outputs)."""
    if model.calibration is not None:
        raw, may_overwrite = _calibrated(model.calibration, raw), True
    values = model.objective.link.apply(raw, n_jobs, may_overwrite)
    return values[:, 0] if values.shape[1] == 1 else values


def label_codes(model: Model, probabilities: np.ndarray) -> np.ndarray:
    """Each row's position in `model.classes`; or, of several labels, whether it has each."""
    if model.target_names:
        return (probabilities >= model.threshold).astype(np.intp)
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] >= model.threshold).astype(np.intp)
    if model.label_weights is not None:
        probabilities = probabilities * model.label_weights
    return probabilities.argmax(axis=1)


def _calibrated(calibration: Calibration, raw: np.ndarray) -> np.ndarray:
    scores = np.array(raw, np.float64, order="C")
    _interpolate(calibration.scores, calibration.calibrated, scores)
    return scores


@kernel
def _interpolate(knots: Float64s, values: Float64s, scores: Float64s) -> None:
    """`numpy.interp` in place. NumPy's own may fuse its arithmetic on some processors."""
    last = len(knots) - 1
    for i in range(len(scores)):
        x, low, size = scores[i], 0, last + 1
        while size > 1:
            half = size >> 1
            low, size = low + (half if knots[low + half] <= x else 0), size - half
        if x <= knots[low] or low == last:
            scores[i] = values[low] if x == x else x
        else:
            slope = (values[low + 1] - values[low]) / (knots[low + 1] - knots[low])
            scores[i] = slope * (x - knots[low]) + values[low]
