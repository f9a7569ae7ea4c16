"""The list of data sets, and the page on which a data set or a new upload is read."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import NonNegativeInt
from starlette.responses import Response

from quickset.data.read_options import COLUMN_TYPES, ReadOptions
from quickset.web.data.choices import first_lines_of, questions_about, sheets_of
from quickset.web.data.options import HowToRead, reading_form
from quickset.web.data.preview import Preview, preview_of, stored_preview
from quickset.web.data.uploads import name_of
from quickset.web.rendering import page
from quickset.web.site import Site, TheSite
from quickset.workflow.workspace.lineage import Lineage

router = APIRouter(include_in_schema=False)
COLUMNS_PER_PAGE = 50


class Draft(HowToRead):
    """Options that are not saved, and which columns to show."""

    find: str = ""
    start: NonNegativeInt = 0


@router.get("/data")
def data_sets(site: TheSite) -> Response:
    entries = site.workspace.entries("data")
    return page("data/data_sets.html", entries=entries, limit=site.max_upload)


@router.get("/data/{name}")
def data_set(
    site: TheSite, name: str, find: str = "", start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    entry = site.workspace.entry("data", name)
    preview = stored_preview(entry, site.workspace.folder)
    return page(
        "data/data_set.html",
        entry=entry,
        n_models=sum(user.kind == "models" for user in Lineage(site.workspace).users(entry)),
        limit=site.max_upload,
        reading=reading_form(preview.options, entry.path),
        **_shown(entry.path, preview, find, start),
    )


@router.post("/data/{name}/preview")
def data_set_preview(site: TheSite, name: str, draft: Draft) -> Response:
    entry = site.workspace.entry("data", name)
    if draft.applied_to(ReadOptions()) != entry.read_options:
        return _draft_preview(site, entry.path, draft)
    preview = stored_preview(entry, site.workspace.folder)
    return page("data/preview.html", **_shown(entry.path, preview, draft.find, draft.start))


@router.get("/uploads/{id}")
def upload(site: TheSite, id: str, name: str = "") -> Response:
    """A file that may replace a data set is first read as that one is."""
    workspace, path = site.workspace, site.uploads.get(id).path
    name, options = name or name_of(path), ReadOptions()
    if workspace.has("data", name):
        options = workspace.entry("data", name).read_options
    preview = preview_of(path, options, workspace.folder)
    if preview.error and not (plain := preview_of(path, ReadOptions(), workspace.folder)).error:
        preview = plain
    return page(
        "data/upload.html",
        id=id,
        name=name,
        path=path,
        reading=reading_form(preview.options, path),
        **_shown(path, preview),
    )


@router.post("/uploads/{id}/preview")
def upload_preview(site: TheSite, id: str, draft: Draft) -> Response:
    return _draft_preview(site, site.uploads.get(id).path, draft)


def _draft_preview(site: Site, path: Path, draft: Draft) -> Response:
    preview = preview_of(path, draft.applied_to(ReadOptions()), site.workspace.folder)
    return page("data/preview.html", **_shown(path, preview, draft.find, draft.start))


def _shown(path: Path, preview: Preview, find: str = "", start: int = 0) -> dict[str, Any]:
    found = [each for each in preview.columns if find.casefold() in each["name"].casefold()]
    start = start if start < len(found) else 0
    options = {"sheet": next(iter(sheets_of(path)), None)} | preview.options
    return {
        "preview": preview,
        "questions": questions_about(path, options, preview.doubts),
        "lines": first_lines_of(path, options.get("encoding")) if preview.error else [],
        "columns": found[start : start + COLUMNS_PER_PAGE],
        "paging": {"find": find, "start": start, "size": COLUMNS_PER_PAGE, "total": len(found)},
        "kinds": COLUMN_TYPES,
        "set_types": dict(ReadOptions(**preview.options).types),
    }
