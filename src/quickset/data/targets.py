"""Targets: everything known for a row besides its features.

A new per-row field is declared here alone. Estimators, `train` and Dask pass it along unnamed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from quickset.data.frames.adapters import vector_of
from quickset.data.frames.values import level_text, unpadded
from quickset.data.frames.vector import Vector
from quickset.data.schema import Column
from quickset.data.schema.conversion import encode_vector
from quickset.runtime.errors import DataError, listing
from quickset.runtime.jit.array_math import logarithms
from quickset.runtime.lazy import lazy


@dataclass(frozen=True)
class TargetField:
    argument: str  # its name in `fit`
    option: str  # the option of `train` that names its column
    absent: float  # for rows that were given none
    is_size: bool = False  # it is never negative, and a row where it is zero does not count
    is_label: bool = False  # any values that sort, which become ranks; only training rows have it
    is_judged: bool = False  # a label that validation rows have too, coded among themselves
    may_be_open: bool = False  # missing or infinite where there is no bound
    may_be_wide: bool = False  # it may have a column for each output


@dataclass(frozen=True, eq=False)
class Targets:
    """A field is None, or has the rows along its first axis.

    Before `prepare`, fields are whatever the user gave. After it they are arrays, and `target`
    holds numbers or else positions in `classes`. Several targets are a column of numbers for each
    of `names`, with NaN where one is missing.
    """

    target: Annotated[Any, TargetField("y", "response", 0.0)] = None
    weight: Annotated[Any, TargetField("sample_weight", "weight_column", 1.0, is_size=True)] = None
    offset: Annotated[Any, TargetField("offset", "offset_column", 0.0, may_be_wide=True)] = None
    exposure: Annotated[Any, TargetField("exposure", "exposure_column", 1.0, is_size=True)] = None
    group: Annotated[Any, TargetField("groups", "group_column", -1, is_label=True)] = None
    time: Annotated[Any, TargetField("times", "time_column", -1, is_label=True)] = None
    query: Annotated[
        Any, TargetField("query", "query_column", -1, is_label=True, is_judged=True)
    ] = None
    position: Annotated[Any, TargetField("position", "position_column", 0.0)] = None
    # With either of these, the target is a time up to which the event had not come.
    event: Annotated[Any, TargetField("event", "event_column", 1.0)] = None
    upper: Annotated[Any, TargetField("upper", "upper_column", np.inf, may_be_open=True)] = None
    classes: np.ndarray | None = None
    names: tuple[str, ...] = ()
    are_labels: bool = False  # the several targets are to be classified

    @classmethod
    def of_arguments(cls, **arguments: Any) -> "Targets":
        """By the names that `fit` gives the fields."""
        given: dict[str, Any] = {k: arguments.get(each.argument) for k, each in FIELDS.items()}
        return cls(**given)

    @classmethod
    def concat(cls, parts: Sequence["Targets"]) -> "Targets":
        """End to end, with the classes of the first. Parts that lack a field get `absent`."""
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for name, like in {k: v for part in parts for k, v in part.given().items()}.items():
            arrays = [part._filled(name, like) for part in parts]
            if len({array.shape[1:] for array in arrays}) > 1:
                raise DataError(f"The {name} must have as many columns in every set of rows.")
            joined[name] = np.concatenate(arrays)
        return replace(parts[0], **joined)

    def _filled(self, name: str, like: np.ndarray) -> np.ndarray:
        if (values := getattr(self, name)) is not None:
            return values
        return np.full((len(self), *like.shape[1:]), FIELDS[name].absent, like.dtype)

    def __len__(self) -> int:
        return len(self.target)

    def given(self) -> dict[str, Any]:
        """The per-row fields that are not None."""
        return {name: values for name in FIELDS if (values := getattr(self, name)) is not None}

    def take(self, rows: slice | np.ndarray) -> "Targets":
        """The rows picked by a slice, positions or a mask."""
        return replace(self, **{name: values[rows] for name, values in self.given().items()})

    def rows_that_count(self) -> np.ndarray | None:
        """A mask of those with weight and exposure, or None if that is all of them."""
        sizes = [values > 0 for name, values in self.given().items() if FIELDS[name].is_size]
        return None if not sizes or (counts := np.all(sizes, axis=0)).all() else counts

    @property
    def strata(self) -> np.ndarray:
        """Small whole numbers, each of which folds and samples should spread evenly."""
        if self.is_censored:
            return (self.upper_bounds < np.inf).astype(np.int16)
        return np.zeros(len(self), np.int16) if self.classes is None else self.target

    def sizes(self) -> np.ndarray | None:
        """Each row's weight times its exposure, or None if it has neither."""
        factors = [values for name, values in self.given().items() if FIELDS[name].is_size]
        return np.prod(factors, axis=0) if factors else None

    @property
    def is_censored(self) -> bool:
        return self.event is not None or self.upper is not None

    @property
    def upper_bounds(self) -> np.ndarray:
        """Of censored times: by when each row's event had come, or else infinity."""
        if self.upper is None:
            return np.where(self.event == 1, self.target, np.inf)
        return np.where(np.isnan(self.upper), np.inf, self.upper)

    @property
    def has_offset(self) -> bool:
        return self.offset is not None or self.exposure is not None

    def offsetting_first_of(self, n_outputs: int) -> "Targets":
        """With any exposure, and any offset of one column, acting on the first output alone."""
        if not self.has_offset:
            return self
        offset = np.zeros((len(self), n_outputs))
        if self.offset is not None:
            given = np.atleast_2d(self.offset.T).T
            offset[:, : given.shape[1]] = given
        if self.exposure is not None:
            offset[:, 1:] -= logarithms(self.exposure)[:, None]
        return replace(self, offset=offset)

    @lazy
    def score_offset(self) -> np.ndarray | None:
        """What is added to raw scores: offset + log(exposure), as (1 or outputs, rows)."""
        offset = None if self.offset is None else np.atleast_2d(self.offset.T)
        if self.exposure is None:
            return offset
        return logarithms(self.exposure)[None] + (0.0 if offset is None else offset)


FIELDS: dict[str, TargetField] = {
    name: hint.__metadata__[0]
    for name, hint in Targets.__annotations__.items()
    if name not in ("classes", "names", "are_labels")
}
NO_TARGETS = Targets()


def numbers_of(values: Any, name: str) -> np.ndarray:
    """Contiguous float64, with NaN for missing. It may be the caller's own array."""
    numbers = encode_vector(Column(name), vector_of(values, name), None)
    return np.ascontiguousarray(numbers, np.float64)


def lower_bounds(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """One that is missing beside an upper bound is 0: the event came at some time before."""
    return np.where(np.isnan(lower) & np.isfinite(upper), 0.0, lower)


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
