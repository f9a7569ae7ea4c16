"""The API's data sets."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from pydantic import BaseModel, ConfigDict, Field, Json

from quickset.runtime.errors import ParameterError, suggestion
from quickset.web.data.uploads import name_of, received
from quickset.web.site import Site, TheSite
from quickset.web.submission import listed
from quickset.workflow.command_lines import arguments_from, filled_in
from quickset.workflow.options import READ_OPTIONS
from quickset.workflow.workspace.entry import Entry

router = APIRouter(prefix="/api/data", tags=["Data"])
OPTIONS_HELP = f"How to read the file: {', '.join(READ_OPTIONS)}."


class HowToRead(BaseModel):
    model_config = ConfigDict(extra="forbid")

    options: dict[str, Any] = Field(
        default={}, description=f"{OPTIONS_HELP} Null restores a default."
    )
    types: dict[str, str | None] = Field(
        default={},
        description="By column: number, category, boolean or datetime, or null to infer it.",
    )


def summary(entry: Entry) -> dict[str, Any]:
    details = entry.details
    sizes = {"n_rows": details["n_rows"], "n_columns": len(details["columns"])}
    return {"name": entry.name, "created": entry.created, "bytes": details["bytes"]} | sizes


def _description(site: Site, entry: Entry) -> dict[str, Any]:
    preview = site.preview(entry)
    pairs = zip(entry.details["columns"], preview["columns"], strict=True)
    columns = [column | {"first_values": values} for column, values in pairs]
    reading = {"read_options": entry.details["read_options"], "notes": preview["notes"]}
    return summary(entry) | reading | {"columns": columns}


def _keeping_decimals(value: Any) -> Any:
    """In a comma list, -200,0 is one number with a decimal comma, and -200, 0 is two."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(^|, )(-?\d+,0+)(?=$|, )", r'\1"\2"', value.strip())


def read_options(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() - READ_OPTIONS.keys():
        raise ParameterError(f"Unknown option {name!r}.{suggestion(name, READ_OPTIONS)}", name)
    given = arguments_from("train", fields)
    for name, value in given.items():
        if READ_OPTIONS[name].meaning == "texts":
            given[name] = listed(_keeping_decimals(value), name)
    return {name: READ_OPTIONS[name].check(given.get(name)) for name in fields}


@router.get("")
def list_data(site: TheSite) -> list[dict[str, Any]]:
    """Every data set, newest first."""
    return [summary(entry) for entry in site.workspace.entries("data")]


@router.post("", status_code=201)
def upload_data(
    site: TheSite,
    file: UploadFile,
    name: Annotated[str, Form(description="By default a free one, after the file's.")] = "",
    options: Annotated[Json[Any], Form(description=f"A JSON object. {OPTIONS_HELP}")] = None,
) -> dict[str, Any]:
    """Keep a CSV, xlsx or Parquet file as a data set."""
    read = read_options(HowToRead(options=options or {}).options)
    with received(file, site.scratch, site.max_upload) as path:
        entry = site.workspace.add_data(name or name_of(file), path, rename=not name, **read)
    return _description(site, entry)


@router.get("/{name}")
def describe_data(site: TheSite, name: str) -> dict[str, Any]:
    """Each column's type, missing count and first values."""
    return _description(site, site.workspace.entry("data", name))


@router.patch("/{name}")
def correct_data(site: TheSite, name: str, reading: HowToRead) -> dict[str, Any]:
    """Correct columns' types, or how the file is read."""
    types = dict(site.workspace.entry("data", name).read_options.types) | reading.types
    changes = {"types": filled_in(types)} | read_options(reading.options)
    return _description(site, site.workspace.set_read_options(name, **changes))


@router.delete("/{name}", status_code=204)
def delete_data(site: TheSite, name: str) -> None:
    """Delete a data set. Models that were trained on it stay."""
    site.workspace.remove("data", name)
