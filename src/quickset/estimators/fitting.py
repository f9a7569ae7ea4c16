"""Handing an estimator's arguments to the trainer."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from quickset.data.rows.source import InMemory
from quickset.data.targets import FIELDS, Targets
from quickset.distributed import is_lazy
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.dataset import prepare
from quickset.training.fitting import fit_model
from quickset.training.loop import Callback, Progress, checked_callbacks
from quickset.training.parameters import Settings
from quickset.training.session import FitControl

EVAL_KEYS = {"X", *(field.argument for field in FIELDS.values() if not field.is_label)}


def fit_anywhere(
    training: tuple[Any, Targets],
    validation: tuple[Any, Targets] | None,
    settings: Settings,
    checkpoint: Model | None,
    callbacks: Sequence[Callback],
) -> Model:
    started, (X, targets) = time.monotonic(), training
    if isinstance(y := targets.target, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        training = X, replace(targets, target=y[:, 0])
    callbacks = checked_callbacks(callbacks)
    if settings.verbose:
        callbacks = [*callbacks, lambda progress: _print(progress, settings.verbose)]
    control = FitControl(checkpoint, callbacks)
    if is_lazy(X) or (validation is not None and is_lazy(validation[0])):
        from quickset.distributed.fitting import fit_partitions

        return fit_partitions(training, validation, settings, control).model
    held = None if validation is None else InMemory(*validation)
    data = prepare(InMemory(*training), settings, held, checkpoint)
    return fit_model(
        data, settings, replace(control, seconds_spent=time.monotonic() - started)
    ).model


def validation_rows(eval_set: Any) -> tuple[Any, Targets] | None:
    if eval_set is None:
        return None
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]
    if isinstance(eval_set, Mapping) and {"X", "y"} <= set(eval_set) <= EVAL_KEYS:
        return eval_set["X"], Targets.of_arguments(**eval_set)
    is_one_set = isinstance(eval_set, tuple | list) and len(eval_set) in (2, 3)
    if is_one_set and not isinstance(eval_set[0], tuple):
        return eval_set[0], Targets(*eval_set[1:])
    raise ParameterError(
        "eval_set must be one set of rows: (X, y), (X, y, sample_weight), or a dict with X, y and "
        "any of sample_weight, offset and exposure.",
        "eval_set",
    )


def _print(progress: Progress, every: int) -> None:
    if progress.iteration % every == 0:
        print(progress, flush=True)
