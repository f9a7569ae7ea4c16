"""Training and validation rows, checked and encoded once for any number of fits."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from quickset.data.binning import BinRules, choose_bins, sample_rows
from quickset.data.encoding import encode, learn_schema, row_count, take_rows
from quickset.data.matrix import Matrix
from quickset.data.panels import BinnedRows, Storage, bin_rows
from quickset.data.schema import Schema
from quickset.data.targets import codes_of, labels_of, numbers_of
from quickset.model.model import Model
from quickset.runtime.errors import DataError, listing
from quickset.runtime.limits import MAX_CLASSES, MAX_ROWS
from quickset.training.parameters import Task
from quickset.training.peers import ALONE, Peers

LARGEST_NUMBER = 1e100  # products of targets and weights, squared and summed, stay finite
IDENTIFIER_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows as a user gives them. `groups` and `times` guide the folds that a fit makes itself."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    exposure: Any = None
    groups: Any = None
    times: Any = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """This worker's training rows, then its validation rows. Rows of weight zero are gone."""

    schema: Schema
    classes: np.ndarray | None
    chunks: Callable[[], Iterable[Matrix]]  # the rows in order, afresh at each call
    n_train: int
    target: np.ndarray  # numbers, or positions in `classes`
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None  # (1 or outputs, rows), log(exposure) included
    exposure: np.ndarray | None = None
    groups: np.ndarray | None = None  # of training rows, like `times`: ranks from 0
    times: np.ndarray | None = None
    kept: np.ndarray | None = None  # each training row's place in the input, if any was dropped
    is_sparse: bool = False
    peers: Peers = ALONE
    _binned: dict[Any, BinnedRows] = field(default_factory=dict)
    _binning: threading.Lock = field(default_factory=threading.Lock)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @cached_property
    def first_row(self) -> int:
        """The place of this worker's first training row among all of them."""
        return int(self.peers.before(np.array(self.n_train)))

    @cached_property
    def total_train(self) -> int:
        return self.peers.count(self.n_train)

    @cached_property
    def total_rows(self) -> int:
        return self.peers.count(len(self))

    def row_names(self, rows: np.ndarray) -> list[Any]:
        """Rows as the user would count them, for messages."""
        first = self.first_row
        return [
            f"validation {row - self.n_train}"
            if row >= self.n_train
            else int(first + (row if self.kept is None else self.kept[row]))
            for row in rows
        ]

    def column(self, index: int) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(chunk.column(index) for chunk in self.chunks())])

    def binned(self, rules: BinRules, low_memory: bool, n_threads: int) -> BinnedRows:
        with self._binning:
            if (rules, low_memory) not in self._binned:
                self._binned[rules, low_memory] = self._bin(rules, low_memory, n_threads)
            return self._binned[rules, low_memory]

    def _bin(self, rules: BinRules, low_memory: bool, n_threads: int) -> BinnedRows:
        wanted = sample_rows(self.total_train, rules) - self.first_row
        wanted, pieces, start = wanted[(wanted >= 0) & (wanted < self.n_train)], [], 0
        for chunk in self.chunks():
            rows = wanted[slice(*np.searchsorted(wanted, [start, start + len(chunk)]))] - start
            if len(rows):
                pieces.append(chunk if len(rows) == len(chunk) else chunk.take(rows))
            start += len(chunk)
        sample = Matrix.stacked([piece for part in self.peers.gather(pieces) for piece in part])
        bins = choose_bins(self.schema, sample, self.total_train, rules, n_threads)
        del sample, pieces
        is_exact = rules.max_bins is None
        storage = Storage(len(self), self.total_train, self.is_sparse, is_exact, low_memory)
        return bin_rows(self.chunks(), bins, storage, n_threads)


def reject_rows(
    is_bad: np.ndarray, problem: str, names: Callable[[np.ndarray], Sequence[Any]] | None = None
) -> None:
    if is_bad.any():
        rows = np.flatnonzero(is_bad.reshape(len(is_bad), -1).any(axis=1))
        shown = [*names(rows[:10]), *rows[10:]] if names else rows
        raise DataError(f"{problem} in rows {listing(shown)} (counting from 0).")


def prepare(
    training: Observations,
    task: Task,
    options: Mapping[str, Any],
    validation: Observations | None = None,
    checkpoint: Model | None = None,
) -> Dataset:
    """Check and encode the rows. A checkpoint's columns and classes must be theirs."""
    given, kept = checked_rows(training, task)
    if checkpoint is None:
        schema, features = learn_schema(given.X, options["categorical_features"])
    else:
        schema = checkpoint.schema
        check_same_columns(schema, learn_schema(take_rows(given.X, np.arange(1)))[0])
        features = encode(schema, given.X)
    classes, target = None, given.y
    if task == "classification":
        classes = checked_classes(given.y.classes, len(features), options["n_classes"], checkpoint)
        target = class_codes(classes, given.y)
    chunks, parts = [features], [replace(given, y=target)]
    if validation is not None:
        held, _ = checked_rows(validation, task, "validation ")
        chunks.append(encode(schema, held.X))
        parts.append(held if classes is None else replace(held, y=class_codes(classes, held.y)))
    return Dataset(
        schema,
        classes,
        lambda: chunks,
        len(features),
        groups=_ranks(given.groups, "groups"),
        times=_ranks(given.times, "times"),
        kept=kept,
        is_sparse=features.is_sparse,
        **joined_outcomes(parts),
    )


@dataclass(frozen=True, eq=False)
class Labels:
    classes: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        return Labels(self.classes[present], codes)


