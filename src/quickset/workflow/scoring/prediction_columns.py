"""Predictions as named columns."""

from typing import Any

import numpy as np

from quickset.data.frames.vector import Vector
from quickset.data.names import distinct_names
from quickset.model.model import Model
from quickset.model.prediction import label_codes


def prediction_columns(model: Model, predicted: np.ndarray) -> dict[str, Any]:
    """`prediction`, then p_<class> for each class; or one column for each predicted number."""
    names = distinct_names(model.objective.prediction_names)
    numbers = dict(
        zip(names, [predicted] if predicted.ndim == 1 else predicted.T.copy(), strict=True)
    )
    if model.classes is None:
        return numbers
    labels = model.classes[label_codes(model, predicted)]
    if model.classes.dtype.kind not in "iub" or np.isnan(predicted[:, 0]).any():
        codes = np.where(np.isnan(predicted[:, 0]), -1, label_codes(model, predicted))
        labels = Vector("category", codes.astype(np.int32), levels=model.classes)
    return {"prediction": labels} | numbers
