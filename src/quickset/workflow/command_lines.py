"""Between keyword arguments and the text that stands for them: fields, Python and the shell."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from quickset.runtime.errors import ParameterError, suggestion
from quickset.runtime.visibility import visible
from quickset.training.foreign import params_from
from quickset.training.parameters import PARAMETERS, Parameter
from quickset.workflow.option_text import grid_values, list_text, text_of, value_from_text
from quickset.workflow.options import Command, everything_for

ALGORITHMS = ("quickset", "h2o", "onedal")
ALGORITHM_HELP = (
    "Start from the plain algorithm and defaults of H2O or oneDAL, instead of Quickset's. "
    "Other parameters still apply."
)


class Placeholder(str):
    """Stands for what text cannot hold, such as a frame or a function."""


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_switch(parameter: Parameter) -> bool:
    """Whether its flag stands alone, without a value."""
    return parameter.kind is bool and set(parameter.choices) <= {None}


def filled_in(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "", [], ())}


def arguments_from(command: Command, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords for `train` or `grid`, from flags or a form. None and "" mean not given.

    A field may be text or already a value. The field `algorithm` is one of ALGORITHMS.
    """
    declared, given = everything_for(command), {}
    fields = filled_in(fields)
    algorithm = str(fields.pop("algorithm", ALGORITHMS[0])).lower()
    if algorithm not in ALGORITHMS:
        message = f"algorithm must be one of {', '.join(ALGORITHMS)}; got {algorithm!r}."
        raise ParameterError(message, "algorithm")
    for name, value in fields.items():
        if name not in declared:
            raise ParameterError(f"Unknown option {name!r}.{suggestion(name, declared)}", name)
        if command == "grid" and name in PARAMETERS:
            values = grid_values(declared[name], value)
            is_list = declared[name].accepts_several and isinstance(values[0], list)
            value = values if len(values) > 1 or is_list else values[0]
        elif isinstance(value, str):
            value = value_from_text(declared[name], value)
        given[name] = value
    return given if algorithm == ALGORITHMS[0] else params_from(algorithm) | given


def is_grid(fields: Mapping[str, Any]) -> bool:
    """Whether some model parameter has several values."""
    given = {name: value for name, value in filled_in(fields).items() if name in PARAMETERS}
    return any(len(grid_values(PARAMETERS[name], value)) > 1 for name, value in given.items())


def python_line(command: Command, data: Any, arguments: Mapping[str, Any]) -> str:
    """A call that repeats a run. `data` and the arguments are plain values or Placeholders."""

    def literal(value: Any) -> str:
        return str(value) if isinstance(value, Placeholder) else repr(value)

    keywords = [f"{name}={literal(value)}" for name, value in arguments.items()]
    return f"quickset.{command}({', '.join([literal(data), *keywords])})"


def shell_line(command: Command, data: Any, arguments: Mapping[str, Any]) -> str:
    """The same as a command for this system's shell."""
    declared = everything_for(command)
    paths = [str(each) for each in (data if isinstance(data, list) else [data])]
    words = [os.path.join(".", path) if path.startswith("-") else path for path in paths]
    for name, value in arguments.items():
        parameter, flag = declared[name], flag_of(name)
        if is_switch(parameter):
            words.append(flag if value else f"--no-{flag[2:]}")
            continue
        if getattr(parameter, "meaning", None) in ("texts", "table"):
            texts = value if isinstance(value, list) else [value]
        elif _is_axis(command, parameter, value):
            texts = [list_text(parameter, value)]
        else:
            texts = [text_of(parameter, value)]
        for text in texts:
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shell_words(["quickset", command, *words])


def _is_axis(command: Command, parameter: Parameter, value: Any) -> bool:
    is_plain = parameter.name in PARAMETERS and parameter.kind not in (list, dict)
    return command == "grid" and is_plain and isinstance(value, list)


def shell_words(words: Iterable[str]) -> str:
    """A line that gives a program these words: for cmd.exe on Windows, or else a POSIX shell."""
    return " ".join(map(_quoted_for_cmd if os.name == "nt" else _quoted_for_posix, words))


def _quoted_for_cmd(word: str) -> str:
    """Quotes guard all but %. That stands outside them, as %"PATH"% names no variable, and so
    does $, for PowerShell's sake.

    An inner quote is doubled, since cmd.exe takes one after a backslash for the closing one.
    A control character cannot be given at all, and is shown by its code.
    """
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word

    def quoted(found: re.Match[str]) -> str:
        if found[0] in ("%", "$"):
            return found[0]
        return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", found[0]).replace('"', '""') + '"'

    return re.sub(r"[%$]|[^%$]+", quoted, visible(word)) or '""'


def _quoted_for_posix(word: str) -> str:
    """A pasted control character would act on the terminal, so those are spelt out."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = re.sub(rb"[^\w .,=/-]", lambda found: b"\\x%02x" % found[0][0], os.fsencode(word))
    return f"$'{escaped.decode()}'"
