"""Predictions as named columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from quickset.data.frames.values import level_text
from quickset.data.frames.vector import Vector
from quickset.model.model import Model
from quickset.model.prediction import label_codes


def prediction_columns(model: Model, predicted: np.ndarray) -> dict[str, Any]:
    """`prediction`, then p_<class> for each class; or one column for each predicted number."""
    if model.classes is not None:
        labels = model.classes[label_codes(model, predicted)]
        if model.classes.dtype.kind not in "iub" or np.isnan(predicted[:, 0]).any():
            codes = np.where(np.isnan(predicted[:, 0]), -1, label_codes(model, predicted))
            labels = Vector("category", codes.astype(np.int32), levels=model.classes)
        names = distinct_names(f"p_{level_text(label) or label}" for label in model.classes)
        return {"prediction": labels} | dict(zip(names, predicted.T.copy(), strict=True))
    if predicted.ndim == 1:
        return {"prediction": predicted}
    names = model.objective.prediction_names
    return dict(zip(distinct_names(names), predicted.T.copy(), strict=True))


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name that is in use gains underscores until it is free."""
    used, result = set(taken), []
    for name in names:
        while name in used:
            name += "_"
        used.add(name)
        result.append(name)
    return result
