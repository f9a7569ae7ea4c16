"""Held-out rows that are training rows again, and so would flatter the model."""

from functools import reduce

import numpy as np

from quickset.data.matrix import Matrix
from quickset.runtime.errors import ParameterError
from quickset.runtime.hashing import mix
from quickset.training.rows.copies import copies_in
from quickset.training.rows.dataset import Dataset


def refuse_training_rows_as_validation(data: Dataset) -> None:
    """The features are read only if the targets are the same, which is quick to rule out."""
    if len(data) != 2 * data.n_train:
        return
    hashes = reduce(mix, _bits(np.atleast_2d(data.targets.target.T)))
    if not _halves_match(hashes):
        return
    if _halves_match(mix(hashes, np.concatenate(data.by_chunk(_row_hashes)))):
        raise ParameterError(
            "The validation rows are the training rows, so their scores would flatter the model. "
            "Give other rows, or use holdout_fraction or n_folds.",
            "validation",
        )


def held_out_copies(data: Dataset) -> np.ndarray:
    """A mask of the held-out rows that copy a training row, and not by chance."""
    copies = copies_in(Dataset(data.schema, data.sources, data.targets, len(data)))
    if copies is None:
        return np.zeros(len(data) - data.n_train, bool)
    is_copy = copies.originals[data.n_train :] < data.n_train
    if is_copy.all():
        raise ParameterError(
            "Every row of the holdout is a copy of a training row, so none can judge the model. "
            "Drop the copies, or use n_folds, which keeps them together.",
            "holdout_fraction",
        )
    return is_copy


def _row_hashes(chunk: Matrix) -> np.ndarray:
    hashes = np.zeros(len(chunk), np.int64)
    for index in range(chunk.n_columns):
        hashes = mix(hashes, _bits(chunk.column(index)))
    return hashes


def _bits(values: np.ndarray) -> np.ndarray:
    """In single precision, since a copy in a text file may differ in its last bit."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)
    return np.where(np.isnan(single), -1, single.view(np.int32)).astype(np.int64)


def _halves_match(hashes: np.ndarray) -> bool:
    return np.array_equal(*np.sort(hashes.reshape(2, -1)))
