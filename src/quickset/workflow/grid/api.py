"""`quickset.grid`: train on many combinations of parameters, and rank them."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.evaluation import OUT_OF_FOLD
from quickset.runtime.errors import ParameterError, listing, suggestion
from quickset.training.parameters import storable
from quickset.workflow.command_lines import python_line, shell_line
from quickset.workflow.grid.journal import Journal
from quickset.workflow.grid.search import Search
from quickset.workflow.grid.space import Space
from quickset.workflow.leaderboard import Candidate, Leaderboard
from quickset.workflow.options import GRID_ONLY
from quickset.workflow.request import Request, documented, request_from
from quickset.workflow.rows.loading import load_rows
from quickset.workflow.rows.run_rows import Rows
from quickset.workflow.rows.storage import Place
from quickset.workflow.train.resume_file import resume_path, work_id
from quickset.workflow.train.run import Run
from quickset.workflow.train.saving import Destination, deliver, destination_of
from quickset.workflow.train.stages import Stages, checked_params
from quickset.workflow.watcher import Watcher
from quickset.workflow.workspace.store import LONGEST_NAME, name_from

SEARCHING = "Searching"
DEFAULT_FOLDS = 5
# From here, one fold's held-out rows rank candidates steadily enough.
ROWS_FOR_ONE_FOLD = 50_000
SHAPES_OF_LOSS = {"loss", "quantile", "tweedie_power", "huber_delta"}
ONLY_FOR_CLASSES = {"log_loss", "error", "accuracy", "balanced_accuracy", "f1"}
ONLY_FOR_TWO_CLASSES = {"auc", "average_precision", "precision", "recall", "ks"}
ONLY_FOR_NUMBERS = {"rmse", "mae", "r2", "normalised_gini"}


@documented("grid")
def grid(
    data: Any, response: str | int | None = None, *, watcher: Watcher | None = None, **options: Any
) -> Leaderboard:
    """As `train`, but a model parameter may be a list, a comma list or from:to:step ranges.

    Candidates are ranked on rows that they did not train on: by five folds, unless told
    otherwise. After Ctrl-C, the leaderboard holds those that were finished.
    """
    started, watcher = time.monotonic(), watcher or Watcher()
    request = request_from("grid", data, options | {"response": response})
    space = Space.of(request.params)
    seed, budget = space.fixed.get("random_state", 0), request.options.time_budget
    indexes = space.chosen(request.options.max_candidates, budget is not None, seed)
    destination = _destination(request)
    request = replace(request, params=space.fixed | space.axes)
    with Place(request) as place:
        rows = load_rows(request, place)
        deadline = None if budget is None else started + budget
        return _grid(request, rows, space, indexes, destination, watcher, deadline)


def _grid(
    request: Request,
    rows: Rows,
    space: Space,
    indexes: list[int],
    destination: Destination,
    watcher: Watcher,
    deadline: float | None,
) -> Leaderboard:
    options, seed = request.options, space.fixed.get("random_state", 0)
    sort_by, notes = _ranking_metric(options.sort_by, rows, space), list(rows.notes)
    folds = _folds(request, rows, seed, notes)
    journal = _journal(request, rows, space, len(folds))
    watcher.loaded(rows.data.schema, rows.data.total_train, notes)
    watcher.started(SEARCHING, len(indexes))
    search = Search(rows, space, folds, request.checkpoint, watcher, sort_by, journal, deadline)
    search.run(indexes, options.grid_parallelism)
    board = _leaderboard(search, request, indexes, notes, journal is not None)
    for candidate in board:
        candidate.train = partial(_train, request, search, Watcher())
    _keep(board, destination, request, partial(_train, request, search, watcher))
    if journal is not None and not board.was_stopped:
        journal.path.unlink(missing_ok=True)
    return board


def _destination(request: Request) -> Destination:
    destination = destination_of(request)
    if destination.workspace and destination.name and not destination.overwrite:
        destination.workspace.require_free("grids", destination.name, "destination")
    return destination


def _ranking_metric(wanted: str | None, rows: Rows, space: Space) -> str:
    classes = rows.data.classes
    if classes is None:
        unusable = ONLY_FOR_CLASSES | ONLY_FOR_TWO_CLASSES
        if SHAPES_OF_LOSS & space.axes.keys():
            unusable |= {"deviance", "deviance_explained"}  # each loss has its own
    elif len(classes) > 2:
        unusable = ONLY_FOR_NUMBERS | ONLY_FOR_TWO_CLASSES | {"gini"}
    else:
        unusable = ONLY_FOR_NUMBERS
    usable = [k for k, v in METRICS.items() if v.higher_is_better is not None and k not in unusable]
    if wanted is None:
        loss = space.fixed.get("loss", "auto")
        is_plain = loss in ("auto", "squared_error") or callable(loss) or "deviance" in unusable
        return "log_loss" if classes is not None else "rmse" if is_plain else "deviance"
    if wanted not in usable:
        message = f"sort_by cannot be {wanted!r} here.{suggestion(wanted, usable)}"
        raise ParameterError(f"{message} It is one of {', '.join(usable)}.", "sort_by")
    return wanted


def _folds(request: Request, rows: Rows, seed: int, notes: list[str]) -> list[np.ndarray]:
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


def _journal(request: Request, rows: Rows, space: Space, n_folds: int) -> Journal | None:
    """A workspace always has room for one, under a name that the work itself gives."""
    path, workspace = request.options.resume_file, request.workspace
    if path is None and workspace is None:
        return None
    settings = storable(space.fixed), storable(space.axes), n_folds
    identity = work_id(rows, request.checkpoint, *settings)
    return Journal(resume_path(path or workspace, identity), identity)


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
    params = checked_params(own.params, rows.data.task)
    stages = Stages(rows, params, folds, request.checkpoint, watcher=watcher)
    if folds and search.leader is not None and search.leader[0] is candidate:
        stages.validation = search.leader[1]
    stages.run()
    if stages.was_interrupted:
        raise KeyboardInterrupt  # part of a model is not the one that was ranked
    return Run(own, stages)


def _keep(board: Leaderboard, where: Destination, request: Request, train: Any) -> None:
    """The best model goes to the file; the leaderboard and the best few go to the workspace."""
    workspace = where.workspace
    name = where.name or name_from(f"{request.options.response}-grid")
    if workspace is not None and where.name is None:
        name = workspace.free_name("grids", name)
    n_stored = 0 if workspace is None else request.options.keep_models
    wanted = [] if board.was_stopped else board[: max(n_stored, where.path is not None)]
    try:
        for rank, candidate in enumerate((each for each in wanted if each.error is None), 1):
            candidate.run = train(candidate)
            own = replace(
                where,
                path=where.path if rank == 1 else None,
                workspace=workspace if rank <= n_stored else None,
                name=name if rank == 1 else f"{name[: LONGEST_NAME - 11]}-rank{rank}",
                overwrite=where.overwrite and (where.name is not None or workspace is None),
            )
            deliver(candidate.run, own, {"grid": name})
            candidate.name = candidate.run.name
    except KeyboardInterrupt:
        board.was_stopped = True
        board.notes.append("The grid was stopped while it trained its best candidates.")
    if workspace is not None:
        _store(board, where, name, request)


def _store(board: Leaderboard, where: Destination, name: str, request: Request) -> None:
    """A stopped grid is kept under another name, which leaves its own free for the resumed one."""
    assert where.workspace is not None
    data, arguments = request.repeated()
    details = board.record() | {"data": data, "arguments": arguments}
    name = f"{name[: LONGEST_NAME - 8]}-stopped" if board.was_stopped else name
    overwrite = where.overwrite and where.name is not None and not board.was_stopped
    entry = where.workspace.add("grids", name, lambda _: details, overwrite=overwrite, rename=True)
    board.name = entry.name
