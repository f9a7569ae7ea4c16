"""The arguments of `train` or `grid`, sorted and checked before any row is read."""

import inspect
import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from quickset import __version__
from quickset.data.read_options import ReadOptions
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError, suggestion
from quickset.training.checks import reject_unknown
from quickset.training.foreign import our_name_for
from quickset.training.parameters import CUSTOM, PARAMETERS
from quickset.workflow.command_lines import Placeholder
from quickset.workflow.options import (
    OPTIONS,
    READ_OPTIONS,
    SCORED_ROLES,
    TASK_ROLES,
    Command,
    RunOptions,
    changed_options,
    everything_for,
    options_for,
)
from quickset.workflow.references import Source, entry_for, open_model, source_of
from quickset.workflow.workspace.entry import Entry, Link
from quickset.workflow.workspace.recipe import link_to_files
from quickset.workflow.workspace.store import Workspace

Function = TypeVar("Function", bound=Callable[..., Any])
# They belong to the fit that made a checkpoint, and to the rows that judged it.
NOT_INHERITED = ("time_limit", "early_stopping_rounds", "eval_metric", "effort")
# They say where the work or its result goes, so a line that repeats the run leaves them out.
NOT_REPEATED = (
    "scheduler",
    "destination",
    "output",
    "overwrite",
    "overwrite_checkpoint",
    "resume_file",
)


@dataclass(frozen=True, eq=False)
class Request:
    data: Any  # as given
    source: Source
    validation: Source | None
    options: RunOptions
    read: Mapping[str, Any]  # the read options that were given
    params: Mapping[str, Any]  # model parameters that were given or inherited, not yet checked
    workspace: Workspace | None
    checkpoint: Model | None
    input_files: list[Path]  # which no result may replace
    stored_checkpoint: Entry | None = None
    sources: Mapping[str, Link] = field(default_factory=dict)  # for a workspace to record

    def repeated(self) -> tuple[Any, dict[str, Any]]:
        """The data and keywords, as plain values, that give the same result."""
        given = {name: getattr(self.options, name) for name in OPTIONS if name not in NOT_REPEATED}
        given |= {"workspace": self.workspace} | dict(self.params)
        declared = OPTIONS | PARAMETERS
        changed = {
            name: _plain(value, name)
            for name, value in given.items()
            if repr(value) != repr(declared[name].default)
        }
        return _plain(self.data, "data"), {**changed, **self.read}

    def record(self) -> dict[str, Any]:
        """What a workspace keeps of it, as JSON values."""
        data, arguments = self.repeated()
        given = {"data": data, **arguments}
        return {
            "data": data,
            "arguments": arguments,
            "sources": dict(self.sources),
            "objects": [name for name, value in given.items() if _holds_object(value)],
            "release": __version__,
        }


def request_from(command: Command, data: Any, given: Mapping[str, Any]) -> Request:
    declared = options_for(command)
    _reject_unknown(command, given)
    if isinstance(response := given.get("response"), list) and response:
        others = declared["other_responses"].check(given.get("other_responses")) or []
        given = {**given, "response": response[0], "other_responses": response[1:] + others or None}
    options = RunOptions(**{k: declared[k].check(given[k]) for k in declared if k in given})
    read = changed_options(ReadOptions(**{k: v for k, v in given.items() if k in READ_OPTIONS}))
    params = {name: value for name, value in given.items() if name in PARAMETERS}
    _check_judging(options)
    workspace = options.workspace
    if not isinstance(workspace, Workspace) and (workspace or options.destination):
        workspace = Workspace(workspace)
    checkpoint = stored = None
    if options.checkpoint is not None:
        checkpoint, stored = _checkpoint(options, workspace)
        options = inherited_options(checkpoint, options)
        if checkpoint.params.get("loss") == CUSTOM and "loss" not in params:
            raise ParameterError(
                "A model file cannot hold a function: give the loss again.", "loss"
            )
        params = inherited_params(checkpoint) | params
    _check_task(options)
    params = with_drawn_seed(params)
    if options.response is None:
        raise ParameterError("Give the response: the column to predict.", "response")
    source, validation = source_of(data, read, workspace), None
    if options.validation is not None:
        validation = source_of(options.validation, read, workspace)
    files = [file.absolute() for each in (source, validation) if each for file in each.files]
    sources = {}
    if workspace is not None:
        inputs = {"data": source, "validation": validation}
        inputs["checkpoint"] = Source(options.checkpoint, ReadOptions(), stored)
        sources = _links(inputs, workspace)
    return Request(
        data,
        source,
        validation,
        options,
        read,
        params,
        workspace,
        checkpoint,
        files,
        stored,
        sources,
    )


def _links(inputs: Mapping[str, Source | None], workspace: Workspace) -> dict[str, Link]:
    """None for what is in memory."""
    links = {}
    for role, source in inputs.items():
        if source is not None and (entry := source.entry) is not None:
            links[role] = entry.link if workspace.holds(entry) else link_to_files([entry.path])
        elif source is not None and source.is_on_disk:
            links[role] = link_to_files(source.parts)
    return links


