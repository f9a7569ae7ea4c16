"""Telling that the validation rows are the training rows again, in any order."""

import numpy as np

from quickset.runtime.errors import ParameterError
from quickset.runtime.hashing import mix
from quickset.training.dataset import Dataset


def refuse_training_rows_as_validation(data: Dataset) -> None:
    """The features are read only if the targets are the same, which is quick to rule out."""
    if len(data) != 2 * data.n_train:
        return
    hashes = _bits(data.targets.target)
    if not _halves_match(hashes):
        return
    start = 0
    for chunk in data.chunks():
        rows = slice(start, start := start + len(chunk))
        for index in range(chunk.n_columns):
            hashes[rows] = mix(hashes[rows], _bits(chunk.column(index)))
    if _halves_match(hashes):
        raise ParameterError(
            "The validation rows are the training rows, so their scores would flatter the model. "
            "Give other rows, or use holdout_fraction or n_folds.",
            "validation",
        )


def _bits(values: np.ndarray) -> np.ndarray:
    """In single precision, since a copy in a text file may differ in its last bit."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)
    return np.where(np.isnan(single), -1, single.view(np.int32)).astype(np.int64)


def _halves_match(hashes: np.ndarray) -> bool:
    return np.array_equal(*np.sort(hashes.reshape(2, -1)))
