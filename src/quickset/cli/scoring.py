"""`quickset predict` and `quickset report`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from quickset.cli.flags import (
    DataArgument,
    ModelArgument,
    QuietOption,
    WorkspaceOption,
    given_fields,
    one_or_all,
    read_options_from,
    with_flags,
)
from quickset.runtime.errors import ParameterError
from quickset.workflow.options import OPTIONS, READ_OPTIONS


def _per_row(role: str) -> Any:
    text = f"The {role}: a column, or one number for all rows. By default, the model's column."
    return typer.Option(f"--{role}", f"--{role}-column", metavar="VALUE", help=text)


OffsetOption = Annotated[str | None, _per_row("offset")]
ExposureOption = Annotated[str | None, _per_row("exposure")]
IterationsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Use only the first N rounds; 0 is all.")
]
JobsOption = Annotated[int | None, typer.Option(metavar="N", help="Threads; by default all cores.")]


@with_flags(READ_OPTIONS)
def predict(
    model: ModelArgument,
    data: DataArgument,
    *,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="CSV or Parquet; by default, print CSV."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns to carry through unchanged, such as an id."),
    ] = None,
    reasons: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add each row's N most influential columns.")
    ] = 0,
    interval: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Add bounds that cover this share, such as 0.9."),
    ] = None,
    n_iterations: IterationsOption = None,
    offset: OffsetOption = None,
    exposure: ExposureOption = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on a level that training did not see.")
    ] = False,
    workspace: WorkspaceOption = None,
    n_jobs: JobsOption = None,
    quiet: QuietOption = False,
    **fields: Any,
) -> None:
    """Score a table, of any size, with a model."""
    from quickset.cli.display import complain, say
    from quickset.cli.files import check_table, model_and_file, workspace_to_read
    from quickset.cli.progress import TerminalWatcher
    from quickset.data.files import write_batches
    from quickset.workflow.locating import source_of
    from quickset.workflow.scoring import Scoring

    shelf = workspace_to_read(workspace)
    opened, file = model_and_file(model, shelf)
    source = source_of(one_or_all(data), read_options_from(fields), shelf)
    path = None if output in (None, "-") else check_table(output, "output", [file, *source.files])
    kept = given_fields({"ignored_columns": keep}).get("ignored_columns", ())
    scoring = Scoring(
        opened, kept, n_iterations, reasons, interval, offset, exposure, strict, n_jobs
    )

    def batches() -> Any:
        with TerminalWatcher("Scoring", quiet) as watcher:
            for batch in scoring.batches(source):
                yield batch
                watcher.counted(scoring.n_rows)

    if path is None:
        _print_csv(batches(), n_jobs)
    else:
        write_batches(path, batches(), n_jobs=n_jobs)
    if scoring.unseen_note:
        complain("Warning", f"{scoring.unseen_note} They were scored as missing.")
    if path is not None and not quiet:
        say(f"Scored {scoring.n_rows:,} rows: {path}", "bold green")


def _print_csv(batches: Any, n_jobs: int | None) -> None:
    """By way of a file, so that an error leaves no partial table in a pipe."""
    import shutil
    from tempfile import TemporaryDirectory

    from quickset.data.files import write_batches
    from quickset.reports.wording import visible

    with TemporaryDirectory(prefix="quickset-") as folder:
        write_batches(path := Path(folder, "scores.csv"), batches, n_jobs=n_jobs)
        with path.open(encoding="utf-8", newline="") as file:
            if sys.stdout.isatty():
                sys.stdout.writelines(visible(line.removesuffix("\n")) + "\n" for line in file)
            else:
                shutil.copyfileobj(file, sys.stdout)
        sys.stdout.flush()


_REPORT_OPTIONS = {name: OPTIONS[name] for name in ("response", "weight_column", "report_by")}


@with_flags(_REPORT_OPTIONS | READ_OPTIONS)
def report(
    model: ModelArgument,
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]", help="Rows with the response. A model in a workspace needs none."
        ),
    ] = None,
    *,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write it as .html, .json or .txt."),
    ] = None,
    n_iterations: IterationsOption = None,
    offset: OffsetOption = None,
    exposure: ExposureOption = None,
    workspace: WorkspaceOption = None,
    n_jobs: JobsOption = None,
    quiet: QuietOption = False,
    **fields: Any,
) -> None:
    """Show a model's report, or write it as one HTML file."""
    from quickset.cli.display import console, say
    from quickset.cli.files import check_report, model_and_file, workspace_to_read
    from quickset.workflow.locating import entry_for, source_of
    from quickset.workflow.scoring import Scoring, report_on

    shelf, given = workspace_to_read(workspace), given_fields(fields)
    opened, file = model_and_file(model, shelf)
    source = source_of(one_or_all(data), read_options_from(fields), shelf) if data else None
    path = output and check_report(output, "output", [file, *(source.files if source else ())])
    if source is not None:
        scoring = Scoring(opened, (), n_iterations, offset=offset, exposure=exposure, n_jobs=n_jobs)
        columns = {name: given.get(name) for name in ("response", "weight_column")}
        by = given.get("report_by", ())
        result = report_on(scoring, source, by=by, effects=bool(path), **columns)
    elif given or n_iterations or offset or exposure:
        raise ParameterError("These options need data to judge the model on.")
    elif shelf is not None and entry_for(model, "models", shelf):
        result = shelf.report(model)
    else:
        raise ParameterError(
            "A model file holds no report. Give data with the response after it, or train with "
            "--report or --destination."
        )
    if path:
        result.save(path)
    if not quiet:
        console().print(result)
        if path:
            say(f"Report: {path}", "bold green")
