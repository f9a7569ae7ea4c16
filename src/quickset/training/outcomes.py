"""Everything about the rows but their features: read piece by piece, and checked as one table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from quickset.data.schema.encoding import row_count, take_rows
from quickset.data.targets import codes_of, labels_of, numbers_of
from quickset.model.model import Model
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import SHOWN, DataError, listing
from quickset.runtime.limits import MAX_CLASSES, MAX_ROWS
from quickset.training.parameters import Task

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


OUTCOMES = tuple(each.name for each in fields(Observations))[1:]


@dataclass(frozen=True, eq=False)
class Labels:
    classes: np.ndarray  # those of every worker
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def joined(cls, parts: Sequence["Labels"], name: str, communicator: Communicator) -> "Labels":
        """This worker's parts end to end, coded by the labels of all workers' parts."""
        if len(parts) == 1 == communicator.size:
            return parts[0]
        everyone = communicator.gather([part.classes for part in parts])
        found = [classes for own in everyone for classes in own]
        kinds = {each.dtype.kind for each in found if len(each)}
        dtype = object if len(kinds) > 1 and not kinds <= set("iuf") else None
        filled = [np.asarray(each, dtype) for each in found if len(each)] or found
        classes, positions = labels_of(np.concatenate(filled), name)
        tables = np.split(positions, np.cumsum([len(each) for each in found]))
        tables = tables[sum(map(len, everyone[: communicator.rank])) :]
        pairs = zip(tables, parts, strict=False)
        codes = [np.append(table, np.int32(-1))[part.codes] for table, part in pairs]
        return cls(classes, np.concatenate([np.zeros(0, np.int32), *codes]))

    def take(self, rows: np.ndarray, communicator: Communicator) -> "Labels":
        codes = self.codes[rows]
        occurs = communicator.sum(np.bincount(codes, minlength=len(self.classes))) > 0
        return Labels(self.classes[occurs], (np.cumsum(occurs, dtype=np.int32) - 1)[codes])


@dataclass(frozen=True, eq=False)
class Outcomes:
    """This worker's rows that count. A field is None on every worker or on none."""

    y: Any  # numbers or Labels
    sample_weight: np.ndarray | None
    offset: np.ndarray | None
    exposure: np.ndarray | None
    groups: Labels | None
    times: Labels | None
    kept: np.ndarray | None  # their places among this worker's input, if any worker dropped one
    first_input: int  # the place of this worker's input among everyone's
    n_input: int


def reject_rows(
    is_bad: np.ndarray,
    problem: str,
    names: Callable[[np.ndarray], Sequence[Any]] = np.ndarray.tolist,
    communicator: Communicator = ALONE,
) -> None:
    """Every worker raises the same error if any has a bad row."""
    rows = np.flatnonzero(is_bad.any(axis=1) if is_bad.ndim == 2 else is_bad)
    found = communicator.gather((len(rows), names(rows[:SHOWN])))
    if count := sum(count for count, _ in found):
        shown = [name for _, own in found for name in own][:SHOWN]
        rest = f" and {count - SHOWN:,} more" * (count > SHOWN)
        raise DataError(f"{problem} in rows {listing(shown)}{rest} (counting from 0).")


