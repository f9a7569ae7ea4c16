"""Held-out rows that are training rows again, and so would flatter the model."""

import math
from functools import partial

import numpy as np

from quickset.data.matrix import Matrix
from quickset.runtime.errors import ParameterError
from quickset.runtime.hashing import mix
from quickset.training.rows.copies import copies_in, row_keys
from quickset.training.rows.dataset import Dataset

DEVIATIONS = 5  # above the copies that chance would give


def copies_in_validation(data: Dataset) -> np.ndarray:
    """A mask of the validation rows that copy a training row, if chance cannot explain so many.

    A new row repeats a training row about as often as the training rows repeat each other.
    """
    # In single precision, since a copy that went through a text file may differ in its last bit.
    keys_of = partial(row_keys, precision=np.float32)
    targets = Matrix(data.targets.target.reshape(len(data), -1).astype(np.float64))
    keys = mix(keys_of(targets), np.concatenate(data.by_chunk(keys_of)))
    training, held = np.sort(keys[: data.n_train]), keys[data.n_train :]
    is_copy = training[np.searchsorted(training, held) % len(training)] == held
    repeats = np.diff(training) == 0
    chance = (np.count_nonzero(np.append(repeats, False) | np.append(False, repeats)) + 1) / (
        len(training) + 1
    )
    expected = chance * len(held)
    are_many = is_copy.sum() > expected + DEVIATIONS * math.sqrt(expected * (1 - chance) + 1)
    if (are_many and is_copy.all()) or np.array_equal(training, np.sort(held)):
        raise ParameterError(
            "The validation rows are the training rows, or some of them, so their scores would "
            "flatter the model. Give other rows, or use holdout_fraction or n_folds.",
            "validation",
        )
    return is_copy & are_many


def copies_in_holdout(data: Dataset) -> np.ndarray:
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
