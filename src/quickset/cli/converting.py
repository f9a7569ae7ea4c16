"""`quickset import` and `quickset export`."""

import json
from pathlib import Path
from typing import Any

import click

from quickset.cli.display import say, show_notes
from quickset.cli.flags import column_names, command, flag, overwrite_flag, workspace_flag
from quickset.runtime.errors import ParameterError

FORMATS = ("java", "c", "onnx")


@command("import")
@click.argument("source", metavar="FILE", type=Path)
@flag("--output", "-o", metavar="FILE", help="By default, FILE's name with .qs.")
@flag("--feature-names", multiple=True, metavar="A,B", help="All columns, if the file names none.")
@flag(
    "--categories", metavar="JSON", help="Each column's levels in code order, if not in the file."
)
@flag("--destination", metavar="NAME", help="The name to keep it under in the workspace.")
@workspace_flag
@overwrite_flag
def import_(
    source: Path,
    output: str | None,
    feature_names: tuple[str, ...],
    categories: str | None,
    destination: str | None,
    workspace: str | None,
    overwrite: bool,
) -> None:
    """Convert an XGBoost, LightGBM or CatBoost model file."""
    from quickset.cli.files import command_claims
    from quickset.interop.importers import import_model
    from quickset.model.file import save_model
    from quickset.workflow.folds_folder import renew_folds
    from quickset.workflow.workspace.names import name_from
    from quickset.workflow.workspace.store import Workspace

    is_named = bool(destination or (workspace and not output))
    file = output or (None if is_named else f"{source.stem}.qs")
    path = file and command_claims().file(file, "output", [source], overwrite)
    names = column_names(feature_names) or None
    model = import_model(source, feature_names=names, categories=_levels(categories))
    say(f"Imported {model.forest.n_trees:,} trees on {len(model.schema):,} columns.")
    if is_named:
        name = destination or name_from(source.stem)
        Workspace(workspace).add_model(name, model, overwrite=overwrite)
        say(f"Model in the workspace: {name}", "green")
    if path:
        has_replaced = path.exists()
        save_model(model, path, overwrite)
        show_notes(renew_folds(path, has_replaced))
        say(f"Model: {path}", "green")


def _levels(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        message = f'--categories must be JSON, such as {{"colour": ["red", "blue"]}}: {error}.'
        raise ParameterError(message) from None


@command()
@click.argument("model")
@flag("--output", "-o", required=True, metavar="FILE", help="Such as Churn.java or churn.onnx.")
@flag("--format", metavar="NAME", help=f"{', '.join(FORMATS)}; by default, from the suffix.")
@workspace_flag
def export(model: str, output: str, format: str | None, workspace: str | None) -> None:
    """Write a model as standalone Java, C or ONNX.

    MODEL is a model file, or a name in the workspace.
    """
    from quickset.cli.files import check_derived, model_and_file, workspace_to_read
    from quickset.interop.exporters import export_model

    opened, file = model_and_file(model, workspace_to_read(workspace))
    path = check_derived(output, "output", [file])
    chosen = (format or path.suffix.removeprefix(".")).lower()
    if format is None and chosen not in FORMATS:
        raise ParameterError(f"{output} does not end in .java, .c or .onnx; give --format.")
    if chosen == "c":
        check_derived(path.with_suffix(".h"), "output", [file])
    for written in export_model(opened, chosen, path):
        say(f"Wrote {written}", "green")
