"""The API's data sets, and the uploads that wait to become one or to be scored."""

from contextlib import nullcontext
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from pydantic import Field, Json

from quickset.runtime.errors import ParameterError
from quickset.web.data.choices import sheets_of
from quickset.web.data.options import OPTIONS_HELP, HowToRead, given_options
from quickset.web.data.preview import stored_preview
from quickset.web.data.uploads import name_of, received
from quickset.web.site import Site, TheSite
from quickset.workflow.claims import NameTakenError
from quickset.workflow.workspace.entry import Entry

router = APIRouter(prefix="/api", tags=["Data"])
Options = Annotated[Json[Any], Form(description=f"A JSON object. {OPTIONS_HELP}")]


class Correction(HowToRead):
    name: str | None = Field(None, description="A new name. Its models follow it.")


def summary(entry: Entry) -> dict[str, Any]:
    details = entry.details
    sizes = {"n_rows": details["n_rows"], "n_columns": len(details["columns"])}
    known = {"id": entry.id, "name": entry.name, "created": entry.created}
    return known | {"bytes": details["bytes"]} | sizes


def _description(site: Site, entry: Entry) -> dict[str, Any]:
    preview = stored_preview(entry, site.workspace.folder)
    reading = {"read_options": preview.options, "notes": preview.notes}
    return summary(entry) | reading | {"columns": preview.columns}


@router.get("/data")
def list_data(site: TheSite) -> list[dict[str, Any]]:
    """Every data set, newest first."""
    return [summary(entry) for entry in site.workspace.entries("data")]


@router.post("/data", status_code=201)
def add_data(
    site: TheSite,
    file: UploadFile | None = None,
    upload: Annotated[str, Form(description="The id of an upload, in place of a file.")] = "",
    name: Annotated[str, Form(description="By default a free one, after the file's.")] = "",
    replace: Annotated[bool, Form(description="Replace a data set of that name.")] = False,
    options: Options = None,
) -> dict[str, Any]:
    """Keep a CSV, xlsx or Parquet file as a data set."""
    read = given_options(options)
    if (file is None) == (not upload):
        raise ParameterError("Send a file, or else the id of an upload.", "file")
    with (
        nullcontext(site.uploads.get(upload).path)
        if file is None
        else received(file, site.scratch, site.max_upload)
    ) as path:
        wish, may_number = name.strip() or name_of(path), not name.strip() and not replace
        if not (replace or may_number) and site.workspace.has("data", wish):
            remedy = "Give another name, or ask to replace it."
            raise NameTakenError(f"There is already a data set named {wish!r}. {remedy}", "name")
        entry = site.workspace.add_data(
            wish, path, overwrite=replace, rename=may_number, **vars(read)
        )
    site.uploads.remove(upload)
    answer = _description(site, entry)
    if may_number and entry.name != wish:
        note = f"{wish!r} was taken, so this is {entry.name!r}. Send a name, or replace, to choose."
        answer["notes"] = [note, *answer["notes"]]
    return answer


@router.get("/data/{name}")
def describe_data(site: TheSite, name: str) -> dict[str, Any]:
    """Each column's type, missing count and first values."""
    return _description(site, site.workspace.entry("data", name))


@router.patch("/data/{name}")
def correct_data(site: TheSite, name: str, correction: Correction) -> dict[str, Any]:
    """Correct columns' types or how the file is read, or rename it."""
    workspace, entry = site.workspace, site.workspace.entry("data", name)
    if (options := correction.applied_to(entry.read_options)) != entry.read_options:
        entry = workspace.set_read_options(entry.reference, **vars(options))
    if correction.name is not None:
        if any(job.status.state == "running" for job in site.jobs.waiting_for(entry)):
            message = "A running job is reading this data set. Rename it when that has ended."
            raise ParameterError(message, "name")
        entry = workspace.rename("data", entry.reference, correction.name.strip())
    return _description(site, entry)


@router.delete("/data/{name}", status_code=204)
def delete_data(site: TheSite, name: str) -> None:
    """Delete a data set. Models that were trained on it stay."""
    site.workspace.remove("data", name)


@router.post("/uploads", status_code=201)
def add_upload(site: TheSite, file: UploadFile) -> dict[str, Any]:
    """Hold a file for an hour, so that it is sent only once while its options are corrected."""
    upload = site.uploads.add(file, site.scratch, site.max_upload)
    return {"id": upload.id, "name": name_of(upload.path), "sheets": list(sheets_of(upload.path))}


@router.delete("/uploads/{id}", status_code=204)
def delete_upload(site: TheSite, id: str) -> None:
    """Discard an upload."""
    site.uploads.remove(id)
