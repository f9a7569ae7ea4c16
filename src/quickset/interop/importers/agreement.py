"""Checking that an imported model predicts what its source does."""

from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions, raw_scores
from quickset.objectives.links import IDENTITY, LOG, SORTED
from quickset.runtime.errors import DataError, ModelError, ParameterError

FLOAT32_STEP = float(np.finfo(np.float32).eps)


def check_agreement(model: Model, rows: Any, expected: Any, library: str) -> None:
    """`expected` is numbers or probabilities, those of the second of two classes, or labels."""
    try:
        scores = raw_scores(model, rows)
    except DataError as error:
        problem = f"cannot score the sample: {error}"
        raise ModelError(f"The import of this {library} model {problem}") from error
    found, expected = predictions(model, scores), np.asarray(expected)
    if not len(found) or expected.shape[:1] != found.shape[:1]:
        problem = "sample needs at least one row, and expected a prediction for each."
        raise ParameterError(problem, "sample")
    table = expected.reshape(len(found), -1)
    if model.classes is not None and table.shape[1] == 1:
        if table.dtype.kind != "f" or np.isin(table, model.classes).all():
            found = model.classes[label_codes(model, found)]
            return _refuse_any(found != table[:, 0], found, table[:, 0], library)
        found = found[:, 1] if len(model.classes) == 2 else found
    if found.size != table.size or table.dtype.kind not in "fiu":
        problem = f"must be numbers of shape {found.shape}, not {expected.shape}"
        raise ParameterError(f"The source's predictions for the sample {problem}.", "expected")
    slack = _rounding(model, scores)
    if model.objective.link not in (IDENTITY, SORTED):
        slack = slack * abs(table) + 4 * FLOAT32_STEP * (model.objective.link is not LOG)
    is_close = np.isclose(found.reshape(table.shape), table, rtol=0, atol=slack)
    _refuse_any(~is_close.all(axis=1), found, table.reshape(found.shape), library)


def _rounding(model: Model, scores: np.ndarray) -> float:
    """How far a raw score can drift when it is summed in float32, as XGBoost sums it."""
    size = max(abs(scores).max(), abs(model.intercept).max())
    size = size if model.objective.link in (IDENTITY, SORTED) else size + 1
    return 4 * FLOAT32_STEP * np.sqrt(model.forest.n_trees + 1) * size


def _refuse_any(is_off: np.ndarray, found: np.ndarray, expected: np.ndarray, library: str) -> None:
    if is_off.any():
        row = int(is_off.argmax())
        raise ModelError(
            f"The import disagrees with {library} on {is_off.sum():,} of {len(is_off):,} sample "
            f"rows: at position {row} it predicts {found[row]}, and {library} {expected[row]}. "
            "Check that the sample has the training columns, in their order and of their types, "
            "and any feature_names and categories that you gave."
        )