def read_outcomes(
    pieces: Iterable[Observations],
    task: Task,
    visit: Callable[[Any], None],
    communicator: Communicator = ALONE,
    which: str = "",
) -> Outcomes:
    """One pass over the pieces, in which `visit` receives the features of the rows that count."""
    parts: dict[str, list[Any]] = defaultdict(list)
    n_input = 0
    with communicator.together():
        for piece in pieces:
            if n_rows := _checked_length(piece, which):
                columns = _converted(piece, task, n_rows, which)
                counts = _rows_that_count(columns, task)
                visit(piece.X if counts is None else take_rows(piece.X, np.flatnonzero(counts)))
                for name, values in columns.items():
                    parts[name].append(values)
                n_input += n_rows
    sizes = communicator.gather(n_input)
    if not 0 < sum(sizes) <= MAX_ROWS:
        raise DataError(f"The {which}data has {sum(sizes):,} rows; it needs 1 to {MAX_ROWS:,}.")
    columns = {name: _joined(parts.pop(name, []), name, communicator) for name in OUTCOMES}
    first, kept = sum(sizes[: communicator.rank]), None

    def reject(is_bad: np.ndarray, problem: str) -> None:
        reject_rows(
            is_bad, f"The {which}{problem}", lambda rows: (first + rows).tolist(), communicator
        )

    _check_values(columns, task, reject)
    counts = _rows_that_count(columns, task)
    if any(communicator.gather(counts is not None)):
        kept = np.arange(n_input) if counts is None else np.flatnonzero(counts)
        if not communicator.count(len(kept)):
            raise DataError(f"Every {which}row's sample weight or exposure is zero.")
        for name, values in columns.items():
            if values is not None:
                is_labels = isinstance(values, Labels)
                columns[name] = values.take(kept, communicator) if is_labels else values[kept]
    return Outcomes(**columns, kept=kept, first_input=first, n_input=n_input)


def _checked_length(piece: Observations, which: str) -> int:
    if piece.y is None:
        raise DataError(f"Fitting requires y to be passed, but the {which}target y is None.")
    n_rows = row_count(piece.X)
    if not n_rows and hasattr(piece.y, "__len__") and len(piece.y):
        raise DataError(f"The {which}y has {len(piece.y):,} rows, but X has 0.")
    return n_rows


def _converted(piece: Observations, task: Task, n_rows: int, which: str) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name in OUTCOMES:
        if (values := getattr(piece, name)) is None:
            continue
        if name in ("groups", "times") or (name == "y" and task == "classification"):
            values = Labels(*labels_of(values, which + name))
        elif name == "offset" and np.ndim(values) == 2:
            values = np.asarray(values, np.float64)
        else:
            values = numbers_of(values, which + _title(name))
        if len(values) != n_rows:
            raise DataError(f"The {which}{name} has {len(values):,} rows, but X has {n_rows:,}.")
        columns[name] = values
    return columns


def _title(name: str) -> str:
    return "target y" if name == "y" else name


def _rows_that_count(columns: dict[str, Any], task: Task) -> np.ndarray | None:
    """A mask, or None for all rows."""
    names = ("sample_weight", "exposure") if task == "regression" else ("sample_weight",)
    counts = np.all([columns[name] > 0 for name in names if columns.get(name) is not None], axis=0)
    return None if counts.all() else counts


def _joined(parts: list[Any], name: str, communicator: Communicator) -> Any:
    """A worker without rows learns from the others what its empty column looks like."""
    own = ["labels" if isinstance(part, Labels) else part.shape[1:] for part in parts[:1]]
    shapes = [shape for each in communicator.gather(own) for shape in each]
    if not shapes:
        return None
    if shapes[0] == "labels":
        return Labels.joined(parts, name, communicator)
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros((0, *shapes[0])), *parts])


def _check_values(
    columns: dict[str, Any], task: Task, reject: Callable[[np.ndarray, str], None]
) -> None:
    for name, values in columns.items():
        missing = f"{_title(name)} {'are' if name.endswith('s') else 'is'} missing (NaN or null)"
        if isinstance(values, Labels):
            reject(values.codes < 0, missing)
        elif values is not None:
            reject(np.isnan(values), missing)
            reject(np.abs(values) > LARGEST_NUMBER, f"{_title(name)} is infinite or too large")
            if name in ("sample_weight", "exposure"):
                reject(values < 0, f"{name} is negative")
    weight, exposure = columns["sample_weight"], columns["exposure"]
    if exposure is not None and task == "regression":
        is_impossible = (exposure == 0) & (columns["y"] != 0) & (weight is None or weight > 0)
        reject(is_impossible, "target is not zero although the exposure is")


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


def joined_outcomes(parts: Sequence[Outcomes], communicator: Communicator) -> dict[str, Any]:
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
    if weight is not None and not communicator.count((weight != 1).any()):
        weight = None
    target = joined([part.y for part in parts], 0.0)
    return {"target": target, "weight": weight, "offset": offset, "exposure": exposure}
