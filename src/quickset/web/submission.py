"""From a submitted form to the arguments of `train` or `grid`, with no way to name a path."""

import json
from collections.abc import Mapping
from typing import Any

from quickset.runtime.errors import ParameterError
from quickset.training.parameters import PARAMETERS
from quickset.workflow.command_lines import arguments_from, is_grid
from quickset.workflow.grid.space import Space
from quickset.workflow.option_text import value_from_text
from quickset.workflow.options import OPTIONS, READ_OPTIONS, Command, options_for
from quickset.workflow.request import request_from
from quickset.workflow.train.saving import destination_of
from quickset.workflow.train.stages import check_early
from quickset.workflow.workspace.entry import Entry, Kind
from quickset.workflow.workspace.store import Workspace

STORED: dict[Any, Kind] = {"table": "data", "model": "models"}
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
    return "grid" if is_grid(fields) else "train"


def arguments_for(
    workspace: Workspace, command: Command, data: str, fields: Mapping[str, Any]
) -> tuple[Entry, dict[str, Any]]:
    """Names become the workspace's entries here, so that nothing later takes one for a path."""
    for name in fields.keys() & HIDDEN:
        raise ParameterError(f"{name} cannot be set through the server.", name)
    for name in fields.keys() & OPTIONS.keys() - options_for(command).keys():
        needs = "several values" if command == "train" else "one value of each parameter"
        raise ParameterError(f"{name} applies only to a run with {needs}.", name)
    for name in fields.keys() & READ_OPTIONS.keys():
        raise ParameterError(f"{name} belongs to the data set; set it there.", name)
    arguments = arguments_from(command, fields)
    for name in arguments.keys() & OPTIONS.keys():
        if kind := STORED.get(OPTIONS[name].meaning):
            arguments[name] = _entry(workspace, kind, arguments[name], name)
    return _entry(workspace, "data", data, "data"), arguments | {"workspace": workspace}


def _entry(workspace: Workspace, kind: Kind, name: Any, field: str) -> Entry:
    try:
        return workspace.entry(kind, name)
    except ParameterError as error:
        raise ParameterError(str(error), field) from None


def check_submission(
    workspace: Workspace, command: Command, data: str, fields: Mapping[str, Any]
) -> None:
    """Everything that can be refused without reading the rows."""
    for name, value in fields.items():
        try:
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            raise ParameterError(f"{name} must be valid JSON, not {value!r}.", name) from None
    entry, arguments = arguments_for(workspace, command, data, fields)
    request = request_from(command, entry, arguments)
    destination_of(request)
    if command == "train":
        return check_early(request.params)
    space = Space.of(request.params)
    for name, values in space.axes.items():
        for value in values:
            PARAMETERS[name].check(value)
