"""Class weights and resampling, and the shift that takes probabilities back to the true priors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.frames.values import level_text
from quickset.engine.backend import TRAIN, UNDERSAMPLED
from quickset.objectives.objective import Sample
from quickset.runtime.errors import ParameterError, listing
from quickset.runtime.hashing import Purpose, uniform
from quickset.runtime.portable_math import log
from quickset.training.parameters import Settings
from quickset.training.rows.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Balance:
    roles: np.ndarray
    weight: np.ndarray | None
    prior_shift: np.ndarray | None = None
    label_weights: np.ndarray | None = None


def balance(data: Dataset, roles: np.ndarray, settings: Settings) -> Balance:
    """A row that resampling would copy k times gets k times its weight."""
    for name in ("class_sampling_factors", "max_after_balance_size"):
        if getattr(settings, name) is not None and not settings.balance_classes:
            raise ParameterError(f"{name} has no effect without balance_classes.", name)
    if not settings.balance_classes and settings.class_weight is None:
        return Balance(roles, data.targets.weight)
    assert data.targets.classes is not None
    rows, n_classes = np.flatnonzero(roles == TRAIN), len(data.targets.classes)
    codes = data.targets.target[rows]
    weight = np.ones(len(data)) if data.targets.weight is None else data.targets.weight.copy()
    before = Sample(codes, weight[rows], data.communicator).class_sizes(n_classes)
    label_weights = _class_weights(settings.class_weight, data.targets.classes, before)
    if label_weights is not None:
        weight[rows] *= label_weights[codes]
    if settings.balance_classes:
        copies = _copies(data, rows, settings)
        weight[rows] *= copies
        roles = roles.copy()
        roles[rows[copies == 0]] = UNDERSAMPLED
    after = Sample(codes, weight[rows], data.communicator).class_sizes(n_classes)
    shift = np.array([log(a / b) if b else 0.0 for a, b in zip(before, after, strict=True)])
    return Balance(roles, weight, shift[1:] - shift[0] if n_classes == 2 else shift, label_weights)


def _class_weights(given: Any, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    if given is None:
        return None
    if given == "balanced":
        return sizes.sum() / len(sizes) / np.where(sizes > 0, sizes, sizes.max())
    if isinstance(given, Mapping):
        by_text = {level_text(label): value for label, value in given.items()}
        texts = [level_text(label) for label in classes]
        if unknown := [label for label in given if level_text(label) not in texts]:
            message = f"class_weight names {listing(unknown)}; the classes are {listing(classes)}."
            raise ParameterError(message, "class_weight")
        given = [by_text.get(text, 1.0) for text in texts]
    return _one_per_class(given, "class_weight", classes)


def _one_per_class(given: Any, name: str, classes: np.ndarray) -> np.ndarray:
    values = given if isinstance(given, list | tuple) else [given]
    are_positive = all(isinstance(v, int | float | np.number) and 0 < v < 1e50 for v in values)
    if len(values) != len(classes) or not are_positive:
        raise ParameterError(
            f"{name} needs one number above 0 for each of the {len(classes)} classes "
            f"({listing(classes)}); got {given!r}.",
            name,
        )
    return np.array(values, np.float64)


def _copies(data: Dataset, rows: np.ndarray, settings: Settings) -> np.ndarray:
    """Each class is sampled systematically, so that it gets its share exactly and never none."""
    assert data.targets.classes is not None
    codes, n_classes, seed = data.targets.target[rows], len(data.targets.classes), settings.seed
    local = np.bincount(codes, minlength=n_classes)
    counts = data.communicator.sum(local)
    factors = counts.max() / np.maximum(counts, 1)
    if settings.class_sampling_factors is not None:
        given = settings.class_sampling_factors
        factors = _one_per_class(given, "class_sampling_factors", data.targets.classes)
    if settings.max_after_balance_size is not None:
        most = settings.max_after_balance_size * counts.sum()
        factors = factors * min(1.0, most / math.fsum(factors * counts))
    factors = np.maximum(factors, 1 / np.maximum(counts, 1))[codes]
    place = places_within(codes, local) + data.communicator.before(local)[codes]
    phase = uniform(seed, Purpose.BALANCING, np.arange(n_classes))[codes]
    return np.floor((place + 1) * factors + phase) - np.floor(place * factors + phase)


def places_within(codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's code."""
    places = np.empty(len(codes), np.int64)
    order = np.argsort(codes, kind="stable")
    places[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return places
