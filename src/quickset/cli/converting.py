"""`quickset import` and `quickset export`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from quickset.cli.flags import ModelArgument, OverwriteOption, WorkspaceOption, given_fields
from quickset.runtime.errors import ParameterError

FORMATS = ("java", "c", "onnx")


def import_(
    source: Annotated[
        Path, typer.Argument(metavar="FILE", help="A model saved by XGBoost, LightGBM or CatBoost.")
    ],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, FILE's name with .qs."),
    ] = None,
    feature_names: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The names of all columns, if the file has none."),
    ] = None,
    categories: Annotated[
        str | None,
        typer.Option(
            metavar="JSON",
            help="Each category column's levels in code order, if the file has none.",
        ),
    ] = None,
    destination: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name to keep it under in the workspace.")
    ] = None,
    workspace: WorkspaceOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Convert an XGBoost, LightGBM or CatBoost model file."""
    from quickset.cli.display import say
    from quickset.interop.importers import import_model
    from quickset.model.file import save_model
    from quickset.workflow.locating import check_output
    from quickset.workflow.workspace import Workspace, name_from

    is_named = bool(destination or (workspace and not output))
    file = output or (None if is_named else f"{source.stem}.qs")
    path = file and check_output(file, "output", [source], overwrite)
    names = given_fields({"ignored_columns": feature_names}).get("ignored_columns")
    model = import_model(source, feature_names=names, categories=_levels(categories))
    say(f"Imported {model.forest.n_trees:,} trees on {len(model.schema):,} columns.")
    if is_named:
        name = destination or name_from(source.stem)
        Workspace(workspace).add_model(name, model, overwrite=overwrite)
        say(f"Model in the workspace: {name}", "bold green")
    if path:
        save_model(model, path)
        say(f"Model: {path}", "bold green")


def _levels(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        message = f'--categories must be JSON, such as {{"colour": ["red", "blue"]}}: {error}.'
        raise ParameterError(message) from None


def export(
    model: ModelArgument,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Such as Churn.java, churn.c or churn.onnx."
        ),
    ],
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"{', '.join(FORMATS)}; by default, from the suffix."),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a model as standalone Java, C or ONNX."""
    from quickset.cli.display import say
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
        say(f"Wrote {written}", "bold green")
