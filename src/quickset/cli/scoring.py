"""`quickset predict` and `quickset report`."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quickset.cli.display import complain, say, show
from quickset.cli.flags import (
    column_names,
    command,
    data_argument,
    flag,
    given_fields,
    one_or_all,
    quiet_flag,
    read_options_from,
    with_flags,
    workspace_flag,
)
from quickset.runtime.errors import ParameterError
from quickset.runtime.visibility import visible
from quickset.workflow.options import JUDGED_ROLES, OPTIONS, READ_OPTIONS

if TYPE_CHECKING:
    from quickset.workflow.scoring.api import Scoring

Batches = Iterator[dict[str, Any]]


def per_row_flag(role: str) -> Any:
    text = f"The {role}: a column, or one number for all rows. By default, the model's column."
    return flag(f"--{role}", f"--{role}-column", metavar="VALUE", help=text)


_iterations_flag = flag(
    "--n-iterations", type=int, metavar="N", help="Use only the first N rounds; 0 is all."
)
jobs_flag = flag("--n-jobs", type=int, metavar="N", help="Threads; by default all cores.")


@command()
@click.argument("model")
@data_argument
@flag("--output", "-o", metavar="FILE", help="CSV or Parquet; by default, print CSV.")
@flag("--keep", multiple=True, metavar="A,B", help="Columns to carry through, such as an id.")
@flag(
    "--reasons",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add the N columns that most raise each row's score.",
)
@flag(
    "--towards",
    metavar="CLASS",
    help="What the reasons explain: a class, predicted, higher or lower. By default the second of "
    "two classes, the predicted one of more, or higher.",
)
@flag("--interval", type=float, metavar="SHARE", help="Add bounds that cover this, such as 0.9.")
@_iterations_flag
@per_row_flag("offset")
@per_row_flag("exposure")
@flag("--strict", is_flag=True, help="Fail on a level that training did not see.")
@workspace_flag
@jobs_flag
@quiet_flag
@with_flags(READ_OPTIONS)
def predict(
    model: str,
    data: Sequence[str],
    output: str | None,
    keep: Sequence[str],
    workspace: str | None,
    quiet: bool,
    **fields: Any,
) -> None:
    """Score a table, of any size, with a model.

    MODEL is a model file. DATA is CSV, xlsx or Parquet files, a folder or a glob. Either can be
    a name in the workspace.
    """
    from quickset.cli.files import check_table, model_and_file, workspace_to_read
    from quickset.data.files import write_batches
    from quickset.workflow.references import source_of
    from quickset.workflow.scoring.api import Scoring

    store = workspace_to_read(workspace)
    opened, file = model_and_file(model, store)
    source = source_of(one_or_all(data), read_options_from(fields), store)
    target = None if output == "-" else output
    path = target and check_table(target, "output", [file, *source.files])
    settings = {name: value for name, value in fields.items() if name not in READ_OPTIONS}
    scoring = Scoring(opened, column_names(keep), **settings)
    batches = _with_progress(scoring.batches(source), scoring, quiet)
    if path:
        write_batches(path, batches, n_jobs=scoring.n_jobs)
    else:
        _print_csv(batches, scoring.n_jobs)
    if scoring.unseen_note:
        complain("Warning", f"{scoring.unseen_note} They were scored as missing.")
    if path and not quiet:
        say(f"Scored {scoring.n_rows:,} rows: {path}", "green")


def _with_progress(batches: Batches, scoring: "Scoring", quiet: bool) -> Batches:
    """A table of one batch is scored in less time than a progress bar takes to load."""
    yield next(batches)
    if (second := next(batches, None)) is not None:
        from quickset.cli.progress import TerminalWatcher

        with TerminalWatcher("Scoring", quiet) as watcher:
            for batch in chain([second], batches):
                yield batch
                watcher.counted(scoring.n_rows)


def _print_csv(batches: Batches, n_jobs: int | None) -> None:
    """By way of a file, so that an error leaves no partial table in a pipe."""
    from tempfile import gettempdir

    from quickset.data.files import write_batches
    from quickset.runtime.drafts import draft_folder

    with draft_folder(Path(gettempdir())) as folder:
        write_batches(path := Path(folder, "scores.csv"), batches, n_jobs=n_jobs)
        if sys.stdout.isatty():
            with path.open(encoding="utf-8", newline="") as lines:
                sys.stdout.writelines(visible(line.removesuffix("\n")) + "\n" for line in lines)
        else:
            with path.open("rb") as file:  # UTF-8, whatever the locale
                shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()


@command()
@click.argument("model")
@click.argument("data", nargs=-1)
@flag("--output", "-o", metavar="FILE", help="Write it as .html, .json or .txt.")
@flag(
    "--importance",
    type=click.Choice(["permutation", "shap"]),
    help="Rank the columns by this measure, on DATA.",
)
@_iterations_flag
@per_row_flag("offset")
@per_row_flag("exposure")
@workspace_flag
@jobs_flag
@quiet_flag
@with_flags({name: OPTIONS[name] for name in (*JUDGED_ROLES, "report_by")})
@with_flags(READ_OPTIONS)
def report(
    model: str,
    data: Sequence[str],
    output: str | None,
    importance: str | None,
    n_iterations: int | None,
    offset: str | None,
    exposure: str | None,
    workspace: str | None,
    n_jobs: int | None,
    quiet: bool,
    **fields: Any,
) -> None:
    """Show a model's report, or write it as one HTML file.

    MODEL is a model file, and DATA rows with the response. A model in a workspace needs no DATA.
    """
    from quickset.cli.files import check_report, model_and_file, workspace_to_read
    from quickset.workflow.references import entry_for, source_of
    from quickset.workflow.review.evaluating import report_on
    from quickset.workflow.scoring.api import Scoring

    store, given = workspace_to_read(workspace), given_fields(fields)
    opened, file = model_and_file(model, store)
    source = source_of(one_or_all(data), read_options_from(fields), store) if data else None
    path = output and check_report(output, "output", [file, *(source.files if source else ())])
    if source is not None:
        scoring = Scoring(opened, (), n_iterations, offset=offset, exposure=exposure, n_jobs=n_jobs)
        columns = {name: given.get(name) for name in JUDGED_ROLES}
        by = given.get("report_by", ())
        result = report_on(
            scoring, source, by=by, effects=bool(path), importance=importance, **columns
        ).naming({"model": Path(model).name})
    elif given or importance or n_iterations or offset or exposure:
        raise ParameterError("These options need data to judge the model on.")
    elif store is not None and entry_for(model, "models", store):
        result = store.report(model)
    else:
        raise ParameterError(
            "A model file holds no report. Give data with the response after it, or train with "
            "--report or --destination."
        )
    if path:
        result.save(path)
    if not quiet:
        show(result)
        if path:
            say(f"Report: {path}", "green")
