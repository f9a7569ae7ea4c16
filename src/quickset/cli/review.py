"""`quickset compare` and `quickset drift`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quickset.cli.display import say, show
from quickset.cli.flags import (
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
from quickset.cli.scoring import jobs_flag, per_row_flag
from quickset.workflow.options import JUDGED_ROLES, OPTIONS, READ_OPTIONS

if TYPE_CHECKING:
    from quickset.reports.document import Document

_output_flag = flag("--output", "-o", metavar="FILE", help="Write it as .html, .json or .txt.")


@command()
@click.argument("models", nargs=-1, required=True)
@click.argument("data")
@_output_flag
@flag("--metric", metavar="NAME", help="Such as auc or mae. By default, the models' loss.")
@flag("--level", type=float, default=0.95, metavar="SHARE", help="Of the intervals. Default: 0.95.")
@flag("--group-column", metavar="COLUMN", help="Rows that share its value are not independent.")
@per_row_flag("offset")
@per_row_flag("exposure")
@workspace_flag
@jobs_flag
@quiet_flag
@with_flags({name: OPTIONS[name] for name in JUDGED_ROLES})
@with_flags(READ_OPTIONS)
def compare(
    models: Sequence[str],
    data: str,
    output: str | None,
    workspace: str | None,
    quiet: bool,
    **fields: Any,
) -> None:
    """Judge several models on the same rows, with an interval for each difference.

    MODELS are two or more model files. DATA has the response: a file, a folder or a quoted glob.
    """
    from quickset.cli.files import check_report, model_and_file, workspace_to_read
    from quickset.workflow.references import source_of
    from quickset.workflow.review.comparing import compare_on

    store = workspace_to_read(workspace)
    opened = {name: model_and_file(name, store) for name in models}
    source = source_of(data, read_options_from(fields), store)
    inputs = [*(file for _, file in opened.values()), *source.files]
    path = check_report(output, "output", inputs) if output else None
    options = given_fields({name: fields[name] for name in fields if name not in READ_OPTIONS})
    named = {name: model for name, (model, _) in opened.items()}
    _deliver(compare_on(named, source, **options), path, quiet)


@command()
@click.argument("model")
@data_argument
@_output_flag
@flag("--reference", metavar="FILE", help="Rows to compare with, in place of the training rows.")
@workspace_flag
@jobs_flag
@quiet_flag
@with_flags(READ_OPTIONS)
def drift(
    model: str,
    data: Sequence[str],
    output: str | None,
    reference: str | None,
    workspace: str | None,
    n_jobs: int | None,
    quiet: bool,
    **fields: Any,
) -> None:
    """Show how far a table, of any size, is from a model's training rows.

    MODEL is a model file. DATA needs its columns, but not the response.
    """
    from quickset.cli.files import check_report, model_and_file, workspace_to_read
    from quickset.workflow.references import source_of
    from quickset.workflow.review.drifting import drift_on

    store, reading = workspace_to_read(workspace), read_options_from(fields)
    opened, file = model_and_file(model, store)
    source = source_of(one_or_all(data), reading, store)
    before = source_of(reference, reading, store) if reference else None
    inputs = [file, *source.files, *(before.files if before else ())]
    path = check_report(output, "output", inputs) if output else None
    found = drift_on(opened, source, before, n_jobs)
    _deliver(found.naming({"model": Path(model).name}), path, quiet)


def _deliver(result: "Document", path: Path | None, quiet: bool) -> None:
    if path:
        result.save(path)
    if not quiet:
        show(result)
        if path:
            say(f"Report: {path}", "green")
