"""Fitting one model on a cluster, each of whose workers has a Dataset of its own rows."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from distributed import default_client

from quickset.data.rows.source import RowSource
from quickset.data.targets import Targets
from quickset.distributed.driver import run_job
from quickset.distributed.errors import ClusterError
from quickset.distributed.partitions import Partitions
from quickset.distributed.tasks import WorkerContext
from quickset.model.model import Model
from quickset.runtime.communicator import ALONE, Communicator
from quickset.training.calibration import options_needing_held_out
from quickset.training.dataset import Dataset, prepare
from quickset.training.fitting import fit_model
from quickset.training.loop import Callback, Interrupted
from quickset.training.parameters import AUTO, Task, storable

DatasetMaker = Callable[[WorkerContext], Dataset]


def fit_partitions(
    training: tuple[Any, Targets],
    validation: tuple[Any, Targets] | None,
    task: Task,
    options: Mapping[str, Any],
    checkpoint: Model | None,
    callbacks: Sequence[Callback],
) -> Model:
    """On the current client's workers or, if there is no client, in this process."""
    placements = [Partitions(*rows) for rows in (training, validation) if rows is not None]

    def prepared(sources: list[RowSource], communicator: Communicator) -> Dataset:
        own, held, *_ = *sources, None
        return prepare(own, task, options, held, checkpoint, communicator)

    try:
        client = default_client()
    except ValueError:
        data = prepared([each.computed() for each in placements], ALONE)
        return fit_model(data, options, checkpoint, callbacks)
    return fit_on_workers(
        partial(run_job, client, placements=placements, callbacks=callbacks),
        lambda context: prepared(context.shares, context.communicator),
        options,
        checkpoint,
    )


def fit_on_workers(
    run: Callable[..., list[Any]],
    dataset_of: DatasetMaker,
    options: Mapping[str, Any],
    checkpoint: Model | None,
) -> Model:
    """`run` is `run_job`, with all but the job and whether it resumes."""
    job, params = partial(_fit, dataset_of, _seeded(options), checkpoint), storable(options)
    try:
        return replace(run(job, resumes=_resumes(options))[0], params=params)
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


def _resumes(options: Mapping[str, Any]) -> bool:
    """Whether the model so far is all that the rest of the fit depends on. If not, it restarts."""
    stops_early = isinstance(options["early_stopping_rounds"], int)
    return not (options["n_estimators"] == AUTO or stops_early or options_needing_held_out(options))


def _fit(
    dataset_of: DatasetMaker,
    options: Mapping[str, Any],
    checkpoint: Model | None,
    context: WorkerContext,
) -> Model | None:
    """On a worker. Only the first returns the model."""
    options = context.with_threads(options)
    if context.resumed is not None:
        n_before = 0 if checkpoint is None else checkpoint.forest.n_iterations
        options["n_estimators"] -= context.resumed.forest.n_iterations - n_before
    model = fit_model(
        dataset_of(context), options, context.resumed or checkpoint, context.callbacks
    )
    return None if context.communicator.rank else model
