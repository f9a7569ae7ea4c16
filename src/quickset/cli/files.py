"""The files that commands read and write, checked and claimed before any work."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from quickset.model.file import MAGIC
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.workflow.claims import Claims
from quickset.workflow.references import entry_for, open_model
from quickset.workflow.workspace.catalog import has_default_workspace
from quickset.workflow.workspace.store import Workspace

REPORT_SUFFIXES = (".html", ".htm", ".json", ".txt")


def workspace_to_read(folder: str | None) -> Workspace | None:
    """The one that was named or, if it exists, the default one."""
    return Workspace(folder, create=False) if folder or has_default_workspace() else None


def model_and_file(given: str, workspace: Workspace | None) -> tuple[Model, Any]:
    entry = entry_for(given, "models", workspace)
    return open_model(given, workspace), given if entry is None else entry.path


def command_claims() -> Claims:
    """They last until the command ends."""
    return click.get_current_context().with_resource(Claims())


def check_derived(path: str | Path, option: str, inputs: Iterable[Any]) -> Path:
    """Scores, reports and exports replace earlier files, but never an input or a model."""
    target = command_claims().file(path, option, inputs)
    if is_model_file(target):
        raise ParameterError(f"Cannot write {path}: it is a model file.", option)
    return target


def is_model_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def check_report(path: str, option: str, inputs: Iterable[Any]) -> Path:
    if Path(path).suffix.lower() not in REPORT_SUFFIXES:
        raise ParameterError(f"A report is saved as .html, .json or .txt, not {path}.", option)
    return check_derived(path, option, inputs)


def check_table(path: str, option: str, inputs: Iterable[Any]) -> Path:
    from quickset.data.files.paths import SPREADSHEETS, UNSUPPORTED, format_suffix

    if format_suffix(Path(path)) in (*SPREADSHEETS, *UNSUPPORTED):
        raise ParameterError(f"Cannot write {path}: the formats are CSV, TSV and Parquet.", option)
    return check_derived(path, option, inputs)
