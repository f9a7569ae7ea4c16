"""Read options, between a form's fields or JSON and `ReadOptions`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic import Field as Described

from quickset.data.files.paths import SPREADSHEETS, format_suffix, is_parquet
from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import ParameterError, suggestion
from quickset.web.forms import Field, field_of
from quickset.web.submission import listed
from quickset.workflow.command_lines import arguments_from, filled_in
from quickset.workflow.options import READ_OPTIONS

OPTIONS_HELP = f"How to read the file: {', '.join(READ_OPTIONS)}."
OF_TEXT, OF_LAYOUT = {"separator", "encoding", "quote"}, {"header", "skip_rows"}


class HowToRead(BaseModel):
    model_config = ConfigDict(extra="forbid")

    options: dict[str, Any] = Described(
        default={}, description=f"{OPTIONS_HELP} Null restores a default."
    )
    types: dict[str, str | None] = Described(
        default={},
        description="By column: number, category, boolean or datetime, or null to infer it.",
    )

    def applied_to(self, before: ReadOptions) -> ReadOptions:
        changed = replace(before, **_checked(self.options))
        return replace(changed, types=filled_in(dict(changed.types) | self.types))


def _keeping_decimals(value: Any) -> Any:
    """In a comma list, -200,0 is one number with a decimal comma, and -200, 0 is two."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(^|, )(-?\d+,0+)(?=$|, )", r'\1"\2"', value.strip())


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() - READ_OPTIONS.keys():
        raise ParameterError(f"Unknown option {name!r}.{suggestion(name, READ_OPTIONS)}", name)
    given = arguments_from("train", fields)
    for name, value in given.items():
        if READ_OPTIONS[name].meaning == "texts":
            given[name] = listed(_keeping_decimals(value), name)
    return {name: READ_OPTIONS[name].check(given.get(name)) for name in fields}


def reading_form(values: Mapping[str, Any], path: Path | None = None) -> list[Field]:
    """The options that apply to a file, or to any. Types are set beside each column instead."""
    idle = {"types"}
    if path is not None and is_parquet(path):
        idle |= OF_TEXT | OF_LAYOUT | {"sheet"}
    elif path is not None and path.is_file():
        idle |= OF_TEXT if format_suffix(path) in SPREADSHEETS else {"sheet"}
    return [
        field_of(option, values.get(name), {})
        for name, option in READ_OPTIONS.items()
        if name not in idle
    ]


def given_options(fields: Any) -> ReadOptions:
    """Of a file that is sent with them."""
    return HowToRead(options=fields or {}).applied_to(ReadOptions())
