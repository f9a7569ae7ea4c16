"""`quickset list`, `add`, `rename` and `remove`, which tend a workspace, and `quickset warmup`."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quickset.cli.display import complain, say, show_leaderboard, show_table
from quickset.cli.flags import (
    command,
    flag,
    overwrite_flag,
    read_options_from,
    with_flags,
    workspace_flag,
)
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.workflow.options import READ_OPTIONS

if TYPE_CHECKING:
    from quickset.workflow.workspace.entry import Entry, Kind
    from quickset.workflow.workspace.lineage import Lineage

KINDS: dict[str, Any] = {"data": "data", "model": "models", "grid": "grids"}


@command("list", no_args_is_help=False)
@click.argument("grid", required=False)
@workspace_flag
def list_(grid: str | None, workspace: str | None) -> None:
    """List a workspace's data sets, models and grids.

    With GRID, show that grid's leaderboard instead.
    """
    from quickset.workflow.workspace.lineage import Lineage
    from quickset.workflow.workspace.store import Workspace

    opened = Workspace(workspace, create=False)
    lineage = Lineage(opened)
    if grid is not None:
        return show_leaderboard(opened.leaderboard(grid), [])
    tables: list[tuple[Any, str, list[str], Any]] = [
        ("data", "Data sets", ["Rows", "Columns"], _data_cells),
        (
            "models",
            "Models",
            ["Data", "Response", "Rounds", "Score"],
            partial(_model_cells, lineage),
        ),
        ("grids", "Grids", ["Data", "Candidates", "Best model"], partial(_grid_cells, lineage)),
    ]
    say(f"Workspace {opened.folder}")
    say()
    for kind, title, header, cells in tables:
        rows = [
            [each.name, *cells(each), _when(each), each.reference] for each in opened.entries(kind)
        ]
        show_table(title, ["Name", *header, "Created", "Id"], rows) if rows else say(
            f"{title}: none"
        )


def _when(entry: "Entry") -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.created))


def _data_cells(entry: "Entry") -> list[Any]:
    return [f"{entry.details['n_rows']:,}", f"{len(entry.details['columns']):,}"]


def _model_cells(lineage: "Lineage", entry: "Entry") -> list[Any]:
    details, metric = entry.details, entry.details.get("main_metric")
    value = details.get("metrics", {}).get(metric)
    score = "" if value is None else f"{metric} {value:.5g} ({details['rows']})"
    return [_data_name(lineage, entry), details["response"], f"{details['n_iterations']:,}", score]


def _grid_cells(lineage: "Lineage", entry: "Entry") -> list[Any]:
    candidates = entry.details["candidates"]
    best = lineage.kept_model(entry, candidates[0])
    return [_data_name(lineage, entry), f"{len(candidates):,}", best.label if best else ""]


def _data_name(lineage: "Lineage", entry: "Entry") -> str:
    trace = lineage.sources(entry).get("data")
    return "" if trace is None else trace.label


@command()
@click.argument("source", metavar="FILE")
@flag("--name", metavar="NAME", help="By default, from the file's name.")
@workspace_flag
@overwrite_flag
@with_flags(READ_OPTIONS)
def add(
    source: str, name: str | None, workspace: str | None, overwrite: bool, **fields: Any
) -> None:
    """Copy a data set or a model into a workspace, under a name."""
    from quickset.cli.files import is_model_file
    from quickset.workflow.workspace.names import name_from
    from quickset.workflow.workspace.store import Workspace

    opened, name = Workspace(workspace), name or name_from(Path(source).name.partition(".")[0])
    if is_model_file(Path(source)):
        opened.add_model(name, source, overwrite=overwrite)
        return say(f"Model in the workspace: {name}", "green")
    details = opened.add_data(
        name, source, overwrite=overwrite, **read_options_from(fields)
    ).details
    rows = [[x["name"], x["kind"] or x["problem"], x["missing"]] for x in details["columns"]]
    show_table(f"{details['n_rows']:,} rows", ["Column", "Type", "Missing"], rows)
    say(f"Data set in the workspace: {name}", "green")


@command()
@click.argument("kind")
@click.argument("name")
@workspace_flag
def remove(kind: str, name: str, workspace: str | None) -> None:
    """Delete a data set, a model or a grid from a workspace.

    KIND is data, model or grid.
    """
    from quickset.workflow.workspace.lineage import loss_warning
    from quickset.workflow.workspace.store import Workspace

    which, opened, warning = _kind(kind), Workspace(workspace, create=False), None
    with suppress(QuicksetError):  # a damaged entry can be removed too
        warning = loss_warning(opened.users(which, name))
    opened.remove(which, name)
    say(f"Removed {kind} {name}.")
    if warning:
        complain("Note", warning)


@command()
@click.argument("kind")
@click.argument("name")
@click.argument("new_name")
@workspace_flag
def rename(kind: str, name: str, new_name: str, workspace: str | None) -> None:
    """Rename a data set, a model or a grid. What came from it stays linked to it.

    KIND is data, model or grid.
    """
    from quickset.workflow.workspace.store import Workspace

    entry = Workspace(workspace, create=False).rename(_kind(kind), name, new_name)
    say(f"Renamed {kind} {name} to {entry.name}.")


def _kind(word: str) -> "Kind":
    if word not in KINDS:
        raise ParameterError(f"KIND must be data, model or grid, not {word!r}.")
    return KINDS[word]


@command(no_args_is_help=False)
def warmup() -> None:
    """Compile the kernels now, so that no later command waits."""
    from quickset.cli.progress import TerminalWatcher
    from quickset.runtime.jit.cache import cache_root
    from quickset.workflow.warmup import warmup_jobs

    started, jobs = time.monotonic(), warmup_jobs()
    with TerminalWatcher("Compiling") as watcher:
        for done, (name, job) in enumerate(jobs.items()):
            watcher.show(name, done, len(jobs))
            job()
    if (folder := cache_root()) is None:
        return complain("Warning", "No folder can keep the kernels. Set QUICKSET_CACHE_DIR to one.")
    say(f"Ready after {time.monotonic() - started:.1f} s. The kernels are in {folder}.")
