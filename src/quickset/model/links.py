"""From raw scores to predictions and labels."""

import numpy as np

from quickset.model.model import Model


def predictions(model: Model, raw: np.ndarray) -> np.ndarray:
    if model.calibration is not None:
        raw = np.interp(raw, model.calibration.scores, model.calibration.calibrated)
    if model.link == "log":
        raw = np.exp(raw)
    elif model.link == "logit":
        raw = np.exp(-np.logaddexp(0, -raw if model.classes is None else raw * [1, -1]))
    elif model.link == "softmax":
        raw = np.exp(raw - raw.max(axis=1, keepdims=True))
        raw /= raw.sum(axis=1, keepdims=True)
    elif model.link == "sorted":
        raw = np.sort(raw, axis=1)
    return raw[:, 0] if raw.shape[1] == 1 else raw


def label_codes(model: Model, probabilities: np.ndarray) -> np.ndarray:
    """Each row's position in `model.classes`."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] >= model.threshold).astype(np.intp)
    if model.label_weights is not None:
        probabilities = probabilities * model.label_weights
    return probabilities.argmax(axis=1)
