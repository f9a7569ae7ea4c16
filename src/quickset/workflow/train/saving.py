"""Where a run goes: checked before the work starts, and written when it ends."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from quickset.data.files import write_batches
from quickset.distributed.errors import ClusterError
from quickset.model.file import save_model
from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.workflow.references import (
    check_output,
    entry_for,
    free_path,
    is_same_file,
)
from quickset.workflow.request import Request
from quickset.workflow.scoring.prediction_columns import prediction_columns
from quickset.workflow.train.run import Run
from quickset.workflow.workspace.store import (
    MODEL_FILE,
    REPORT_FILE,
    Workspace,
    check_name,
    name_from,
)
from quickset.workflow.workspace.stored_model import model_details

OOF_FILE = "out_of_fold.parquet"


@dataclass(frozen=True)
class Destination:
    path: Path | None = None
    workspace: Workspace | None = None
    name: str | None = None  # None asks the workspace for a free one
    overwrite: bool = False
    extends_checkpoint: bool = False


def destination_of(request: Request) -> Destination:
    options, workspace = request.options, request.workspace
    path, name, overwrite = options.output, options.destination, options.overwrite
    checkpoint = options.checkpoint
    stored = entry_for(checkpoint, "models", workspace)
    if stored and not (workspace and workspace.holds(stored)):
        stored = None
    if options.overwrite_checkpoint:
        path, name = _in_place_of_checkpoint(request, stored.name if stored else None)
        overwrite = True
    is_checkpoint = is_same_file(path, checkpoint)
    is_checkpoint |= bool(stored and name and stored.name.lower() == name.lower())
    if path is not None:
        path = check_output(path, "output", request.input_files, overwrite)
    resume = options.resume_file
    if resume is not None and not Path(resume).expanduser().is_dir():
        check_output(resume, "resume_file", [*request.input_files, path, checkpoint])
    if workspace is not None and name is not None:
        check_name(name, "destination")
        if not overwrite:
            workspace.require_free("models", name, "destination")
    # With a file to write, a workspace that was given only to read from is left as it is.
    keeps = name is not None or path is None
    return Destination(path, workspace if keeps else None, name, overwrite, is_checkpoint)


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

    If its place was taken meanwhile, or an interrupted model would replace a whole one, it goes
    under the next free name.
    """
    may_replace = where.overwrite and (where.extends_checkpoint or not run.was_interrupted)
    if where.path is not None:
        run.path = where.path if may_replace else free_path(where.path)
        save_model(run.model_, run.path)
        if run.path != where.path:
            run.notes.append(f"{where.path} was left as it is, and this model is {run.path}.")
        if run.request.options.keep_splits and run.fold_models_:
            run.folds_path = _write_beside(run, run.path)
    if where.workspace is not None:
        entry = where.workspace.add(
            "models",
            where.name or name_from(f"{run.model_.roles.response}-model"),
            lambda folder: _write_run(run, folder) | dict(details or {}),
            overwrite=may_replace and where.name is not None,
            rename=True,
        )
        run.name = entry.name
        if where.name not in (None, run.name):
            run.notes.append(f"{where.name!r} was left as it is, and this model is {run.name!r}.")


def rescued(error: ClusterError, model: Model | None, where: Destination) -> ClusterError:
    """The error again, with what there is of the model, which goes beside the wanted file."""
    if model is None or where.path is None:
        return ClusterError(error.reason, model)
    save_model(model, path := free_path(where.path.with_stem(f"{where.path.stem}-checkpoint")))
    return ClusterError(error.reason, model, str(path))


def _write_beside(run: Run, path: Path) -> Path:
    """The folds go into a new folder, which appears when it is complete."""
    with TemporaryDirectory(prefix=".", dir=path.parent) as outer:
        (draft := Path(outer, "folds")).mkdir()
        write_folds(run, draft)
        return draft.rename(free_path(path.with_name(f"{path.stem}_folds")))


def _write_run(run: Run, folder: Path) -> dict[str, Any]:
    save_model(run.model_, folder / MODEL_FILE)
    try:
        report = run.make_report(effects=False) if run.was_interrupted else run.report
    except KeyboardInterrupt:  # it must not cost the model
        report = run.make_report(effects=False)
    (folder / REPORT_FILE).write_text(report.to_json(), encoding="utf-8")
    write_folds(run, folder)
    data, arguments = run.request.repeated()
    return model_details(run.model_) | {
        "data": data,
        "arguments": arguments,
        "rows": report.rows,
        "main_metric": report.main_metric,
        "metrics": report.metrics,
        "was_stopped": run.was_stopped,
        "python_line": run.python_line,
        "shell_line": run.shell_line,
    }


def write_folds(run: Run, folder: Path) -> None:
    """The fold models, the out-of-fold predictions and, if they were kept, the splits."""
    for number, (model, split) in enumerate(zip(run.fold_models_, run.splits, strict=True)):
        save_model(model, folder / f"fold_{number}.qs")
        for part, table in (("train", split.train), ("holdout", split.holdout)):
            if table is not None:
                usable = [name for name in table.names if _is_readable(table, name)]
                write_batches(folder / f"fold_{number}_{part}.parquet", [table.select(usable)])
    if run.fold_models_:
        write_out_of_fold(run, folder / OOF_FILE)


def _is_readable(table: Any, name: str) -> bool:
    """An ignored column may be one whose type is in doubt."""
    try:
        table[name]
    except DataError:
        return False
    return True


def write_out_of_fold(run: Run, path: str | os.PathLike[str]) -> None:
    """One line for each input row: its fold, and that fold's prediction."""
    assert run.oof_predictions is not None
    numbers = np.ma.masked_all(len(run.oof_predictions), np.int32)
    for number, split in enumerate(run.splits):
        numbers[split.holdout_rows] = number
    write_batches(path, [{"fold": numbers} | prediction_columns(run.model_, run.oof_predictions)])
