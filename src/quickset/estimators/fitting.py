"""Handing an estimator's arguments to the trainer."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from quickset.distributed import is_lazy
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.dataset import prepare
from quickset.training.fitting import fit_model
from quickset.training.loop import Callback, Progress, checked_callbacks
from quickset.training.outcomes import Observations
from quickset.training.parameters import Task

EVAL_KEYS = {"X", "y", "sample_weight", "offset", "exposure"}


def fit_anywhere(
    training: Observations,
    validation: Observations | None,
    task: Task,
    options: Mapping[str, Any],
    checkpoint: Model | None,
    callbacks: Sequence[Callback],
) -> Model:
    if isinstance(training.y, np.ndarray) and training.y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        training = replace(training, y=training.y[:, 0])
    callbacks = checked_callbacks(callbacks)
    if options["verbose"]:
        callbacks = [*callbacks, lambda progress: _print(progress, options["verbose"])]
    if is_lazy(training.X) or (validation is not None and is_lazy(validation.X)):
        from quickset.distributed.fitting import fit_partitions

        return fit_partitions(training, validation, task, options, checkpoint, callbacks)
    data = prepare(training, task, options, validation, checkpoint)
    return fit_model(data, options, checkpoint, callbacks)


def observations_of(eval_set: Any) -> Observations | None:
    if eval_set is None:
        return None
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]
    if isinstance(eval_set, Mapping) and {"X", "y"} <= set(eval_set) <= EVAL_KEYS:
        return Observations(**eval_set)
    is_one_set = isinstance(eval_set, tuple | list) and len(eval_set) in (2, 3)
    if is_one_set and not isinstance(eval_set[0], tuple):
        return Observations(*eval_set)
    raise ParameterError(
        "eval_set must be one set of rows: (X, y), (X, y, sample_weight), or a dict with X, y and "
        "any of sample_weight, offset and exposure.",
        "eval_set",
    )


def _print(progress: Progress, every: int) -> None:
    if progress.iteration % every == 0:
        print(progress, flush=True)
