"""Handing an estimator's arguments to the trainer."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from quickset.data.rows.labels import declared_order
from quickset.data.rows.source import InMemory
from quickset.data.targets import FIELDS, Targets
from quickset.distributed import is_lazy
from quickset.estimators.named_columns import ROLES, column_names, split_off
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.evaluation.other_sets import OtherSet, with_other_sets
from quickset.training.fitting import fit_model
from quickset.training.loop import Callback, Interrupted, Progress, checked_callbacks
from quickset.training.parameters import Settings
from quickset.training.rows.dataset import Dataset, prepare
from quickset.training.session import FitControl

EVAL_KEYS = {"X", *(f.argument for f in FIELDS.values() if f.is_judged or not f.is_label)}
Rows = tuple[Any, Targets]


def fit_anywhere(
    training: Rows,
    eval_sets: Sequence[Rows],
    settings: Settings,
    checkpoint: Model | None,
    callbacks: Sequence[Callback],
) -> Model:
    """The last of `eval_sets` is the fit's validation set."""
    (X, targets), started = training, time.monotonic()
    if isinstance(y := targets.target, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        training = X, replace(targets, target=y[:, 0])
    if settings.loss == "ordinal" and settings.class_order is None:
        settings = replace(settings, class_order=declared_order(y))
    callbacks = checked_callbacks(callbacks)
    if settings.verbose:
        callbacks = [*callbacks, lambda progress: _print(progress, settings.verbose)]
    names = column_names(targets)
    training, *eval_sets = (split_off(*rows, names) for rows in (training, *eval_sets))

    def with_roles(model: Model) -> Model:
        """With one column and one array, taking only the column would lose the other."""
        if not names:
            return model
        is_whole = all(role in names or getattr(targets, role) is None for role in ROLES)
        kept: dict[str, Any] = {role: names.get(role) if is_whole else None for role in ROLES}
        return replace(model, roles=replace(model.roles, **kept))

    try:
        control = FitControl(checkpoint, callbacks)
        return with_roles(_fitted(training, eval_sets, settings, control, started))
    except Interrupted as interruption:
        interruption.model = with_roles(interruption.model)
        raise


def _fitted(
    training: Rows, eval_sets: list[Rows], settings: Settings, control: FitControl, started: float
) -> Model:
    validation = eval_sets[-1] if eval_sets else None
    if any(is_lazy(X) for X, _ in (training, *eval_sets)):
        from quickset.distributed.fitting import fit_partitions

        if len(eval_sets) > 1:
            raise ParameterError("With Dask, eval_set must be one set of rows.", "eval_set")
        return fit_partitions(training, validation, settings, control).model

    def prepared(rows: Rows | None) -> Dataset:
        held = None if rows is None else InMemory(*rows)
        return prepare(InMemory(*training), settings, held, control.checkpoint)

    others = [OtherSet.of(prepared(rows), settings) for rows in eval_sets[:-1]]
    data = prepared(validation)
    control = replace(control, seconds_spent=time.monotonic() - started)
    return with_other_sets(fit_model(data, settings, control).model, others, settings)


def validation_rows(eval_set: Any) -> list[Rows]:
    if eval_set is None:
        return []
    is_several = isinstance(eval_set, list | tuple) and all(map(_is_one_set, eval_set))
    return [_one_set(each) for each in (eval_set if is_several else [eval_set])]


def _is_one_set(given: Any) -> bool:
    if isinstance(given, Mapping):
        return {"X", "y"} <= set(given) <= EVAL_KEYS
    # A short list of numbers, such as y, is not a set: a set begins with a table.
    is_sized = isinstance(given, tuple | list) and len(given) in (2, 3)
    return is_sized and not (np.isscalar(given[0]) or given[0] is None)


def _one_set(given: Any) -> Rows:
    if not _is_one_set(given):
        raise ParameterError(
            "eval_set must be one set of rows, or a list of them. A set is (X, y), (X, y, "
            "sample_weight), or a dict with X, y and any of sample_weight, offset, exposure, "
            "query and position.",
            "eval_set",
        )
    if isinstance(given, Mapping):
        return given["X"], Targets.of_arguments(**given)
    return given[0], Targets(*given[1:])


def _print(progress: Progress, every: int) -> None:
    if progress.iteration % every == 0:
        print(progress, flush=True)
