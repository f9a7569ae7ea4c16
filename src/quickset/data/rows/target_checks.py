"""Targets as they were given become numbers, part by part, and are checked as one table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.data.rows.index_order import IndexOrders
from quickset.data.rows.labels import Labels, classes_of
from quickset.data.rows.several_targets import has_several_columns, target_columns
from quickset.data.rows.source import Part
from quickset.data.targets import FIELDS, Targets, labels_of, lower_bounds, numbers_of
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import SHOWN, DataError, listing
from quickset.runtime.limits import MAX_CLASSES, MAX_ROWS

LARGEST_NUMBER = 1e100  # products of targets and weights, squared and summed, stay finite
IDENTIFIER_CLASSES = 100
Columns = dict[str, Any]  # numbers or Labels, for each field of Targets that was given


@dataclass(frozen=True, eq=False)
class CheckedTargets:
    """Of this worker's rows that count. A field is None on every worker or on none."""

    targets: Targets
    kept: np.ndarray | None  # their places among this worker's input, if any worker dropped one
    first_input: int  # the place of this worker's input among everyone's


def read_targets(
    parts: Iterable[Part],
    has_classes: bool,
    communicator: Communicator = ALONE,
    which: str = "",
    names: tuple[str, ...] = (),
) -> CheckedTargets:
    """Every worker calls this, with or without rows. `which` begins their name in messages.

    `names` are those that several targets must have, if that is known already.
    """
    found: dict[str, list[Any]] = defaultdict(list)
    n_input, orders = 0, IndexOrders()
    with communicator.together():
        for part in parts:
            n_input += part.n_rows
            check_row_limit(n_input, which)
            converted, names = _with_several_targets(part, which, names)
            for name, values in _converted(converted, has_classes, which, bool(names)).items():
                found[name].append(values)
            orders.add(part.X, part.targets)
    sizes = communicator.gather(n_input)
    names = max(communicator.gather(names), key=len)
    has_classes, are_labels = has_classes and not names, has_classes and bool(names)
    check_row_limit(sum(sizes), which)
    if not sum(sizes):
        raise DataError(f"The {which}data has 0 rows; it needs 1 to {MAX_ROWS:,}.")
    joined = {name: _joined(found.pop(name, []), name, communicator) for name in FIELDS}
    columns = {name: values for name, values in joined.items() if values is not None}
    del joined
    orders.warn(communicator, which)
    first, kept = sum(sizes[: communicator.rank]), None

    def reject(is_bad: np.ndarray, problem: str) -> None:
        problem = f"The {which}{problem}"
        reject_rows(is_bad, problem, lambda rows: (first + rows).tolist(), communicator)

    if "upper" in columns:
        columns["target"] = lower_bounds(columns["target"], columns["upper"])
    _check_values(columns, has_classes, reject)
    counts = Targets(**columns).rows_that_count()
    if any(communicator.gather(counts is not None)):
        kept = np.arange(n_input) if counts is None else np.flatnonzero(counts)
        if not communicator.count(len(kept)):
            raise DataError(f"Every {which}row's sample weight or exposure is zero.")
        for name, values in columns.items():
            is_labels = isinstance(values, Labels)
            columns[name] = values.take(kept, communicator) if is_labels else values[kept]
    classes = columns["target"].classes if has_classes else None
    numbers = {name: v.codes if isinstance(v, Labels) else v for name, v in columns.items()}
    return CheckedTargets(
        Targets(**numbers, classes=classes, names=names, are_labels=are_labels), kept, first
    )


def check_row_limit(n_rows: int, which: str = "") -> None:
    if n_rows > MAX_ROWS:
        raise DataError(f"The {which}data has {n_rows:,} rows or more; the limit is {MAX_ROWS:,}.")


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


def _with_several_targets(
    part: Part, which: str, names: tuple[str, ...]
) -> tuple[Part, tuple[str, ...]]:
    """With any several targets as one array, and their names."""
    y = part.targets.target
    if y is None or not part.n_rows or not (names or has_several_columns(y)):
        return part, names
    if not has_several_columns(y):
        raise DataError(f"The {which}y must have a column for each of {listing(names)}.")
    names, values = target_columns(y, f"{which}y", names)
    return part._replace(targets=replace(part.targets, target=values)), names


def _converted(part: Part, has_classes: bool, which: str, has_several: bool) -> Columns:
    y, columns = part.targets.target, {}
    if y is None:
        raise DataError(f"Fitting requires y to be passed, but the {which}target y is None.")
    if not part.n_rows:
        if hasattr(y, "__len__") and len(y):
            raise DataError(f"The {which}y has {len(y):,} rows, but X has 0.")
        return {}
    for name, values in part.targets.given().items():
        field, title = FIELDS[name], which + FIELDS[name].argument
        if name == "target" and has_several:
            pass
        elif name == "target" and has_classes:
            values = Labels(*classes_of(values, title))
        elif field.is_label:
            values = Labels(*labels_of(values, title))
        elif field.may_be_wide and np.ndim(values) == 2 and np.shape(values)[1] != 1:
            values = np.asarray(values, np.float64)
        else:
            values = numbers_of(values, which + _title(name))
        if len(values) != part.n_rows:
            raise DataError(f"The {title} has {len(values):,} rows, but X has {part.n_rows:,}.")
        columns[name] = values
    return columns


def _title(name: str) -> str:
    return "target y" if name == "target" else FIELDS[name].argument


def _joined(parts: list[Any], name: str, communicator: Communicator) -> Any:
    """A worker without rows learns from the others what its empty column looks like."""
    own = ["labels" if isinstance(part, Labels) else part.shape[1:] for part in parts[:1]]
    shapes = [shape for each in communicator.gather(own) for shape in each]
    if not shapes:
        return None
    if shapes[0] == "labels":
        return Labels.joined(
            parts, name, communicator, classes_of if name == "target" else labels_of
        )
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros((0, *shapes[0])), *parts])


def _check_values(
    columns: Columns, has_classes: bool, reject: Callable[[np.ndarray, str], None]
) -> None:
    for name, values in columns.items():
        title = _title(name)
        missing = f"{title} {'are' if title.endswith('s') else 'is'} missing (NaN or null)"
        if isinstance(values, Labels):
            reject(values.codes < 0, missing)
            continue
        if FIELDS[name].may_be_open:
            continue
        if not (name == "target" and values.ndim == 2):
            reject(np.isnan(values), missing)
        reject(np.abs(values) > LARGEST_NUMBER, f"{title} is infinite or too large")
        if FIELDS[name].is_size:
            reject(values < 0, f"{title} is negative")
    check_times(Targets(**columns), reject)
    if "exposure" in columns and not has_classes and columns["target"].ndim == 1:
        counts = columns.get("weight", 1.0) > 0
        is_impossible = (columns["exposure"] == 0) & (columns["target"] != 0) & counts
        reject(is_impossible, "exposure is zero, but the target is not,")


def check_times(targets: Targets, reject: Callable[[np.ndarray, str], None]) -> None:
    """Of censored targets. Rows without one are let pass."""
    if targets.is_censored:
        reject(targets.target < 0, "time is negative")
    if targets.event is not None:
        is_bad = (targets.event != 0) & (targets.event != 1) & ~np.isnan(targets.target)
        reject(is_bad, "event is neither 0 nor 1")
    if targets.upper is not None:
        reject(targets.target > targets.upper, "lower bound is above the upper")


def checked_classes(found: np.ndarray, n_rows: int, declared: int | None) -> np.ndarray:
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
    return classes
