"""A stored run's recipe: the lines that repeat it, and why they may now give something else."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from quickset import __version__
from quickset.data.files.paths import list_files
from quickset.runtime.errors import QuicksetError, listing
from quickset.workflow.command_lines import Placeholder, python_line, shell_line
from quickset.workflow.options import Command
from quickset.workflow.workspace.entry import Entry, Link
from quickset.workflow.workspace.lineage import Lineage, Trace, objects_given
from quickset.workflow.workspace.names import name_key


@dataclass(frozen=True)
class Recipe:
    """With no `changes`, either line gives the same result. A model that was added has no lines."""

    python_line: str = ""
    shell_line: str = ""
    changes: list[str] = field(default_factory=list)


def link_to_files(paths: Sequence[Any]) -> Link:
    """For input from outside the workspace. Sizes and times tell a change without a reading."""
    paths = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    digest = hashlib.sha256()
    for file in (file for path in paths for file in list_files(path)):
        status = file.stat()
        digest.update(ascii((file.name, status.st_size, status.st_mtime_ns)).encode())
    return {"paths": paths, "stamp": digest.hexdigest()}


def recipe_of(entry: Entry, lineage: Lineage) -> Recipe:
    details, sources = entry.details, lineage.sources(entry)
    if "python_line" not in details:
        return Recipe()
    changes = [*_changes_of_sources(entry, sources), *_changes_of_run(entry)]
    command: Command = "grid" if entry.kind == "grids" else "train"
    given = {"data": details["data"], **details["arguments"]}
    given |= {name: Placeholder(name) for name in objects_given(entry)}
    given |= {role: trace.name for role, trace in sources.items()}
    for role, link in details.get("sources", {}).items():
        if paths := link.get("paths"):
            given[role] = paths if paths[1:] else paths[0]
    data, given["workspace"] = given.pop("data"), str(lineage.workspace.folder)
    return Recipe(python_line(command, data, given), shell_line(command, data, given), changes)


def lineage_record(entry: Entry, lineage: Lineage) -> dict[str, Any]:
    """As JSON values, to go over an entry's details: its sources and its recipe as of today."""
    sources = {role: trace.record() for role, trace in lineage.sources(entry).items()}
    recipe = recipe_of(entry, lineage)
    return {"sources": sources} | (asdict(recipe) if recipe.python_line else {})


def _changes_of_sources(entry: Entry, sources: dict[str, Trace]) -> Iterator[str]:
    details = entry.details
    for role, trace in sources.items():
        is_in_place = role == "checkpoint" and trace.entry is None and entry.kind == "models"
        if is_in_place and name_key(trace.name) == name_key(entry.first_name):
            yield (
                f"This model took the place of the model {trace.name!r} that it continued. The "
                "lines would add their rounds to whichever model has that name now."
            )
        elif trace.change is not None:
            yield trace.change
    for link in details.get("sources", {}).values():
        try:
            if "paths" in link and link_to_files(link["paths"]) != link:
                yield f"{listing(link['paths'])} has been modified."
        except (QuicksetError, OSError):
            yield f"{listing(link['paths'])} can no longer be read."
    if objects := objects_given(entry):
        yield f"The workspace does not keep what Python gave as {listing(objects)}."


def _changes_of_run(entry: Entry) -> Iterator[str]:
    details = entry.details
    if details["was_stopped"]:
        how_far = f" in round {details['n_iterations']:,}" if entry.kind == "models" else ""
        yield f"The run was stopped{how_far}. The lines run to the end."
    for limit in ("time_limit", "time_budget"):
        if details["arguments"].get(limit) is not None:
            yield f"With {limit}, the result depends on the machine's speed."
    if "sources" not in details:
        yield (
            "It was trained by Quickset 0.1.0, whose results may differ, and which did not record "
            "how the data was read."
        )
    elif details["release"] != __version__:
        yield f"It was trained by Quickset {details['release']}, whose results may differ."
