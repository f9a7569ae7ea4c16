"""The resume file of a long fit: a model file of the trees so far, marked with what it is for."""

import hashlib
import os
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from quickset.model.file import load_model, model_bytes, save_model
from quickset.model.model import Model, ResumeMark
from quickset.runtime.atomic import patiently
from quickset.runtime.drafts import PREFIX
from quickset.runtime.errors import ModelError, ParameterError
from quickset.training.evaluation.histories import best_round, followed_in
from quickset.training.loop import Progress
from quickset.training.parameters import Settings
from quickset.workflow.claims import Claims
from quickset.workflow.request import Request
from quickset.workflow.rows.run_rows import RunRows


def work_id(rows: RunRows, checkpoint: Model | None, *settings: Any) -> str:
    """Equal only for work that has equal results."""
    digest = hashlib.sha256(ascii((rows.fingerprint, settings)).encode())
    digest.update(b"" if checkpoint is None else model_bytes(checkpoint))
    return digest.hexdigest()


class ResumePlace:
    """The claimed file for the work so far. In a folder, it takes its name from the work."""

    def __init__(self, given: Any, request: Request, output: Path | None, claims: Claims) -> None:
        self._path, self._claims = None if given is None else Path(given).expanduser(), claims
        self._is_folder = self._path is not None and os.path.isdir(self._path)
        if given is not None and not self._is_folder:
            used = [*request.input_files, output, request.options.checkpoint]
            claims.file(given, "resume_file", used)

    def path_for(self, identity: str) -> Path:
        """The same work, run twice at once in one folder, has two files."""
        assert self._path is not None
        if not self._is_folder:
            return self._path
        path = self._path / f"{PREFIX}resume-{identity[:24]}"
        try:
            return self._claims.free_file(path, "resume_file", may_exist=True)
        except ParameterError:  # the folder is read-only, of which the first save warns
            return path


def remove_resume_file(path: Path) -> None:
    """One that another program holds open is no reason to fail work that is done."""
    with suppress(OSError):
        patiently(path.unlink)


def warn_of_unsaved_work(path: Path, error: OSError) -> None:
    """A full disk now need not cost the fit."""
    shown = f"in {path.parent}" if path.name.startswith(PREFIX) else path
    warnings.warn(f"The resume file {shown} could not be written: {error.strerror}.", stacklevel=1)


def foreign_file(path: Path) -> ParameterError:
    return ParameterError(
        f"{path} is not the resume file of this data and these options. Remove it to start "
        "afresh, or choose another.",
        "resume_file",
    )


class ResumeFile:
    """A fit of a given size carries on from its last save, and ends in the identical model.

    One that picks its own size, or learns from folds of its own afterwards, cannot be taken up
    from its trees alone. It starts again, which also ends in the identical model.
    """

    def __init__(self, path: Path, seconds: float, identity: str) -> None:
        self.path, self._seconds, self._identity = path, seconds, identity
        self._saved_at = time.monotonic()
        self.model: Model | None = None
        self.is_complete = False
        if path.exists():
            try:
                found = load_model(path)
            except ModelError:
                raise foreign_file(path) from None
            if found.resume is None or found.resume.identity != identity:
                raise foreign_file(path)
            self.model, self.is_complete = replace(found, resume=None), found.resume.is_complete

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._seconds

    def save(self, model: Model, is_complete: bool = False) -> None:
        try:
            save_model(replace(model, resume=ResumeMark(self._identity, is_complete)), self.path)
        except OSError as error:
            warn_of_unsaved_work(self.path, error)
        self._saved_at = time.monotonic()

    def start(self, settings: Settings, first_round: int) -> Model | None:
        """The saved model to add rounds to, if there is one that helps."""
        is_plain = not (settings.is_automatic or settings.needing_held_out)
        if self.model is None or self.model.members or not is_plain:
            return None
        # Patience counts from the best round, and at least one round must be left to run.
        rounds = _best_round(self.model, settings, first_round)
        rounds = min(rounds, first_round + int(settings.n_estimators) - 1)
        return self.model.head(rounds) if rounds > first_round else None


def as_one_fit(model: Model, settings: Settings, first_round: int) -> Model:
    """A resumed model, as it would be had the fit never paused."""
    model = model.head(max(_best_round(model, settings, first_round), first_round + 1))
    chosen = model.chosen | {"n_estimators": model.forest.n_iterations}
    return replace(model, chosen=chosen)


def shifted(progress: Progress, rounds: int) -> Progress:
    total = None if progress.total is None else progress.total + rounds
    iteration = progress.iteration + rounds
    done = max(progress.share_done, iteration / total) if total and rounds else progress.share_done
    return replace(progress, iteration=iteration, total=total, share_done=done)


def _best_round(model: Model, settings: Settings, first_round: int) -> int:
    if settings.patience is None:
        return model.forest.n_iterations
    follows = followed_in(model.history, settings.metrics[0])
    return best_round(model.history, follows, first_round) if follows else model.forest.n_iterations
