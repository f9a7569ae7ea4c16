"""Which columns of the training table have a role, and which are predictors."""

from dataclasses import replace
from typing import Any

from quickset.data.names import match_columns
from quickset.data.rows.file_rows import TableRows
from quickset.data.targets import FIELDS
from quickset.model.model import Model, Roles
from quickset.runtime.errors import ParameterError, listing
from quickset.workflow.options import ROLE_OPTIONS, TASK_ROLES, RunOptions
from quickset.workflow.references import column_named, columns_named
from quickset.workflow.request import Request
from quickset.workflow.rows.identifiers import is_identifier_name, without_identifiers

Columns = dict[str, str]  # the column of each of ROLE_OPTIONS that was given; and "response 1"...


def responses_in(columns: Columns) -> list[str]:
    return [name for role, name in columns.items() if role.startswith("response")]


def divided_columns(
    source: TableRows, request: Request, notes: list[str]
) -> tuple[Columns, list[str], Roles]:
    """The columns with a role, the predictors, and what the model remembers of the choice."""
    names, options, checkpoint = source.header.names, request.options, request.checkpoint
    if checkpoint is not None:
        options = _as_before(options, checkpoint.roles, names)
    columns, features, ignored = _divided(names, options)
    if checkpoint is None:
        features = without_identifiers(source, features, request, notes)
    else:
        optional = {*source.header.index_names, columns.get("time_column")}
        features = _as_checkpoint(features, checkpoint, optional)
        ignored |= set(checkpoint.roles.ignored)
    named = {name: columns.get(field.option) for name, field in FIELDS.items()}
    return columns, features, Roles(named.pop("target"), **named, ignored=tuple(sorted(ignored)))


def _as_checkpoint(features: list[str], checkpoint: Model, optional: set[Any]) -> list[str]:
    """Without those that it left out, or may have. Any other difference is refused later."""
    if len(features) <= len(checkpoint.schema):
        return features
    used = set(match_columns(features, checkpoint.schema.names))
    ignored = set(match_columns(features, checkpoint.roles.ignored))
    return [
        name
        for place, name in enumerate(features)
        if place in used or not (place in ignored or name in optional or is_identifier_name(name))
    ]


def _as_before(options: RunOptions, roles: Roles, names: list[str]) -> RunOptions:
    """With the checkpoint's groups or times, so that the same rows are held out."""
    if options.group_column is not None or options.time_column is not None:
        return options
    group, time = (name if name in names else None for name in (roles.group, roles.time))
    return replace(options, group_column=group, time_column=time)


def _divided(names: list[str], options: RunOptions) -> tuple[Columns, list[str], set[str]]:
    given = [role for role in ROLE_OPTIONS if getattr(options, role) is not None]
    columns = {role: column_named(names, getattr(options, role), role) for role in given}
    others = columns_named(names, options.other_responses or (), "other_responses")
    others = [name for name in dict.fromkeys(others) if name != columns["response"]]
    columns |= {f"response {place}": name for place, name in enumerate(others, 1)}
    for option in ("report_by", *TASK_ROLES) if others else ():
        if getattr(options, option) not in (None, []):
            raise ParameterError(f"{option} needs one response, not several.", option)
    for role in given[1:]:
        if columns[role] in responses_in(columns):
            raise ParameterError(f"{columns[role]!r} cannot be both response and {role}.", role)
    wanted = options.ignored_columns or ()
    ignored = set(columns_named(names, wanted, "ignored_columns"))
    for name in ignored.intersection(responses_in(columns)):
        raise ParameterError(f"The response {name!r} cannot be ignored.", "ignored_columns")
    unused = ignored | {name for role, name in columns.items() if role != "time_column"}
    features = [name for name in names if name not in unused]
    if not features:
        message = f"No column is left to learn from; the data has {listing(names)}."
        raise ParameterError(message, "ignored_columns")
    return columns, features, ignored | {columns[x] for x in given if x == "fold_column"}
