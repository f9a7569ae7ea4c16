"""Labels as codes: of classes, groups or times, which every worker must code alike."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from quickset.data.frames.adapters import frame_columns, library_of
from quickset.data.frames.values import level_text
from quickset.data.frames.vector import Vector, object_array
from quickset.data.targets import labels_of
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import DataError, ParameterError, listing

NUMBERS = (int, float, np.number, np.bool_)
OTHER_LABELS = (bytes, Decimal, dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)


def classes_of(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """`labels_of`, with each class as it was given. Those that no model file holds are refused."""
    classes, codes = labels_of(values, name)
    dtype = getattr(values, "dtype", None)
    is_native = isinstance(dtype, np.dtype) and dtype.kind in "biufUM"
    if is_native or not len(classes) or str(dtype) in ("str", "string", "String"):
        return classes, codes
    given = _picked(values, _first_rows(codes, len(classes)))
    if given.dtype != object:
        return given if given.dtype.kind in "SmM" else classes, codes
    for label in given:
        if not isinstance(label, (str, *NUMBERS, *OTHER_LABELS)):
            raise DataError(
                f"{name} holds the label {label!r}, of type {type(label).__name__}, which a model "
                "cannot keep. Give text, numbers, booleans or dates, as with y.astype(str)."
            )
    is_text = all(isinstance(label, str) for label in given)
    is_numbers = all(isinstance(label, NUMBERS) for label in given)
    is_continuous = classes.dtype.kind == "f" and any(isinstance(x, Decimal) for x in given)
    is_numpy = all(isinstance(label, np.datetime64) for label in given)
    return classes if is_text or is_numbers or is_continuous or is_numpy else given, codes


def _first_rows(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Of each class. They are nearly always among the first few."""
    for head in (codes[:1000], codes):
        rows = np.full(n_classes + 1, -1)  # the last is for missing labels
        rows[head[::-1]] = np.arange(len(head))[::-1]
        if rows[:-1].min() >= 0:
            break
    return rows[:-1]


def _picked(values: Any, rows: np.ndarray) -> np.ndarray:
    """Some values of one column, before any is turned into a level."""
    if hasattr(values, "columns") and (frame := frame_columns(values)):
        values = frame[1][0]
    if isinstance(values, list | tuple) and not np.ndim(values[0]):
        return object_array([values[row] for row in rows])
    if not (library := library_of(values)):
        return np.ravel(values[rows] if isinstance(values, Vector) else np.asarray(values)[rows])
    taken = values[rows] if library == "polars" else values.take(rows)
    if library == "polars" and getattr(taken.dtype, "time_zone", None):
        return object_array(taken.to_list())
    if library == "pyarrow" and getattr(taken.type, "tz", None):
        return object_array(taken.to_pylist())
    return np.asarray(taken)


@dataclass(frozen=True, eq=False)
class Labels:
    classes: np.ndarray  # those of every worker
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def joined(
        cls,
        parts: Sequence["Labels"],
        name: str,
        communicator: Communicator = ALONE,
        read: Any = labels_of,
    ) -> "Labels":
        """This worker's parts end to end, coded by the labels of all workers' parts."""
        if len(parts) == 1 == communicator.size:
            return parts[0]
        everyone = communicator.gather([part.classes for part in parts])
        found = [classes for own in everyone for classes in own]
        kinds = {each.dtype.kind for each in found if len(each)}
        dtype = object if len(kinds) > 1 and not kinds <= set("iuf") else None
        filled = [np.asarray(each, dtype) for each in found if len(each)] or found
        classes, positions = read(np.concatenate(filled), name)
        tables = np.split(positions, np.cumsum([len(each) for each in found]))
        tables = tables[sum(map(len, everyone[: communicator.rank])) :]
        pairs = zip(tables, parts, strict=False)
        codes = [np.append(table, np.int32(-1))[part.codes] for table, part in pairs]
        return cls(classes, np.concatenate([np.zeros(0, np.int32), *codes]))

    def take(self, rows: np.ndarray, communicator: Communicator) -> "Labels":
        codes = self.codes[rows]
        occurs = communicator.sum(np.bincount(codes, minlength=len(self.classes))) > 0
        return Labels(self.classes[occurs], (np.cumsum(occurs, dtype=np.int32) - 1)[codes])


def declared_order(values: Any) -> list[str] | None:
    """The levels of an ordered categorical of pandas, Polars or Arrow, lowest first."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        levels = list(dtype.categories)  # type: ignore[union-attr]
    elif getattr(getattr(values, "type", None), "ordered", False):
        whole = values.combine_chunks() if hasattr(values, "combine_chunks") else values
        levels = whole.dictionary.to_pylist()
    else:
        return None
    return [level if isinstance(level, str) else str(level_text(level)) for level in levels]


def in_order(classes: np.ndarray, order: Any, is_needed: bool) -> np.ndarray:
    """`classes`, which are sorted, in the order of `order`. That may name others too."""
    if order is None:
        if is_needed and any(isinstance(label, str | bytes) for label in classes):
            raise ParameterError(
                f"The ordinal loss needs the order of {listing(classes)}. Give an ordered "
                "categorical target, or list the classes in class_order.",
                "class_order",
            )
        return classes
    given = order if isinstance(order, list | tuple) else [order]
    if any(isinstance(label, list | dict) for label in given):
        raise ParameterError(f"class_order must list classes; got {order!r}.", "class_order")
    places = {level_text(label): place for place, label in enumerate(given)}
    if len(places) < len(given):
        raise ParameterError("class_order names a class twice.", "class_order")
    if absent := [label for label in classes if level_text(label) not in places]:
        raise ParameterError(f"class_order lacks {listing(absent)}.", "class_order")
    return classes[np.argsort([places[level_text(label)] for label in classes])]
