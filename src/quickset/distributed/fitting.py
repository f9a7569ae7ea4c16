"""Fitting one model on a cluster, each of whose workers has a Dataset of its own rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from distributed import default_client

from quickset.data.rows.source import RowSource
from quickset.data.targets import Targets
from quickset.distributed.driver import run_job
from quickset.distributed.partitions import Partitions
from quickset.distributed.tasks import WorkerContext
from quickset.runtime.communicator import ALONE, Communicator
from quickset.training.fitting import fit_model
from quickset.training.parameters import Settings
from quickset.training.results import FitResult
from quickset.training.rows.dataset import Dataset, prepare
from quickset.training.session import FitControl

DatasetMaker = Callable[[WorkerContext], Dataset]


def fit_partitions(
    training: tuple[Any, Targets],
    validation: tuple[Any, Targets] | None,
    settings: Settings,
    control: FitControl,
) -> FitResult:
    """On the current client's workers or, if there is no client, in this process."""
    placements = [Partitions(*rows) for rows in (training, validation) if rows is not None]
    checkpoint = control.checkpoint  # `prepared` goes to the workers, and callbacks must not

    def prepared(sources: list[RowSource], communicator: Communicator) -> Dataset:
        own, held, *_ = *sources, None
        return prepare(own, settings, held, checkpoint, communicator)

    try:
        client = default_client()
    except ValueError:
        data = prepared([each.computed() for each in placements], ALONE)
        return fit_model(data, settings, control)
    return fit_on_workers(
        partial(run_job, client, placements=placements),
        lambda context: prepared(context.shares, context.communicator),
        settings,
        control,
    )


def fit_on_workers(
    run: Callable[..., list[Any]], dataset_of: DatasetMaker, settings: Settings, control: FitControl
) -> FitResult:
    """`run` is `run_job`, with all but the job, its callbacks and whether it resumes."""
    job = partial(_fit, dataset_of, settings, replace(control, callbacks=()))
    return run(job, callbacks=control.callbacks, resumes=_resumes(settings, control))[0]


def _resumes(settings: Settings, control: FitControl) -> bool:
    """Whether the model so far is all that the rest of the fit depends on. If not, it restarts."""
    is_blended = settings.is_automatic or (control.checkpoint and control.checkpoint.members)
    return not (is_blended or settings.patience or settings.needing_held_out)


def _fit(
    dataset_of: DatasetMaker, settings: Settings, control: FitControl, context: WorkerContext
) -> FitResult | None:
    """On a worker. Only the first returns the result, less what needs this worker's rows."""
    control = replace(control, callbacks=context.callbacks)
    if context.resumed is not None:
        control = control.resumed_from(context.resumed)
    result = fit_model(dataset_of(context), context.with_threads(settings), control)
    return (
        None if context.communicator.rank else replace(result, held_out=None, held_out_history=None)
    )
