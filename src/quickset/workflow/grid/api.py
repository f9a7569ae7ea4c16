"""`quickset.grid`: train on many combinations of parameters, and rank them."""

import random
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickset.objectives.metrics.registry import METRICS
from quickset.objectives.registry import LOSSES, objective_for
from quickset.reports.evaluation import OUT_OF_FOLD
from quickset.runtime.errors import ParameterError, QuicksetError, listing, suggestion
from quickset.training.fitting import check_fit
from quickset.training.parameters import PARAMETERS, storable
from quickset.training.session import FitControl
from quickset.workflow.claims import Claims
from quickset.workflow.command_lines import python_line, shell_line
from quickset.workflow.grid.journal import Journal
from quickset.workflow.grid.saving import claim_grid, keep_best
from quickset.workflow.grid.search import Search
from quickset.workflow.grid.space import Space
from quickset.workflow.leaderboard import Candidate, Leaderboard
from quickset.workflow.options import GRID_ONLY
from quickset.workflow.request import Request, documented, request_from
from quickset.workflow.rows.loading import load_rows
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.rows.storage import Place
from quickset.workflow.train.resume_file import ResumePlace, remove_resume_file, work_id
from quickset.workflow.train.run import Run
from quickset.workflow.train.saving import Destination
from quickset.workflow.train.stages import Stages, relevant_settings
from quickset.workflow.watcher import Watcher

SEARCHING = "Searching"
DEFAULT_FOLDS = 5
MOST_CHECKED = 50
# From here, one fold's held-out rows rank candidates steadily enough.
ROWS_FOR_ONE_FOLD = 50_000
SIZED_BY_FOLDS = ("early_stopping_rounds", "eval_metric", "time_limit")
SHAPES_OF_LOSS = {
    "loss",
    "distribution",
    *(name for loss in LOSSES.values() for name in loss.parameters),
}


@documented("grid")
def grid(
    data: Any, response: str | int | None = None, *, watcher: Watcher | None = None, **options: Any
) -> Leaderboard:
    """As `train`, but a model parameter may be a list, a comma list or from:to:step ranges.

    Candidates are ranked on rows that they did not train on: by five folds, unless told
    otherwise. After Ctrl-C, the leaderboard holds those that were finished.
    """
    started, watcher = time.monotonic(), watcher or Watcher()
    request, space, indexes = grid_request(data, options | {"response": response})
    budget = request.options.time_budget
    with Claims() as claims:
        destination = claim_grid(request, claims)
        given = request.options.resume_file or request.workspace
        resume_place = ResumePlace(given, request, destination.path, claims) if given else None
        rows = load_rows(request, claims.enter_context(Place(request)))
        deadline = None if budget is None else started + budget
        return _grid(request, rows, space, indexes, destination, resume_place, watcher, deadline)


def grid_request(data: Any, options: Mapping[str, Any]) -> tuple[Request, Space, list[int]]:
    """With its combinations, and the indexes of those to try."""
    request = request_from("grid", data, options)
    space = Space.of(request.params)
    is_shuffled = request.options.time_budget is not None
    indexes = space.chosen(request.options.max_candidates, is_shuffled, space.seed)
    return replace(request, params=space.fixed | space.axes), space, indexes


def check_search(request: Request, rows: RunRows, space: Space, indexes: list[int]) -> None:
    """Raise what the grid would once it had its rows. It bears with all but every candidate's
    failing, which in a large grid is known only of a parameter that does not vary."""
    _ranking_metric(request.options.sort_by, rows, space)
    has_folds, errors = bool(_folds(request, rows, space.seed, [])), []
    for index in random.Random(0).sample(indexes, min(len(indexes), MOST_CHECKED)):
        try:
            settings = relevant_settings(space.fixed | space.combination(index), rows.data.task)
            return check_fit(rows.data, settings, FitControl(request.checkpoint), has_folds)
        except QuicksetError as error:
            errors.append(error)
    if len(errors) == len(indexes) or getattr(errors[0], "name", None) not in space.axes:
        raise errors[0]


def _grid(
    request: Request,
    rows: RunRows,
    space: Space,
    indexes: list[int],
    destination: Destination,
    resume_place: ResumePlace | None,
    watcher: Watcher,
    deadline: float | None,
) -> Leaderboard:
    options = request.options
    sort_by, notes = _ranking_metric(options.sort_by, rows, space), list(rows.notes)
    folds = _folds(request, rows, space.seed, notes)
    journal = _journal(request, rows, space, len(folds), resume_place)
    watcher.loaded(rows.data.schema, rows.data.total_train, notes)
    watcher.started(SEARCHING, len(indexes))
    search = Search(rows, space, folds, request.checkpoint, watcher, sort_by, journal, deadline)
    search.run(indexes, options.grid_parallelism)
    board = _leaderboard(search, request, indexes, notes, journal is not None)
    for candidate in board:
        candidate.train = partial(_train, request, search, Watcher())
    keep_best(board, destination, request, partial(_train, request, search, watcher))
    if journal is not None and not board.was_stopped:
        remove_resume_file(journal.path)
    return board