def checked_rows(
    given: Observations, task: Task, which: str = ""
) -> tuple[Observations, np.ndarray | None]:
    """The rows that count, with arrays for their numbers, and their places if some do not."""
    if given.y is None:
        raise DataError(f"Fitting requires y to be passed, but the {which}target y is None.")
    n_rows = row_count(given.X)
    if not 0 < n_rows <= MAX_ROWS:
        raise DataError(f"The {which}data has {n_rows:,} rows; it needs 1 to {MAX_ROWS:,}.")
    y: Any
    if task == "classification":
        y = Labels(*labels_of(given.y, f"{which}y"))
        reject_rows(y.codes < 0, f"The {which}target y is missing (NaN or null)")
    else:
        y = _numbers(given.y, f"{which}target y")
    weight = _numbers(given.sample_weight, f"{which}sample_weight", at_least_zero=True)
    exposure = _numbers(given.exposure, f"{which}exposure", at_least_zero=True)
    arrays = {"y": y, "sample_weight": weight, "exposure": exposure}
    arrays["offset"] = _numbers(given.offset, f"{which}offset")
    arrays |= {name: getattr(given, name) for name in ("groups", "times")}
    for name, values in arrays.items():
        if values is not None and len(values) != n_rows:
            raise DataError(f"The {which}{name} has {len(values):,} rows, but X has {n_rows:,}.")
    counts = np.ones(n_rows, bool) if weight is None else weight > 0
    if exposure is not None and task == "regression":
        is_impossible = counts & (exposure == 0) & (y != 0)
        reject_rows(is_impossible, f"The {which}target is not zero although the exposure is")
        counts &= exposure > 0
    if counts.all():
        return Observations(given.X, **arrays), None
    if not counts.any():
        raise DataError(f"Every {which}row's sample weight or exposure is zero.")
    kept = np.flatnonzero(counts)
    for name in ("groups", "times"):
        arrays[name] = _ranks(arrays[name], name)
    taken = {name: None if values is None else values[kept] for name, values in arrays.items()}
    return Observations(take_rows(given.X, kept), **taken), kept


def _numbers(values: Any, name: str, at_least_zero: bool = False) -> Any:
    if values is None:
        return None
    is_table = name.endswith("offset") and np.ndim(values) == 2
    numbers = np.asarray(values, np.float64) if is_table else numbers_of(values, name)
    reject_rows(np.isnan(numbers), f"The {name} is missing (NaN or null)")
    reject_rows(np.abs(numbers) > LARGEST_NUMBER, f"The {name} is infinite or too large")
    if at_least_zero:
        reject_rows(numbers < 0, f"The {name} is negative")
    return numbers


def _ranks(values: Any, name: str) -> np.ndarray | None:
    if values is None:
        return None
    codes = labels_of(values, name)[1]
    reject_rows(codes < 0, f"The {name} are missing")
    return codes


def checked_classes(
    found: np.ndarray, n_rows: int, declared: int | None, checkpoint: Model | None
) -> np.ndarray:
    if found.dtype.kind == "f" and not (np.isfinite(found) & (found == np.round(found))).all():
        fractions = found[~np.isfinite(found) | (found != np.round(found))]
        raise DataError(
            f"Unknown label type: the target is continuous, with fractional or infinite values "
            f"such as {listing(fractions[:3])}, so it cannot be classified. Use regression."
        )
    if len(found) > MAX_CLASSES or len(found) > max(IDENTIFIER_CLASSES, n_rows // 2):
        raise DataError(
            f"The target has {len(found):,} classes in {n_rows:,} rows, so it looks like an "
            f"identifier or a quantity. The limit is {MAX_CLASSES:,} classes, of two rows on "
            f"average. Choose another response, or regression."
        )
    classes = found if declared is None else np.arange(declared)
    if len(classes) < 2:
        raise DataError(f"The target has only one class, {listing(classes)}; it needs two.")
    if checkpoint is not None:
        before = [] if checkpoint.classes is None else checkpoint.classes.tolist()
        if before != classes.tolist():
            raise DataError(
                f"The checkpoint's classes ({listing(before) or 'none'}) are not the data's "
                f"({listing(classes)})."
            )
    return classes


def class_codes(classes: np.ndarray, labels: Labels) -> np.ndarray:
    return codes_of(classes, labels.classes, "y").astype(np.int16)[labels.codes]


def check_same_columns(before: Schema, now: Schema) -> None:
    if before.named and now.named:
        changed = sorted(set(before.names) ^ set(now.names))
        if changed:
            raise DataError(f"The columns differ from the checkpoint's: {listing(changed)}.")
    elif len(before) != len(now):
        raise DataError(f"The data has {len(now)} columns, but the checkpoint has {len(before)}.")


def joined_outcomes(parts: Sequence[Observations]) -> dict[str, Any]:
    """Dataset's per-row fields, from checked training rows and perhaps validation rows."""
    if len({part.offset is None and part.exposure is None for part in parts}) > 1:
        raise DataError("Give an offset or exposure for both training and validation, or neither.")

    def joined(arrays: list[Any], absent: float) -> Any:
        if all(array is None for array in arrays):
            return None
        pairs = zip(parts, arrays, strict=True)
        filled = [np.full(len(part.y), absent) if array is None else array for part, array in pairs]
        return filled[0] if len(filled) == 1 else np.concatenate(filled)

    offset = joined([part.offset for part in parts], 0.0)
    exposure = joined([part.exposure for part in parts], 1.0)
    if offset is not None:
        offset = np.atleast_2d(offset.T)
    if exposure is not None:
        offset = np.log(exposure)[None] + (0.0 if offset is None else offset)
    weight = joined([part.sample_weight for part in parts], 1.0)
    if weight is not None and (weight == 1).all():
        weight = None
    target = joined([part.y for part in parts], 0.0)
    return {"target": target, "weight": weight, "offset": offset, "exposure": exposure}
