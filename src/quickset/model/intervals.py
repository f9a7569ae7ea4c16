"""Prediction intervals from held-out errors, by split conformal prediction.

Rows are banded by their prediction and each band keeps its own errors, so that the width follows
the prediction and a rare count's interval includes zero. With the log link an error is a ratio.
With several quantiles, the lower bound starts from the lowest and the upper from the highest.

`Model.residual_quantiles` holds the number of bands, the edges between them, and then for each
band its lower errors and its upper errors, both from the outermost inwards. Of k such errors,
the i-th has i / 2k of the rows beyond it.
"""

import math
from numbers import Real

import numpy as np

from quickset.model.model import Model
from quickset.model.outputs import predictions
from quickset.runtime.errors import ModelError, ParameterError

MOST_BANDS = 10
ROWS_PER_BAND = 500
MOST_ERRORS_PER_TAIL = 500
SMALLEST_MEAN = 1e-150


def prediction_interval(model: Model, raw: np.ndarray, coverage: float = 0.9) -> np.ndarray:
    """(rows, 2): bounds that hold at least `coverage` of new targets, from raw scores."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ParameterError(f"coverage must be between 0 and 1; got {coverage!r}.", "coverage")
    if model.params.get("distribution") is not None:
        return np.column_stack(model.objective.frozen(predictions(model, raw)).interval(coverage))
    edges, errors = _unpacked(model)
    per_tail = errors.shape[2]
    place = math.floor((1 - coverage) * per_tail + 1e-9) - 1
    if place < 0:
        most = math.floor(1000 * (1 - 1 / per_tail) + 1e-9) / 1000
        message = f"This model's held-out errors support a coverage up to {most}, not {coverage}."
        raise ParameterError(message, "coverage")
    ends = _ends(model, raw)
    moves = errors[np.searchsorted(edges, ends.mean(axis=1), "right"), :, place]
    return np.sort(ends * moves if model.objective.link.is_multiplicative else ends + moves, axis=1)


def residual_quantiles(
    model: Model, raw: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """What `prediction_interval` needs, from rows that the scores' trees did not learn from."""
    ends = _ends(model, raw)
    if model.objective.link.is_multiplicative:
        errors = target[:, None] / np.maximum(ends, SMALLEST_MEAN)
    else:
        errors = target[:, None] - ends
    edges = _band_edges(ends.mean(axis=1))
    bands = np.searchsorted(edges, ends.mean(axis=1), "right")
    per_tail = min(MOST_ERRORS_PER_TAIL, (int(np.bincount(bands).min()) + 1) // 2)
    levels = np.arange(1, per_tail + 1) / (2 * per_tail)
    parts = [np.array([len(edges) + 1.0]), edges]
    for band in range(len(edges) + 1):
        rows = bands == band
        parts.append(_lower_tail(errors[rows, 0], weight[rows], levels))
        parts.append(-_lower_tail(-errors[rows, 1], weight[rows], levels))
    return np.concatenate(parts)


def _ends(model: Model, raw: np.ndarray) -> np.ndarray:
    """(rows, 2): the predictions that the lower and the upper bound start from."""
    return predictions(model, raw).reshape(raw.shape)[:, [0, -1]]


def _band_edges(centres: np.ndarray) -> np.ndarray:
    """Equal bands, merged where tied predictions would leave one thin."""
    ordered, n_rows = np.sort(centres), len(centres)
    count = min(MOST_BANDS, max(1, n_rows // ROWS_PER_BAND))
    edges, last_start = [], 0
    for edge in ordered[np.arange(1, count) * n_rows // count]:
        start = int(np.searchsorted(ordered, edge))
        if start - last_start >= ROWS_PER_BAND // 2:
            edges.append(edge)
            last_start = start
    return np.array(edges, np.float64)


def _lower_tail(errors: np.ndarray, weight: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each level, an error that a new one falls below with at most that probability."""
    order = np.argsort(errors, kind="stable")
    through = np.cumsum(weight[order])
    with_new_row = through[-1] * (1 + 1 / len(errors)) * (1 + 1e-12)
    places = np.searchsorted(through, levels * with_new_row, "right") - 1
    return errors[order[np.maximum(places, 0)]]


def _unpacked(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The bands' edges, and the errors as (bands, 2, errors per tail)."""
    packed = model.residual_quantiles
    if packed is None:
        message = "This model has no held-out errors. Fit it with prediction_intervals=True."
        raise ParameterError(message, "prediction_intervals")
    n_bands = int(packed[0]) if len(packed) else 0
    if not 0 < n_bands < len(packed) or (len(packed) - n_bands) % (2 * n_bands):
        raise ModelError("The model's residual quantiles are damaged.")
    return packed[1:n_bands], packed[n_bands:].reshape(n_bands, 2, -1)
