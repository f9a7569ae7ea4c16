"""Offsets and exposures given at prediction."""

from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.jit.array_math import logarithms


def row_offsets(model: Model, n_rows: int, offset: Any, exposure: Any) -> np.ndarray | None:
    """offset + log(exposure) as (rows,) or (rows, outputs), or None where neither is given."""
    offsets = _as_given(model, n_rows, offset, exposure)
    if offsets is None or not model.objective.link.has_shape_outputs:
        return offsets
    if offsets.ndim == 2:
        return offsets
    return np.pad(offsets[:, None], ((0, 0), (0, model.n_outputs - 1)))


def _as_given(model: Model, n_rows: int, offset: Any, exposure: Any) -> np.ndarray | None:
    if offset is None and exposure is None:
        if model.needs_offset:
            raise DataError(_missing_offset(model))
        return None
    offsets = None if offset is None else _per_row(offset, "offset", n_rows, model.n_outputs)
    if exposure is None:
        return offsets
    if not model.objective.link.is_multiplicative:
        raise ParameterError(
            f"exposure needs a model with the log link, and this one has the {model.link} link. "
            "Use offset to add to the raw score.",
            "exposure",
        )
    exposures = _per_row(exposure, "exposure", n_rows, 1)
    for row in np.flatnonzero(exposures < 0)[:1]:
        raise DataError(
            f"exposure must not be negative, but row {row} has {exposures[row]} (counting from 0)."
        )
    logs = logarithms(exposures)
    if offsets is not None and offsets.ndim == 2 and model.objective.link.has_shape_outputs:
        return np.column_stack([offsets[:, 0] + logs, offsets[:, 1:]])
    return logs if offsets is None else np.ascontiguousarray((offsets.T + logs).T)


def _missing_offset(model: Model) -> str:
    if model.objective.link.is_multiplicative:
        return (
            "This model was trained with an offset or exposure, so it needs one to predict. "
            "Give offset or exposure; exposure=1 asks for the rate."
        )
    return (
        "This model was trained with an offset, so it needs one to predict. "
        "Give offset; offset=0 asks for the prediction without it."
    )


def _per_row(values: Any, name: str, n_rows: int, n_outputs: int) -> np.ndarray:
    try:
        given = np.asarray(values)
        if given.dtype.kind in "cmM":
            raise TypeError(f"it holds {given.dtype}")
        numbers = np.asarray(given, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold only numbers ({error}).") from None
    if numbers.ndim == 0:
        numbers = np.full(n_rows, numbers)
    elif numbers.shape == (n_rows, 1):
        numbers = numbers[:, 0]
    elif numbers.shape not in ((n_rows,), (n_rows, n_outputs)):
        per_output = f", or {n_outputs} for each row" if n_outputs > 1 else ""
        raise DataError(
            f"{name} must be one number, or one for each of the {n_rows:,} rows{per_output}; "
            f"its shape is {numbers.shape}."
        )
    if not np.isfinite(numbers).all():
        place = tuple(np.argwhere(~np.isfinite(numbers))[0])
        raise DataError(
            f"{name} must be finite, but row {place[0]} has {numbers[place]} (counting from 0)."
        )
    return numbers
