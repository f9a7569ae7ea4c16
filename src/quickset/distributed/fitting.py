"""Fitting one model to Dask frames and arrays."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from distributed import default_client

from quickset.distributed.driver import run_job
from quickset.distributed.errors import ClusterError
from quickset.distributed.partitions import Partitions
from quickset.distributed.tasks import Shift
from quickset.model.model import Model
from quickset.training.calibration import options_needing_held_out
from quickset.training.dataset import Dataset
from quickset.training.fitting import fit_model
from quickset.training.loop import Callback, Interrupted
from quickset.training.outcomes import Observations
from quickset.training.parameters import AUTO, Task, storable
from quickset.training.streaming import prepare_pieces


def fit_partitions(
    training: Observations,
    validation: Observations | None,
    task: Task,
    options: Mapping[str, Any],
    checkpoint: Model | None,
    callbacks: Sequence[Callback],
) -> Model:
    """On the current client's workers or, if there is no client, in this process."""
    sources = [Partitions(rows) for rows in (training, validation) if rows is not None]
    try:
        client = default_client()
    except ValueError:
        own, held, *_ = *(source.computed() for source in sources), None
        data = prepare_pieces(own, task, options, held, checkpoint)
        return fit_model(data, options, checkpoint, callbacks)
    job, params = partial(_fit, task, _seeded(options), checkpoint), storable(options)
    try:
        return replace(run_job(client, job, sources, callbacks, resumes(options))[0], params=params)
    except Interrupted as interruption:
        interruption.model = replace(interruption.model, params=params)
        raise
    except ClusterError as error:
        error.checkpoint = error.checkpoint and replace(error.checkpoint, params=params)
        raise


def _seeded(options: Mapping[str, Any]) -> dict[str, Any]:
    """A fresh seed is drawn once, so that a second attempt grows the same trees."""
    is_fresh = options["random_state"] is None
    return {**options, "random_state": secrets.randbits(63)} if is_fresh else dict(options)


def resumes(options: Mapping[str, Any]) -> bool:
    """Whether the model so far is all that the rest of the fit depends on. If not, it restarts."""
    stops_early = isinstance(options["early_stopping_rounds"], int)
    return not (options["n_estimators"] == AUTO or stops_early or options_needing_held_out(options))


def fit_or_resume(
    data: Dataset, options: Mapping[str, Any], checkpoint: Model | None, shift: Shift
) -> Model | None:
    """On a worker. Only the first returns the model."""
    options = shift.with_threads(options)
    if shift.resumed is not None:
        n_before = 0 if checkpoint is None else checkpoint.forest.n_iterations
        options["n_estimators"] -= shift.resumed.forest.n_iterations - n_before
    model = fit_model(data, options, shift.resumed or checkpoint, shift.callbacks)
    return None if shift.communicator.rank else model


def _fit(
    task: Task, options: Mapping[str, Any], checkpoint: Model | None, shift: Shift
) -> Model | None:
    own, held, *_ = *shift.rows, None
    data = prepare_pieces(own, task, options, held, checkpoint, shift.communicator)
    return fit_or_resume(data, options, checkpoint, shift)
