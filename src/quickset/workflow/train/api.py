"""`quickset.train`: from a file or a frame to a judged model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quickset.distributed.errors import ClusterError
from quickset.training.fitting import check_fit
from quickset.training.loop import Callback, checked_callbacks
from quickset.training.parameters import Settings, storable
from quickset.training.session import FitControl
from quickset.workflow.claims import Claims
from quickset.workflow.request import Request, documented, request_from
from quickset.workflow.rows.loading import load_rows
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.rows.storage import Place
from quickset.workflow.train.resume_file import ResumeFile, ResumePlace, remove_resume_file, work_id
from quickset.workflow.train.run import Run
from quickset.workflow.train.saving import (
    Destination,
    claim_destination,
    deliver,
    keep_despite,
    rescued,
)
from quickset.workflow.train.stages import Stages, check_early, relevant_settings
from quickset.workflow.watcher import Watcher


@documented("train")
def train(
    data: Any,
    response: str | int | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    watcher: Watcher | None = None,
    **options: Any,
) -> Run:
    """Train on a file, a folder, a glob, a frame or a workspace's data set.

    Other keywords are the options below and the parameters of the estimators. Each callback
    receives a `Progress` after every round, and may return True to stop.
    After that or Ctrl-C, the run is returned with the trees so far and `was_stopped`.
    """
    request = train_request(data, options | {"response": response})
    callbacks, watcher = checked_callbacks(callbacks), watcher or Watcher()
    with Claims() as claims:
        destination = claim_destination(request, claims)
        resume_place = ResumePlace(request.options.resume_file, request, destination.path, claims)
        place = claims.enter_context(Place(request, is_exact=bool(callbacks)))
        rows = load_rows(request, place)
        run = _train(request, rows, destination, resume_place, callbacks, watcher)
        if not request.source.is_on_disk or place.cluster is not None:
            run.score_rows()
    return run


def train_request(data: Any, options: Mapping[str, Any]) -> Request:
    request = request_from("train", data, options)
    check_early(request.params)
    return request


def check_run(request: Request, rows: RunRows) -> None:
    """Raise what the run would between reading its rows and growing its first tree."""
    settings, folds = _settings_and_folds(request, rows)
    check_fit(rows.data, settings, FitControl(request.checkpoint), has_folds=bool(folds))


def _settings_and_folds(request: Request, rows: RunRows) -> tuple[Settings, list[np.ndarray]]:
    settings = relevant_settings(request.params, rows.data.task)
    return settings, rows.folds(request.options.n_folds, settings.seed)


def _train(
    request: Request,
    rows: RunRows,
    destination: Destination,
    resume_place: ResumePlace,
    callbacks: Sequence[Callback],
    watcher: Watcher,
) -> Run:
    settings, folds = _settings_and_folds(request, rows)
    resume = _resume_file(request, rows, settings, resume_place)
    watcher.loaded(rows.data.schema, rows.data.total_train, rows.notes)
    stages = Stages(rows, settings, folds, request.checkpoint, callbacks, watcher, resume)
    try:
        stages.run()
    except ClusterError as error:
        model = getattr(stages, "model", error.checkpoint)
        raise rescued(error, model and rows.with_roles(model), destination) from None
    except Exception as error:
        if hasattr(stages, "model"):
            keep_despite(error, stages.model, destination)
        raise
    run = Run(request, stages)
    deliver(run, destination)
    if resume is not None and not run.was_stopped:
        remove_resume_file(resume.path)
    return run


def _resume_file(
    request: Request, rows: RunRows, settings: Settings, place: ResumePlace
) -> ResumeFile | None:
    options = request.options
    if options.resume_file is None:
        return None
    identity = work_id(rows, request.checkpoint, storable(settings.given()), options.n_folds)
    return ResumeFile(place.path_for(identity), options.save_every, identity)