def _ranking_metric(wanted: str | None, rows: RunRows, space: Space) -> str:
    """Deviances of different losses do not compare, so those are judged as the task's default."""
    defaults = {name: parameter.default for name, parameter in PARAMETERS.items()}
    described = rows.data.targets.classes, rows.data.task, rows.data.targets.names
    families = space.axes.get("distribution", [space.fixed.get("distribution")])
    plain = objective_for(
        defaults | {"distribution": families[0] if all(families) else None}, *described
    )
    losses_differ = bool(SHAPES_OF_LOSS & space.axes.keys())
    objective = plain if losses_differ else objective_for(defaults | space.fixed, *described)
    if wanted is None and all(families) and families[1:]:
        return "crps"  # a density does not compare with a count's probability
    if wanted is None:
        return plain.main_metric if objective.main_metric == plain.main_metric else "deviance"
    usable = [
        name
        for name, metric in METRICS.items()
        if name in objective.metric_names
        and metric.higher_is_better is not None
        and not (losses_differ and name.startswith("deviance"))
    ]
    if wanted not in usable:
        message = f"sort_by cannot be {wanted!r} here.{suggestion(wanted, usable)}"
        raise ParameterError(f"{message} It is one of {', '.join(usable)}.", "sort_by")
    return wanted


def _folds(request: Request, rows: RunRows, seed: int, notes: list[str]) -> list[np.ndarray]:
    folds = rows.folds(request.options.n_folds, seed)
    if folds or rows.held_name is not None:
        return folds
    if request.checkpoint is not None:
        message = "A grid from a checkpoint needs validation rows that the checkpoint has not seen."
        raise ParameterError(message, "validation")
    folds = rows.folds(DEFAULT_FOLDS, seed)
    if rows.data.total_train < ROWS_FOR_ONE_FOLD:
        notes.append(f"No validation was given, so {DEFAULT_FOLDS} folds rank the candidates.")
        return folds
    notes.append(f"No validation was given, so one of {DEFAULT_FOLDS} folds ranks the candidates.")
    return folds[-1:]


def judged_as_in_grid(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """For `train`, which makes no folds unless it is asked to."""
    ways = ("validation", "holdout_fraction", "n_folds", "fold_column")
    return dict(arguments) | ({} if any(map(arguments.get, ways)) else {"n_folds": DEFAULT_FOLDS})


def _journal(
    request: Request, rows: RunRows, space: Space, n_folds: int, place: ResumePlace | None
) -> Journal | None:
    """A workspace always has room for one, under a name that the work itself gives."""
    if place is None:
        return None
    settings = storable(space.fixed), storable(space.axes), n_folds
    identity = work_id(rows, request.checkpoint, *settings)
    return Journal(place.path_for(identity), identity)


def _leaderboard(
    search: Search, request: Request, indexes: list[int], notes: list[str], can_resume: bool
) -> Leaderboard:
    candidates = [search.done[index] for index in sorted(search.done)]
    failures = [each for each in candidates if each.error is not None]
    if len(failures) == len(candidates):
        raise KeyboardInterrupt if search.was_interrupted else search.first_error  # type: ignore[misc]
    if len(candidates) < len(indexes):
        cause = "was stopped" if search.was_interrupted else "used its time budget"
        notes.append(f"The grid {cause} after {len(candidates):,} of {len(indexes):,} candidates.")
    if search.was_interrupted and can_resume:
        notes.append("The same grid, run again, carries on from here.")
    if failures:
        notes.append(f"Candidates that failed: {listing([each.params for each in failures])}.")
    sort_by = search.sort_by
    if all(each.metrics.get(sort_by) is None for each in candidates):
        notes.append(f"{sort_by} has no meaning on these rows, so the ranking is by mse.")
        sort_by = "mse"
    board = Leaderboard(candidates, sort_by, search.rows.held_name or OUT_OF_FOLD, notes)
    board.was_stopped = search.was_interrupted
    data, arguments = request.repeated()
    board.python_line = python_line("grid", data, arguments)
    board.shell_line = shell_line("grid", data, arguments)
    return board


def _train(request: Request, search: Search, watcher: Watcher, candidate: Candidate) -> Run:
    """The run that `train` gives with a candidate's parameters and the grid's folds."""
    rows, space, folds = search.rows, search.space, search.folds
    options = replace(request.options, **GRID_ONLY)
    if len(folds) > 1 and rows.fold_numbers is None:
        options = replace(options, n_folds=len(folds))
    own = replace(request, options=options, params=space.fixed | candidate.params)
    settings = relevant_settings(own.params, rows.data.task)
    stages = Stages(rows, settings, folds, request.checkpoint, watcher=watcher)
    if folds and search.leader is not None and search.leader[0] is candidate:
        stages.validation = search.leader[1]
    stages.run()
    if stages.was_interrupted:
        raise KeyboardInterrupt  # part of a model is not the one that was ranked
    has_other_folds = len(folds) == 1 or "random_state" in space.axes  # than `train` would make
    if folds and has_other_folds and not settings.is_automatic:
        size = {"n_estimators": stages.model.forest.n_iterations}
        kept = {name: value for name, value in own.params.items() if name not in SIZED_BY_FOLDS}
        own = replace(own, params=kept | size)
    return Run(own, stages)
