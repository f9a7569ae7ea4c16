"""Command-line flags, derived from the declared options and parameters."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import typer

from quickset.training.parameters import Parameter
from quickset.workflow.commands import flag_of, is_switch
from quickset.workflow.options import READ_OPTIONS, everything_for
from quickset.workflow.values import text_of

Function = TypeVar("Function", bound=Callable[..., Any])
INTERRUPTED = 130
SHORT = {"response": "-r", "output": "-o", "workspace": "-w"}
METAVARS = {"table": "FILE", "texts": "TEXT", "columns": "A,B", "path": "PATH"}

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or a name in the workspace.")
]
DataArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA",
        help="CSV, xlsx or Parquet files, a folder, a glob, or a name in the workspace.",
    ),
]
WorkspaceOption = Annotated[
    str | None,
    typer.Option("--workspace", "-w", metavar="PATH", help="A folder of named data and models."),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace a result that exists already.")
]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors and warnings.")]


def with_flags(declared: Mapping[str, Parameter]) -> Callable[[Function], Function]:
    """Show Typer one keyword for each declaration, in place of the function's `**fields`."""

    def decorate(function: Function) -> Function:
        *own, _ = inspect.signature(function).parameters.values()
        arguments = [each for each in own if each.kind is not each.KEYWORD_ONLY]
        flags = [_flag(parameter) for parameter in declared.values()]
        signature = inspect.Signature([*arguments, *flags, *own[len(arguments) :]])
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__annotations__ = {k: v.annotation for k, v in signature.parameters.items()}
        return function

    return decorate


def _flag(parameter: Parameter) -> inspect.Parameter:
    meaning, flag = getattr(parameter, "meaning", None), flag_of(parameter.name)
    names = [flag, *filter(None, [SHORT.get(parameter.name)])]
    kind: Any = list[str] if meaning in ("texts", "columns", "table") else str
    metavar: str | None = METAVARS.get(meaning or "", (meaning or "value").upper())
    metavar = "ADDRESS" if parameter.name == "scheduler" else metavar
    if is_switch(parameter):
        has_opposite = parameter.default is not False or parameter.name in _INHERITED_SWITCHES
        kind, metavar, names = bool, None, [f"{flag}/--no-{flag[2:]}" if has_opposite else flag]
    option = typer.Option(
        *names,
        metavar=metavar,
        help=_help(parameter),
        show_default=False,
        rich_help_panel=parameter.group,
    )
    annotation = Annotated[kind | None, option]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(parameter.name, keyword, default=None, annotation=annotation)


# A checkpoint can turn these on, so there must be a way to turn them off.
_INHERITED_SWITCHES = ("balance_classes", "prediction_intervals")


def _help(parameter: Parameter) -> str:
    sentences = [re.sub(r" A function takes .*", "", parameter.help)]
    if parameter.kind is None and len(parameter.choices) > 1:
        sentences.append(f"One of {', '.join(text_of(parameter, x) for x in parameter.choices)}.")
    if parameter.default is not None and parameter.default is not False:
        sentences.append(f"Default: {text_of(parameter, parameter.default)}.")
    return with_flag_names(" ".join(sentences))


def given_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Without the flags that were left out. Lists of columns may be repeated."""
    from quickset.workflow.values import value_from_text

    declared = everything_for("train") | everything_for("grid")
    given = {name: value for name, value in fields.items() if value not in (None, [], ())}
    for name, value in given.items():
        meaning = getattr(declared.get(name), "meaning", None)
        if meaning == "columns":
            given[name] = [x for text in value for x in value_from_text(declared[name], text)]
        elif meaning == "table":
            given[name] = one_or_all(value)
    return given


def read_options_from(fields: Mapping[str, Any]) -> dict[str, Any]:
    from quickset.workflow.commands import arguments_from

    return arguments_from("train", given_fields({k: fields[k] for k in READ_OPTIONS}))


def one_or_all(paths: list[str]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else list(paths)


def with_flag_names(message: str) -> str:
    """Messages name options as Python does. Quoted text and paths are the user's own."""
    known = everything_for("train").keys() | everything_for("grid").keys() | {"n_iterations"}

    def respell(found: re.Match[str]) -> str:
        return flag_of(found[0]) if found[0] in known else found[0]

    pattern = r"""(?<!\w)'[^']*'|"[^"]*"|(?<![\w./\\-])[a-z0-9]+(?:_[a-z0-9]+)+(?![\w/\\-]|\.\w)"""
    message = re.sub(pattern, respell, message).replace("ask to overwrite it", "add --overwrite")
    return message.replace("the classification option", "--classification or --no-classification")
