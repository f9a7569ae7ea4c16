"""`quickset train`, `quickset grid` and `quickset example`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quickset.cli.display import say, show, show_leaderboard, show_notes
from quickset.cli.flags import (
    INTERRUPTED,
    command,
    data_argument,
    flag,
    given_fields,
    one_or_all,
    quiet_flag,
    with_flags,
)
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.workflow.command_lines import (
    ALGORITHM_HELP,
    ALGORITHMS,
    arguments_from,
    is_grid,
    shell_words,
)
from quickset.workflow.options import Command, everything_for

if TYPE_CHECKING:
    from quickset.workflow.train.run import Run

DEFAULT_MODEL = Path("model.qs")

_result_file = partial(flag, metavar="FILE", heading="Results")
_report_flag = _result_file("--report", help="Also write the report, as .html, .json or .txt.")
_algorithm_flag = flag(
    "--algorithm", metavar="NAME", help=f"{ALGORITHM_HELP} One of {', '.join(ALGORITHMS)}."
)


@command()
@data_argument
@_algorithm_flag
@quiet_flag
@with_flags(everything_for("train"))
@_report_flag
@_result_file("--oof-output", help="Write each row's fold and its prediction there.")
def train(
    data: Sequence[str], report: str | None, oof_output: str | None, quiet: bool, **fields: Any
) -> None:
    """Train a model on a table, and report how well it does.

    DATA is CSV, xlsx or Parquet files, a folder, a glob, or a name in the workspace. Ctrl-C stops
    the fit and saves the trees so far.
    """
    from quickset.cli.files import check_report, check_table
    from quickset.cli.progress import TerminalWatcher
    from quickset.workflow.claims import FirstFree
    from quickset.workflow.train.api import train as train_model
    from quickset.workflow.train.fold_files import write_out_of_fold

    if is_grid(given := given_fields(fields)):
        raise ParameterError("Some parameter has several values: use 'quickset grid' for that.")
    arguments = arguments_from("train", given)
    if not {"output", "destination", "workspace", "overwrite_checkpoint"} & arguments.keys():
        arguments["output"] = DEFAULT_MODEL if "overwrite" in given else FirstFree(DEFAULT_MODEL)
    used = _files_used("train", data, arguments)
    report_path = report and check_report(report, "--report", used)
    oof_path = oof_output and check_table(oof_output, "--oof-output", [*used, report])
    if oof_path and not (arguments.get("n_folds") or "fold_column" in arguments):
        raise ParameterError("--oof-output needs --n-folds or --fold-column.")
    every_round = bool(arguments.get("score_each_iteration"))
    with TerminalWatcher("Reading", quiet, every_round) as watcher:
        run = train_model(one_or_all(data), watcher=watcher, **arguments)
        with _telling_what_is_saved(written := _written(run)):
            if oof_path and run.fold_models_:
                write_out_of_fold(run, oof_path)
                written.append(f"Out-of-fold predictions: {oof_path}")
            if report_path:
                run.report.save(report_path)
                written.append(f"Report: {report_path}")
    if not quiet:
        _show_run(run, watcher.shown_notes)
    _finish(written, quiet, run.was_stopped, run.was_renamed)


@command()
@data_argument
@_algorithm_flag
@quiet_flag
@with_flags(everything_for("grid"))
@_report_flag
@_result_file("--leaderboard", help="Write the leaderboard, as CSV or Parquet.")
def grid(
    data: Sequence[str], leaderboard: str | None, report: str | None, quiet: bool, **fields: Any
) -> None:
    """Train on combinations of parameters, and rank them.

    Any model parameter can be a comma list or a range: --max-depth 3,5 --learning-rate
    0.05:0.2:0.05. After Ctrl-C, the same command carries on where it stopped.
    """
    from quickset.cli.files import check_report, check_table
    from quickset.cli.progress import TerminalWatcher
    from quickset.data.files.paths import PARQUET, TEXT, format_suffix
    from quickset.workflow.grid.api import grid as search

    arguments = arguments_from("grid", given_fields(fields))
    if not leaderboard and format_suffix(Path(arguments.get("output", ""))) in (*TEXT, *PARQUET):
        leaderboard = arguments.pop("output")
    used = _files_used("grid", data, arguments)
    board_path = leaderboard and check_table(leaderboard, "--leaderboard", used)
    report_path = report and check_report(report, "--report", [*used, leaderboard])
    if not {"resume_file", "workspace", "destination"} & arguments.keys():
        arguments |= _room_to_resume(arguments.get("output") or leaderboard or report)
    with TerminalWatcher("Reading", quiet) as watcher:
        board, written = search(one_or_all(data), watcher=watcher, **arguments), []
        was_renamed = False
        if board.name is not None:
            written.append(f"Grid in the workspace: {board.name}")
        if not board.was_stopped and (board.best.name or "output" in arguments):
            written += _written(board.best.run)
            was_renamed = board.best.run.was_renamed
        with _telling_what_is_saved(written):
            if board_path:
                board.save(board_path)
                written.append(f"Leaderboard: {board_path}")
            if report_path and not board.was_stopped:
                board.best.report.save(report_path)
                written.append(f"Report of the best model: {report_path}")
    if not quiet:
        show_leaderboard(board, watcher.shown_notes)
    _finish(written, quiet, board.was_stopped, was_renamed)


@command(no_args_is_help=False)
@click.argument("folder", required=False, type=Path)
def example(folder: Path | None) -> None:
    """Train and report on a generated table of subscribers.

    FOLDER is a new folder for the files; by default, quickset-example.
    """
    from quickset.cli.files import command_claims
    from quickset.data.files import write_batches
    from quickset.workflow.claims import new_folder
    from quickset.workflow.example import IDENTIFIER, RESPONSE, churn_table

    folder = folder or new_folder(Path("quickset-example"))
    names = ("customers.csv", "model.qs", "report.html", "scores.csv")
    data, model, report, scores = (str(folder / name) for name in names)
    folder.mkdir(parents=True, exist_ok=True)
    command_claims().file(data, "FOLDER")
    if any(Path(path).exists() for path in (data, model, report)):
        raise ParameterError(f"{folder} holds an example's files already. Choose a new folder.")
    write_batches(data, [churn_table()])
    flags = f"--response {RESPONSE} --ignored-columns {IDENTIFIER} --holdout-fraction 0.2".split()
    words = [data, *flags, "--output", model, "--report", report]
    say(f"$ quickset train {shell_words(words)}", "cyan")
    say()
    train.invoke(train.make_context("train", words))
    say()
    say("Open the report in a browser, and score rows with:")
    words = [model, data, "--keep", IDENTIFIER, "--output", scores]
    say(f"quickset predict {shell_words(words)}", "cyan")


def _files_used(name: Command, data: Sequence[str], arguments: dict[str, Any]) -> list[Any]:
    """Also lets names stand for what is in the default workspace."""
    from quickset.workflow.request import request_from
    from quickset.workflow.workspace.catalog import has_default_workspace
    from quickset.workflow.workspace.names import is_reference
    from quickset.workflow.workspace.store import Workspace

    named = [*data, arguments.get("validation"), arguments.get("checkpoint")]
    if has_default_workspace() and any(
        is_reference(x) and not Path(str(x)).exists() for x in named
    ):
        arguments.setdefault("workspace", Workspace())
    others = [arguments.get(each) for each in ("output", "checkpoint", "resume_file")]
    return [*request_from(name, one_or_all(data), arguments).input_files, *others]


def _room_to_resume(beside: Any) -> dict[str, Any]:
    folder = Path(beside or DEFAULT_MODEL).expanduser().parent
    return {"resume_file": folder} if os.access(folder, os.W_OK) else {}


def _written(run: "Run") -> list[str]:
    places = {"Model": run.path, "Model in the workspace": run.name, "Folds": run.folds_path}
    return [f"{what}: {place}" for what, place in places.items() if place is not None]


@contextmanager
def _telling_what_is_saved(written: list[str]) -> Iterator[None]:
    """A report that fails must not leave the user to think that the model is lost."""
    try:
        yield
    except BaseException:
        for line in written:
            say(line, "green")
        raise


def _show_run(run: "Run", shown_notes: list[str]) -> None:
    report = run.make_report(effects=False)
    say()
    show(replace(report, notes=[]))
    say()
    show_notes(note for note in report.notes if note not in shown_notes)


def _finish(written: list[str], quiet: bool, was_stopped: bool, was_renamed: bool) -> None:
    for line in written if was_stopped or was_renamed or not quiet else ():
        say(line, "green")
    if was_stopped:
        raise click.exceptions.Exit(INTERRUPTED)
    if was_renamed:  # a script would go on to use the wrong model
        raise QuicksetError("Something else took the model's name while it was trained.")
