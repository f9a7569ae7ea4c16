"""The columns that are not features: responses, weights, offsets, folds and groups."""

from typing import Any

import numpy as np

from quickset.data.frames.adapters import vector_of
from quickset.data.frames.values import level_text, unpadded
from quickset.data.frames.vector import Vector
from quickset.data.schema import Column
from quickset.data.schema.conversion import encode_vector
from quickset.runtime.errors import DataError, listing


def numbers_of(values: Any, name: str) -> np.ndarray:
    """Contiguous float64, with NaN for missing. It may be the caller's own array."""
    numbers = encode_vector(Column(name), vector_of(values, name), None)
    return np.ascontiguousarray(numbers, np.float64)


def labels_of(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels that occur, sorted and in their own dtype, and int32 codes; -1 is missing."""
    vector = vector_of(values, name).coded()
    used = np.flatnonzero(vector.level_counts())
    labels = vector.levels[used]
    try:
        classes, positions = np.unique(labels, return_inverse=True)
    except TypeError:  # numbers among strings
        classes, positions = np.unique(_texts(labels), return_inverse=True)
    table = np.full(len(vector.levels) + 1, -1, np.int32)
    table[used] = positions
    return classes, table.take(vector.data)


def codes_of(classes: Any, values: Any, name: str) -> np.ndarray:
    """Each value's int32 position in `classes`, matched as levels are; -1 is missing."""
    vector = vector_of(values, name).coded()
    known: dict[Any, int] = {None: -1}
    for code, label in enumerate(classes):
        known[level_text(label)] = code
    for truth, number in (("false", "0"), ("true", "1")):
        if (truth in known) != (number in known):
            known[truth] = known[number] = known.get(truth, known.get(number, -1))
    known.update((label, code) for code, label in enumerate(classes) if isinstance(label, str))
    texts = [label if isinstance(label, str) else level_text(label) for label in vector.levels]
    codes = [known.get(text if text in known else unpadded(text)) for text in texts]
    _refuse_unknown(vector, np.array([code is None for code in codes], bool), classes, name)
    return np.array([*(code or 0 for code in codes), -1], np.int32).take(vector.data)


def _texts(labels: np.ndarray) -> np.ndarray:
    return np.array([level_text(label) for label in labels], object)


def _refuse_unknown(vector: Vector, is_unknown: np.ndarray, classes: Any, name: str) -> None:
    if is_unknown.any() and (occurs := is_unknown & (vector.level_counts() > 0)).any():
        raise DataError(
            f"{name} holds labels that the model was not trained on: "
            f"{listing(vector.levels[occurs])}. Its classes are {listing(classes)}."
        )
