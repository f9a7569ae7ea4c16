"""The classes of a run: as the table gave them, and those of training and held-out rows alike."""

import warnings
from dataclasses import replace

import numpy as np

from quickset.data.frames.table import Deferred, Table
from quickset.data.frames.values import level_text
from quickset.data.frames.vector import Vector
from quickset.data.rows.file_rows import TableRows
from quickset.data.rows.labels import NUMBERS, classes_of, declared_order
from quickset.data.rows.target_checks import checked_classes
from quickset.data.targets import Targets, codes_of
from quickset.reports.evaluation import HOLDOUT, VALIDATION
from quickset.runtime.errors import DataError, listing
from quickset.workflow.request import Request
from quickset.workflow.watcher import NoteWarning


def with_given_labels(table: Table, original: Table, response: str) -> Table:
    """A frame's classes stay what they were, such as dates, where a predictor's become numbers."""
    native, typed = original.natives[original.names.index(response)], table[response]
    if isinstance(native, Vector | Deferred):
        return table
    classes, codes = classes_of(native, response)
    # Text beside numbers is a class of its own only if the column did not prove to be numbers.
    plain = str if typed.kind == "category" else (str, *NUMBERS)
    if classes.dtype.kind not in "OSm" or (
        classes.dtype == object and all(isinstance(x, plain) for x in classes)
    ):
        return table
    given = Vector("category", np.where(typed.is_missing(), -1, codes), None, classes, "declared")
    return table.replacing({table.names.index(response): given})


def with_class_order(request: Request, original: Table, response: str) -> Request:
    """That of an ordered categorical, for the ordinal loss."""
    losses, params = request.params.get("loss"), request.params
    if "ordinal" not in (losses if isinstance(losses, list) else [losses]):
        return request
    native = original.natives[original.names.index(response)]
    order = params.get("class_order") or declared_order(native)
    return replace(request, params={**params, "class_order": order})


def coded(part: TableRows, classes: np.ndarray) -> TableRows:
    codes = codes_of(classes, part.targets.target, "y")
    return replace(part, targets=replace(part.targets, target=codes))


def classes_with_held_out(
    parts: list[TableRows], held_name: str, notes: list[str]
) -> np.ndarray | None:
    """The classes of both sets of rows, if the training rows lack some."""
    labels = [_counted(part.targets) for part in parts]
    trained, judged = (classes_of(each, "y")[0] for each in labels)
    checked_classes(trained, len(labels[0]), 2)
    advice = "Check how the classes are spelt."
    if held_name == HOLDOUT:
        advice = "The holdout is the last rows, so shuffle sorted data, or use n_folds."
    known, present = ({level_text(label) for label in each} for each in (trained, judged))
    new = [label for label in judged if level_text(label) not in known]
    absent = [label for label in trained if level_text(label) not in present]
    if trained.dtype == bool or judged.dtype == bool:  # these also match 0 and 1
        new, absent = (new, absent) if trained.dtype == judged.dtype else ([], [])
    problem = f"The training rows have none of class {listing(new)}, which the {held_name} has"
    if new and (len(trained) < 2 or (held_name == VALIDATION and len(new) == len(judged))):
        raise DataError(f"{problem}. {advice}")
    if new:
        warn_in_notes(notes, f"{problem}, so the model never predicts it. {advice}")
    elif absent and held_name == HOLDOUT:
        warn_in_notes(notes, f"The holdout has no row of class {listing(absent)}. {advice}")
    if not new:
        return None
    dtype = None if trained.dtype.kind == judged.dtype.kind else object
    classes = classes_of(np.concatenate([trained, new], dtype=dtype), "y")[0]
    return checked_classes(classes, sum(map(len, labels)), None)


def _counted(given: Targets) -> Vector:
    return given.target if given.weight is None else given.target[given.weight > 0]


def warn_in_notes(notes: list[str], message: str, depth: int = 6) -> None:
    """`depth` reaches the caller of `train` or `grid`."""
    notes.append(message)
    warnings.warn(message, NoteWarning, stacklevel=depth)
