"""From a submitted form to the arguments of `train` or `grid`, with no way to name a path."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.training.parameters import PARAMETERS
from quickset.workflow.command_lines import arguments_from, is_grid
from quickset.workflow.option_text import grid_values, value_from_text
from quickset.workflow.options import OPTIONS, READ_OPTIONS, Command, options_for
from quickset.workflow.workspace.entry import Entry, Link
from quickset.workflow.workspace.lineage import SOURCE_KINDS, Lineage
from quickset.workflow.workspace.names import is_id
from quickset.workflow.workspace.store import Workspace

# Options that name files or addresses stay with Python and the command line, and so does printing.
HIDDEN = {name for name, option in OPTIONS.items() if option.meaning == "path"} | {
    "save_every",
    "verbose",
}


def listed(value: Any, name: str) -> list[str]:
    """The texts of a list, or of a comma list."""
    if isinstance(value, str):
        return value_from_text(OPTIONS["ignored_columns"], value)
    if not isinstance(value, list) or any(isinstance(each, list | dict) for each in value):
        raise ParameterError(f"{name} must be a list of texts; got {value!r}.", name)
    return [str(each) for each in value]


def command_for(fields: Mapping[str, Any]) -> Command:
    """A list that cannot be read was still meant for a grid."""

    def is_list(name: str, value: Any) -> bool:
        try:
            return is_grid({name: value})
        except ParameterError:
            return any(sign in str(value) for sign in ",:") and PARAMETERS[name].kind in (
                int,
                float,
            )

    return "grid" if any(is_list(*pair) for pair in fields.items()) else "train"


def check_field(command: Command, name: str, value: Any) -> None:
    """What can be refused of one field without a look at any other."""
    if name in HIDDEN:
        raise ParameterError(f"{name} cannot be set through the server.", name)
    if name in READ_OPTIONS:
        raise ParameterError(f"{name} belongs to the data set; set it there.", name)
    if name in OPTIONS and name not in options_for(command):
        needs = "several values" if command == "train" else "one value of each parameter"
        raise ParameterError(f"{name} applies only to a run with {needs}.", name)
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise ParameterError(f"{name} must be valid JSON, not {value!r}.", name) from None
    argument = arguments_from(command, {name: value}).get(name)
    if name in OPTIONS:
        OPTIONS[name].check(argument)
    for each in grid_values(PARAMETERS[name], value) if name in PARAMETERS else ():
        PARAMETERS[name].check(each)


def entry_named(workspace: Workspace, role: str, name: Any) -> Entry:
    """Names become the workspace's entries here, so that nothing later takes one for a path."""
    if name == "":
        raise ParameterError("Choose a data set.", role)
    try:
        return workspace.entry(SOURCE_KINDS[role], name)
    except QuicksetError as error:
        gone = "It was deleted or replaced. Choose what to use instead."
        raise ParameterError(gone if is_id(name) else str(error), role) from None


def entries_linked(workspace: Workspace, links: Mapping[str, Link]) -> dict[str, Entry]:
    """A job that has waited gets what it was given, read as it was then, or else fails."""
    entries, lineage = {}, Lineage(workspace)
    for role, link in links.items():
        trace = lineage.trace(SOURCE_KINDS[role], link)
        if trace.entry is None:
            raise ParameterError(f"{trace.change} That happened while this job waited.", role)
        reading = {key: link[key] for key in link.keys() & {"read_options"}}
        entries[role] = replace(trace.entry, details=trace.entry.details | reading)
    return entries


def arguments_for(
    workspace: Workspace, command: Command, fields: Mapping[str, Any], entries: Mapping[str, Entry]
) -> dict[str, Any]:
    """From checked fields, and the `entries` that they name. The data is among them."""
    return arguments_from(command, fields) | dict(entries) | {"workspace": workspace}