def with_drawn_seed(params: dict[str, Any]) -> dict[str, Any]:
    """A fresh seed is drawn once, so that the run can be repeated."""
    is_fresh = params.get("random_state", 0) is None
    return params | {"random_state": secrets.randbits(31)} if is_fresh else params


def documented(command: Command) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and docstring, for `help`."""

    def decorate(function: Function) -> Function:
        *named, rest = inspect.signature(function).parameters.values()
        declared = options_for(command) | READ_OPTIONS
        named += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for name, option in declared.items()
            if name != "response"
        ]
        signature = inspect.Signature([*named, rest.replace(name="model_parameters")])
        function.__signature__ = signature  # type: ignore[attr-defined]
        entries = [f"{name}\n    {option.help}" for name, option in declared.items()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *entries])
        return function

    return decorate


def _reject_unknown(command: Command, given: Mapping[str, Any]) -> None:
    known = everything_for(command)
    for name in given.keys() - known.keys():
        if name in OPTIONS:
            raise ParameterError(f"{name} is an option of {OPTIONS[name].only} only.", name)
        if our_name_for(name):
            reject_unknown([name])
        raise ParameterError(f"Unknown option {name!r}.{suggestion(name, known)}", name)


def _check_judging(options: RunOptions) -> None:
    folds = "fold_column" if options.fold_column is not None else "n_folds"
    has_folds = folds == "fold_column" or options.n_folds > 0
    ways = ["validation"] * (options.validation is not None)
    ways += ["holdout_fraction"] * (options.holdout_fraction > 0) + [folds] * has_folds
    if len(ways) > 1:
        raise ParameterError(f"Give either {ways[0]} or {ways[1]}, not both.", ways[1])
    if options.group_column is not None and options.time_column is not None:
        raise ParameterError("Give either group_column or time_column, not both.", "time_column")
    if options.keep_splits and not has_folds:
        raise ParameterError("keep_splits needs n_folds or fold_column.", "keep_splits")
    if options.checkpoint is not None and has_folds:
        raise ParameterError(
            "Folds cannot judge a checkpoint, which has already learnt from their rows. Give "
            "validation rows instead, or train from the start.",
            folds,
        )
    if options.overwrite_checkpoint and options.checkpoint is None:
        raise ParameterError("overwrite_checkpoint needs a checkpoint.", "overwrite_checkpoint")


def _check_task(options: RunOptions) -> None:
    names = ("query_column", "event_column", "upper_column", "classification")
    if len(given := [name for name in names if getattr(options, name) is not None]) > 1:
        raise ParameterError(f"Give either {given[0]} or {given[1]}, not both.", given[1])
    if options.report_by and given and given != ["classification"]:
        message = f"report_by sets expected values against actual ones, and {given[0]} gives none."
        raise ParameterError(message, "report_by")
    if options.position_column is not None and options.query_column is None:
        raise ParameterError("position_column needs query_column.", "position_column")


def _checkpoint(options: RunOptions, workspace: Workspace | None) -> tuple[Model, Entry | None]:
    try:
        stored = entry_for(options.checkpoint, "models", workspace)
        return open_model(stored or options.checkpoint, workspace), stored
    except ParameterError as error:
        raise type(error)(f"checkpoint: {error}", "checkpoint") from None


def inherited_options(checkpoint: Model, options: RunOptions) -> RunOptions:
    """With the task that the checkpoint remembers, and its columns where none were given."""
    is_classifier = checkpoint.objective.task == "classification"
    if options.classification not in (None, is_classifier):
        task = "classifier" if is_classifier else "regression"
        raise ParameterError(f"The checkpoint is a {task}, and must stay one.", "classification")
    roles = zip(SCORED_ROLES, vars(checkpoint.roles).values(), strict=False)
    remembered = {name: column for name, column in roles if getattr(options, name) is None}
    if checkpoint.objective.couples_rows:
        if all(getattr(options, name) is None for name in TASK_ROLES):
            remembered |= {
                n: getattr(checkpoint.roles, n.removesuffix("_column")) for n in TASK_ROLES
            }
        return replace(options, **remembered)
    if checkpoint.target_names and checkpoint.roles.response and options.other_responses is None:
        remembered["other_responses"] = list(checkpoint.target_names[1:])
    return replace(options, classification=is_classifier, **remembered)


def inherited_params(checkpoint: Model) -> dict[str, Any]:
    return {
        name: value
        for name, value in checkpoint.params.items()
        if name in PARAMETERS and name not in NOT_INHERITED and value != PARAMETERS[name].default
    }


def _holds_object(value: Any) -> bool:
    return isinstance(value, Placeholder) or (
        isinstance(value, list) and any(map(_holds_object, value))
    )


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, Entry):
        return value.name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or type(value) in (str, int, float, bool, Placeholder):
        return value
    is_table = name in ("data", "validation")
    if isinstance(value, Mapping) and not is_table:
        return {_plain(key, name): _plain(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range) and (
        not is_table or all(isinstance(each, str | os.PathLike) for each in value)
    ):
        return [_plain(item, name) for item in value]
    if hasattr(value, "tolist") and (isinstance(value, str) or not is_table):
        return value.tolist()
    return Placeholder(name)
