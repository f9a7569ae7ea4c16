"""Running one job with the workflow's `train` and `grid`, and telling how far it is."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from quickset.reports.rendering.wording import setting
from quickset.runtime.atomic import patiently
from quickset.runtime.errors import QuicksetError
from quickset.training.loop import Progress
from quickset.web.jobs.job_folders import JobFolder, Status
from quickset.web.submission import arguments_for, entries_linked
from quickset.workflow.grid.api import grid, judged_as_in_grid
from quickset.workflow.grid.saving import NO_MODEL
from quickset.workflow.leaderboard import Candidate
from quickset.workflow.options import GRID_ONLY
from quickset.workflow.train.api import train
from quickset.workflow.train.run import Run
from quickset.workflow.watcher import Watcher
from quickset.workflow.workspace.store import Workspace

SECONDS_PER_SAVE = 0.25
MOST_POINTS, MOST_CURVES, MOST_CANDIDATES = 400, 8, 50


class JobWatcher(Watcher):
    """Keeps the job's status file current, and looks for its stop file."""

    def __init__(self, folder: JobFolder, status: Status) -> None:
        self.folder, self.status = folder, status
        self.furthest: tuple[int, Mapping[str, Any]] = 0, {}  # a grid's rounds and parameters
        self._started = self._saved = time.monotonic()
        self._is_stopping = False
        self._lock = threading.RLock()

    def loaded(self, schema: Any, n_rows: int, notes: Sequence[str]) -> None:
        self.status.notes = list(dict.fromkeys([*self.status.notes, *notes]))

    def started(self, stage: str, total: int | None = None) -> None:
        status = self.status
        status.stage, status.done, status.total, status.curves = stage, 0, total, {}
        status.share_done = 0.0
        self.save()

    def advanced(self, progress: Progress) -> None:
        self.status.done, self.status.total = progress.iteration, progress.total
        self.status.share_done = round(progress.share_done, 3)
        if progress.stage:  # a trial of the default fit
            return self._plot(progress.stage, progress, "validation")
        for rows in ("validation", "training"):
            self._plot(rows, progress, rows)

    def tried(self, params: Mapping[str, Any], progress: Progress) -> None:
        name = ", ".join(f"{key} {setting(value)}" for key, value in params.items())
        with self._lock:
            if progress.iteration > self.furthest[0]:
                self.furthest = progress.iteration, params
            self._plot(name, progress, "validation")

    def scored(self, candidate: Candidate) -> None:
        with self._lock:
            self.status.done += 1
            record: dict[str, Any] = candidate.record() | {"fold_metrics": []}
            self.status.candidates = [record, *self.status.candidates][:MOST_CANDIDATES]
            self.save()

    def should_stop(self) -> bool:
        if time.monotonic() - self._saved > SECONDS_PER_SAVE:
            self.save()
        return self._is_stopping

    def save(self) -> None:
        with self._lock:
            self._is_stopping = self.folder.stop_file.exists()
            self._saved = time.monotonic()
            self.status.seconds = self._saved - self._started
            self.folder.save_status(self.status)

    def _plot(self, name: str, progress: Progress, rows: str) -> None:
        """A full curve drops every other point, and then takes them half as often."""
        scores, curves = progress.scores, self.status.curves
        value = scores.get(f"{rows}_mse", scores.get(f"{rows}_loss", math.nan))
        if not math.isfinite(value):
            return
        self.status.measure = "MSE" if f"{rows}_mse" in scores else "Loss"
        if name not in curves or progress.iteration <= curves[name]["rounds"][-1]:
            curves[name] = {"rounds": [], "mse": []}
        rounds, values = curves[name].values()
        if len(rounds) < 2 or progress.iteration - rounds[-1] >= rounds[1] - rounds[0]:
            rounds.append(progress.iteration)
            values.append(value)
        if len(rounds) > MOST_POINTS:
            del rounds[1::2], values[1::2]
        if len(curves) > MOST_CURVES:
            del curves[next(iter(curves))]


def run_job(folder: JobFolder, status: Status) -> None:
    request, watcher = folder.request(), JobWatcher(folder, status)
    workspace, command = Workspace(folder.path.parents[1], create=False), request["command"]
    entries = entries_linked(workspace, request["sources"])
    arguments = arguments_for(workspace, command, request["options"], entries)
    if command == "train":
        run = train(watcher=watcher, **arguments)
        status.model, status.model_id = run.name, run.id
        status.notes, was_stopped = run.notes, run.was_stopped
    else:
        was_stopped = _run_grid(arguments, watcher)
    watcher.save()
    status.state = "stopped" if was_stopped else "done"


def _run_grid(arguments: dict[str, Any], watcher: JobWatcher) -> bool:
    """After the Stop button, a grid still ends in a model: its best so far, or else the rounds
    that it had reached."""
    status, workspace = watcher.status, arguments["workspace"]
    try:
        board = grid(watcher=watcher, **arguments)
    except KeyboardInterrupt:
        n_rounds, params = watcher.furthest
        if not n_rounds:
            raise
        status.notes.append("The grid was stopped before any candidate was ranked.")
        own = {**arguments, **params, "n_estimators": n_rounds, "destination": None}
        own.pop("effort", None)  # which only a fit that sizes itself can take
        _train_one(own, f"the furthest, to the {n_rounds:,} rounds that it had reached", watcher)
        return True
    status.grid, status.grid_id, status.notes = board.name, board.id, list(board.notes)
    status.model, status.model_id = board.best.name, board.best.model_id
    if board.was_stopped and board.best.name is None and arguments.get("keep_models") != 0:
        own = arguments | board.best.params
        own["destination"] = workspace.free_name("models", board.name)
        run = _train_one(own, "the best candidate so far", watcher)
        if run is not None and not run.was_stopped:
            board.best.name, board.best.model_id = run.name, run.id
            board.notes = [note for note in board.notes if note != NO_MODEL]
            with suppress(QuicksetError):  # it has been deleted meanwhile
                workspace.amend(workspace.entry("grids", f"@{board.id}"), board.record())
    return board.was_stopped


def _train_one(arguments: dict[str, Any], which: str, watcher: JobWatcher) -> Run | None:
    """The notes tell what came of it. The grid's own name stays free for a full run."""
    stop_file, status = watcher.folder.stop_file, watcher.status
    others = [note for note in status.notes if note != NO_MODEL]
    run = None
    if stop_file.exists() and not stop_file.stat().st_size:  # the Stop button, not a shutdown
        patiently(stop_file.unlink)
        own = {k: v for k, v in arguments.items() if k not in (*GRID_ONLY, "overwrite")}
        status.notes = [*others, f"Now training {which}. A second Stop cuts it short."]
        with suppress(KeyboardInterrupt):
            run = train(watcher=watcher, **judged_as_in_grid(own))
    if run is None:
        status.notes = [*others, NO_MODEL]
    else:
        status.model, status.model_id = run.name, run.id
        outcome = "A second Stop cut short the model, which" if run.was_stopped else "The model"
        status.notes = [*others, f"{outcome} is {which}."]
    return run
