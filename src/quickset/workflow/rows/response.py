"""Whether a response holds classes or numbers, and whether it can be learnt at all."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.frames.vector import Vector
from quickset.data.rows.several_targets import target_columns
from quickset.objectives.registry import LOSSES, Task
from quickset.runtime.errors import DataError, ParameterError, listing
from quickset.training.parameters import PARAMETERS
from quickset.workflow.options import RunOptions

MOST_CODED_CLASSES = 30
ROWS_PER_CODED_CLASS = 5


def without_missing_class(y: Vector, classes: Any = None) -> Vector:
    """NA in a response is no answer, unless it is one of several codes, such as EU and NA.

    `classes` are those of training, where it is over.
    """
    if y.kind != "category" or y.told_kind != "category":
        return y
    is_na = np.array([*(level == "NA" for level in y.levels.tolist()), False])
    if not is_na.any():
        return y
    if classes is None:
        used = y.levels[np.flatnonzero(y.level_counts())]
        is_class = all(re.fullmatch("(?!YES$|NO$)[A-Z]{2,}", str(label)) for label in used)
    else:
        is_class = "NA" in list(classes)
    return y if is_class else replace(y, data=np.where(is_na[y.data], -1, y.data))


def choose_task(
    name: str, y: Vector, options: RunOptions, params: Mapping[str, Any]
) -> tuple[Task, str | None]:
    """The task and, unless it was given, a note of why. `y` has no missing value."""
    if y.kind == "datetime":
        raise DataError(f"The response {name!r} holds dates. Turn them into numbers or classes.")
    is_censored = options.event_column is not None or options.upper_column is not None
    if (y.data == y.data[0]).all() and not is_censored:
        raise DataError(f"The response {name!r} is constant: always {y[:1].tolist()[0]!r}.")
    note = reason = None
    if options.query_column is not None:
        task: Task = "ranking"
    elif is_censored:
        task = "survival"
    elif options.classification is None:
        task, reason = _implied(options, params) or _inferred(y)
        if task in _NEEDED:
            raise ParameterError(f"As {reason}, give {_NEEDED[task]}.", _NEEDED[task].split()[0])
        note = f"The response {name!r} is treated as {_NOUNS[task]}, because {reason}."
    else:
        task = "classification" if options.classification else "regression"
    _check_values(name, y, task, "" if reason is None else f" although {reason}")
    return task, note


def choose_task_of_several(
    y: Table, options: RunOptions, params: Mapping[str, Any]
) -> tuple[Task, str | None]:
    """Labels, if every value that is not missing is 0 or 1."""
    for name, column in zip(y.names, y.columns(), strict=True):
        if column.kind not in ("number", "boolean") and not column.is_missing().all():
            raise DataError(
                f"Several responses must hold numbers, or labels of 0 or 1, and {name!r} does not."
            )
    if options.classification is not None:
        return "classification" if options.classification else "regression", None
    values = target_columns(y, "response")[1]
    found: tuple[Task, str] = "regression", "some value is neither 0 nor 1"
    if ((values == 0) | (values == 1) | np.isnan(values)).all():
        found = "classification", f"every value is 0 or 1{_OTHERWISE}"
    task, reason = _implied(options, params) or found
    noun = "labels (classification)" if task == "classification" else "numbers (regression)"
    return task, f"The responses {listing(y.names)} are treated as {noun}, because {reason}."


_NOUNS = {"classification": "classes (classification)", "regression": "a number (regression)"}
_NEEDED = {"ranking": "query_column", "survival": "event_column or upper_column"}
_OTHERWISE = "; the classification option overrides this"


def _implied(options: RunOptions, params: Mapping[str, Any]) -> tuple[Task, str] | None:
    losses = params.get("loss")
    for loss in losses if isinstance(losses, list) else [losses]:
        if isinstance(loss, str) and loss in LOSSES:
            return LOSSES[loss].task, f"the loss is {loss}"
    if options.exposure_column is not None:
        return "regression", "it has an exposure"
    for name, value in params.items():
        parameter = PARAMETERS[name]
        if parameter.task is not None and repr(value) != repr(parameter.default):
            return parameter.task, f"{name} is set"
    return None


def _inferred(y: Vector) -> tuple[Task, str]:
    if y.kind != "number":
        return "classification", f"it holds {'categories' if y.kind == 'category' else 'booleans'}"
    if len(_fractions(y)):
        return "regression", "it has fractional values"
    values, counts = np.unique(y.data, return_counts=True)
    if len(values) == 2:
        return "classification", f"it has only two values{_OTHERWISE}"
    span = f"its {len(values):,} whole values, from {values[0]:,.0f} to {values[-1]:,.0f},"
    are_codes = (
        values[0] in (0, 1)
        and values[-1] - values[0] < len(values) <= MOST_CODED_CLASSES
        and len(y) >= ROWS_PER_CODED_CLASS * len(values)
    )
    if not are_codes:
        return "regression", f"{span} look like quantities{_OTHERWISE}"
    if _tails_off(counts):
        return "regression", f"{span} tail off like counts{_OTHERWISE}"
    return "classification", f"{span} look like codes{_OTHERWISE}"


def _tails_off(counts: np.ndarray) -> bool:
    """Whether frequencies fall from their peak, but for noise, until the values run out."""
    tail = counts[counts.argmax() :]
    falls = (np.diff(tail) <= 3 * np.sqrt(tail[:-1] + 1)).all()
    is_thin = tail[-1] <= max(0.1 * counts.mean(), min(5, 0.25 * tail[0]))
    return bool(falls and is_thin)


def _fractions(y: Vector) -> np.ndarray:
    return y.data[y.data != np.round(y.data)] if y.data.dtype.kind == "f" else y.data[:0]


def _check_values(name: str, y: Vector, task: Task, although: str) -> None:
    if task in _NEEDED and y.kind == "category":
        raise DataError(f"The response {name!r} holds categories, but {task} needs numbers.")
    if task == "regression" and y.kind == "category":
        levels = np.asarray(y.levels)[np.flatnonzero(y.level_counts())]
        raise ParameterError(
            f"The response {name!r} holds categories, such as {listing(levels[:3])}, so it cannot "
            f"be regressed{although}. Use classification, or set its type to number.",
            "classification",
        )
    if task == "classification" and len(fractions := _fractions(y)):
        raise ParameterError(
            f"The response {name!r} is continuous, with fractional values such as "
            f"{listing(fractions[:3])}, so it cannot be classified{although}. Use regression.",
            "classification",
        )
