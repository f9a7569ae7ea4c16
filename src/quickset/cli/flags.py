"""Command-line flags, derived from the declared options and parameters."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import click

from quickset.training.parameters import Parameter
from quickset.workflow.command_lines import arguments_from, flag_of, is_switch
from quickset.workflow.option_text import text_of, value_from_text
from quickset.workflow.options import OPTIONS, READ_OPTIONS, everything_for

Function = TypeVar("Function", bound=Callable[..., Any])
INTERRUPTED = 130
SHORT = {"response": "-r", "output": "-o", "workspace": "-w"}
METAVARS = {"table": "FILE", "texts": "TEXT", "columns": "A,B"}
# A checkpoint can turn these on, so there must be a way to turn them off.
_INHERITED_SWITCHES = ("balance_classes", "prediction_intervals")


class Flag(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *names: Any, heading: str = "Options", **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class DeclaredFlag(Flag):
    """Its value is text, or None if it was left out."""

    def __init__(self, _names: Any, parameter: Parameter) -> None:
        meaning, name = getattr(parameter, "meaning", None), flag_of(parameter.name)
        settings: dict[str, Any] = {"is_flag": True, "default": None}
        if not is_switch(parameter):
            metavar = METAVARS.get(meaning or "", (meaning or "value").upper())
            settings = {"metavar": "ADDRESS" if parameter.name == "scheduler" else metavar}
            settings["multiple"] = meaning in ("texts", "columns", "table")
        elif parameter.default is not False or parameter.name in _INHERITED_SWITCHES:
            name = f"{name}/--no-{name[2:]}"
        names = [name, *filter(None, [SHORT.get(parameter.name)])]
        super().__init__(names, heading=parameter.group, **settings)
        self._parameter = parameter

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        self.help = _help(self._parameter)  # worded only when asked for, to start sooner
        return super().get_help_record(ctx)


class CommandWithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


command = partial(click.command, cls=CommandWithHeadings, no_args_is_help=True)
flag = partial(click.option, cls=Flag)
data_argument = click.argument("data", nargs=-1, required=True)
workspace_flag = flag(
    "--workspace", "-w", metavar="PATH", help="A folder of named data and models."
)
overwrite_flag = flag("--overwrite", is_flag=True, help="Replace a result that exists already.")
quiet_flag = flag("--quiet", "-q", is_flag=True, help="Print only errors and warnings.")


def with_flags(declared: Mapping[str, Parameter]) -> Callable[[Function], Function]:
    """Give a command one flag for each declaration."""

    def decorate(function: Function) -> Function:
        for parameter in reversed(list(declared.values())):
            function = click.option(cls=DeclaredFlag, parameter=parameter)(function)
        return function

    return decorate


def _help(parameter: Parameter) -> str:
    sentences = [re.sub(r" A function takes .*", "", parameter.help)]
    if parameter.kind is None and len(parameter.choices) > 1:
        sentences.append(f"One of {', '.join(text_of(parameter, x) for x in parameter.choices)}.")
    if parameter.default is not None and parameter.default is not False:
        sentences.append(f"Default: {text_of(parameter, parameter.default)}.")
    return with_flag_names(" ".join(sentences))


def given_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Without the flags that were left out, and with the values of a repeated flag joined."""
    given = {name: value for name, value in fields.items() if value not in (None, ())}
    for name, value in given.items():
        if isinstance(value, tuple):
            meaning = getattr(OPTIONS.get(name), "meaning", "texts")
            joins: dict[str, Any] = {"columns": column_names, "table": one_or_all, "texts": list}
            given[name] = joins[meaning](value)
    return given


def column_names(texts: Iterable[str]) -> list[str]:
    """From comma lists."""
    return [name for text in texts for name in value_from_text(OPTIONS["ignored_columns"], text)]


def read_options_from(fields: Mapping[str, Any]) -> dict[str, Any]:
    return arguments_from("train", given_fields({name: fields[name] for name in READ_OPTIONS}))


def one_or_all(paths: Sequence[str]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else list(paths)


def with_flag_names(message: str) -> str:
    """Messages name options as Python does. Quoted text and paths are the user's own."""
    known = everything_for("train").keys() | everything_for("grid").keys() | {"n_iterations"}

    def respell(found: re.Match[str]) -> str:
        return flag_of(found[0]) if found[0] in known else found[0]

    pattern = r"""(?<!\w)'[^']*'|"[^"]*"|(?<![\w./\\-])[a-z0-9]+(?:_[a-z0-9]+)+(?![\w/\\-]|\.\w)"""
    message = re.sub(pattern, respell, message).replace("ask to overwrite it", "add --overwrite")
    return message.replace("the classification option", "--classification or --no-classification")
