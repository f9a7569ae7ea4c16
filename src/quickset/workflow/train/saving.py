"""Where a run goes: claimed before the work starts, and written when it ends."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from quickset.distributed.errors import ClusterError
from quickset.model.file import save_model
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.workflow.claims import Claims, is_same_file
from quickset.workflow.folds_folder import folds_folder, renew_folds
from quickset.workflow.request import Request
from quickset.workflow.train.fold_files import write_folds
from quickset.workflow.train.run import Run
from quickset.workflow.watcher import NoteWarning
from quickset.workflow.workspace.entry import MODEL_FILE, REPORT_FILE
from quickset.workflow.workspace.names import check_name, name_from, name_key
from quickset.workflow.workspace.store import Workspace
from quickset.workflow.workspace.stored_model import model_details


class SaveError(OSError):
    """The model was trained, but not all could be written. `run` has it, and so has `run.path`
    unless that is None."""

    run: Run


@dataclass(frozen=True)
class Destination:
    path: Any = None  # as given, and a Path once it is claimed
    workspace: Workspace | None = None
    name: str | None = None  # None asks the workspace for a free one
    overwrite: bool = False
    extends_checkpoint: bool = False


def destination_of(request: Request) -> Destination:
    """Where the options send the model. It is not yet claimed."""
    options, workspace = request.options, request.workspace
    path, name, overwrite = options.output, options.destination, options.overwrite
    stored = request.stored_checkpoint
    if stored and not (workspace and workspace.holds(stored)):
        stored = None
    if options.overwrite_checkpoint:
        path, name = _in_place_of_checkpoint(request, stored.name if stored else None)
        overwrite = True
    is_checkpoint = is_same_file(path, options.checkpoint)
    is_checkpoint |= bool(stored and name and name_key(stored.name) == name_key(name))
    if workspace is not None and name is not None:
        name = check_name(name, "destination")
        if not overwrite:
            workspace.require_free("models", name, "destination")
    # With a file to write, a workspace that was given only to read from is left as it is.
    keeps = name is not None or path is None
    return Destination(path, workspace if keeps else None, name, overwrite, is_checkpoint)


def claim_destination(request: Request, claims: Claims) -> Destination:
    where = destination_of(request)
    if where.workspace is not None and where.name is not None:
        where.workspace.claim(claims, "models", where.name, where.overwrite)
    if where.path is None:
        return where
    path = claims.file(where.path, "output", request.input_files, where.overwrite)
    if request.options.keep_splits:
        claims.folder(folds_folder(path), "output")
    return replace(where, path=path)


def _in_place_of_checkpoint(request: Request, name: str | None) -> tuple[Any, str | None]:
    options = request.options
    path = None if name is not None else options.checkpoint
    if name is None and not isinstance(path, str | os.PathLike):
        message = "overwrite_checkpoint needs a checkpoint in a file or in the workspace."
        raise ParameterError(message, "overwrite_checkpoint")
    is_elsewhere = options.output is not None and not is_same_file(options.output, path)
    if is_elsewhere or options.destination not in (None, name):
        message = "overwrite_checkpoint sends the model to the checkpoint; give no other place."
        raise ParameterError(message, "overwrite_checkpoint")
    return path, name


def deliver(run: Run, where: Destination, details: Mapping[str, Any] | None = None) -> None:
    """A finished model is never dropped, and never replaces what it should not.

    If another program took its place meanwhile, or an interrupted model would replace a whole
    one, it goes under the next free name. If it cannot be written, see `SaveError`.
    """
    may_replace = where.overwrite and (where.extends_checkpoint or not run.was_interrupted)
    with _keeping_the_model(run):
        if where.path is not None:
            _write_files(run, where.path, may_replace)
        if where.workspace is not None:
            entry = where.workspace.add(
                "models",
                where.name or name_from(f"{run.model_.roles.response}-model"),
                lambda folder: _write_run(run, folder) | dict(details or {}),
                overwrite=may_replace and where.name is not None,
                rename=True,
            )
            run.name, run.id = entry.name, entry.id
            run.name_report()
    for wanted, found in ((where.path, run.path), (where.name, run.name)):
        if wanted is not None and found not in (None, wanted):
            run.was_renamed = True
            run.notes.append(f"{wanted} was left as it is, and this model is {found}.")
            if not run.was_interrupted:
                warnings.warn(run.notes[-1], NoteWarning, stacklevel=4)


def rescued(error: ClusterError, model: Model | None, where: Destination) -> ClusterError:
    """The error again, with what there is of the model, which goes beside the wanted file."""
    if model is not None and where.path is not None:
        with suppress(OSError, QuicksetError):  # the error itself still holds the model
            path = _saved(model, where.path.with_stem(f"{where.path.stem}-checkpoint"), False)
            return ClusterError(error.reason, model, str(path))
    return ClusterError(error.reason, model)


def keep_despite(error: Exception, model: Model, where: Destination) -> None:
    """Save a finished model whose folds then failed, and add to the error where it is."""
    if where.path is not None or where.workspace is not None:
        error.add_note(_whereabouts(_spare_copy(model)))


def _spare_copy(model: Model) -> Path | None:
    with suppress(OSError):
        folder = Path(tempfile.mkdtemp(prefix="quickset-model-"))
        with suppress(OSError):
            return _saved(model, folder / MODEL_FILE, False)
        folder.rmdir()
    return None


def _whereabouts(path: Path | None) -> str:
    return f"The model is kept in {path}." if path else "The model could not be saved."


def _write_files(run: Run, path: Path, may_replace: bool) -> None:
    has_replaced, request = may_replace and path.exists(), run.request
    run.path = _saved(run.model_, path, may_replace)
    write = partial(write_folds, run) if request.options.keep_splits and run.fold_models_ else None
    inputs = [*request.input_files, request.options.checkpoint]
    for note in renew_folds(run.path, has_replaced, inputs, write):
        run.notes.append(note)
    run.folds_path = None if write is None else folds_folder(run.path)


def _saved(model: Model, path: Path, overwrite: bool) -> Path:
    """Without `overwrite`, a model that finds `path` taken goes to the next free variant."""
    target = path
    with Claims() as claims:
        while True:
            try:
                save_model(model, target, overwrite=overwrite)
                return target
            except FileExistsError:
                target = claims.free_file(path, "output")


@contextmanager
def _keeping_the_model(run: Run) -> Iterator[None]:
    """Whatever goes wrong, a model that has no file yet gets one in the temporary folder."""
    try:
        yield
    except Exception as cause:
        run.path = run.path or _spare_copy(run.model_)
        kept = _whereabouts(run.path)
        if not isinstance(cause, OSError | QuicksetError):
            cause.add_note(kept)
            raise
        problem = str(cause)
        if isinstance(cause, OSError) and cause.filename:
            problem = f"Cannot write {cause.filename}: {cause.strerror}."
        error = SaveError(f"{problem} {kept}")
        error.run, error.errno = run, getattr(cause, "errno", None)
        raise error from None


def _write_run(run: Run, folder: Path) -> dict[str, Any]:
    save_model(run.model_, folder / MODEL_FILE)
    try:
        report = run.make_report(effects=False) if run.was_interrupted else run.report
    except KeyboardInterrupt:  # it must not cost the model
        report = run.make_report(effects=False)
    (folder / REPORT_FILE).write_text(report.to_json(), encoding="utf-8")
    write_folds(run, folder)
    if run.held_out is not None:
        run.held_out.write(folder)
    return (
        model_details(run.model_)
        | run.request.record()
        | {
            "rows": report.rows,
            "main_metric": report.main_metric,
            "metrics": report.metrics,
            "was_stopped": run.was_stopped,
            "python_line": run.python_line,
            "shell_line": run.shell_line,
        }
    )
