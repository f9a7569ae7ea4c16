"""The list of data sets, and each one's page."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from quickset.data.read_options import COLUMN_TYPES
from quickset.web.forms import reading_form
from quickset.web.rendering import page
from quickset.web.site import TheSite

router = APIRouter(include_in_schema=False)
COLUMNS_PER_PAGE = 50


@router.get("/data")
def data_sets(site: TheSite) -> Response:
    entries = site.workspace.entries("data")
    return page(
        "data/data_sets.html", entries=entries, reading=reading_form({}), limit=site.max_upload
    )


@router.get("/data/{name}")
def data_set(
    site: TheSite, name: str, find: str = "", start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    entry = site.workspace.entry("data", name)
    preview = site.preview(entry)
    columns = zip(entry.details["columns"], preview["columns"], strict=True)
    found = [pair for pair in columns if find.casefold() in pair[0]["name"].casefold()]
    return page(
        "data/data_set.html",
        entry=entry,
        columns=found[start : start + COLUMNS_PER_PAGE],
        paging={"find": find, "start": start, "size": COLUMNS_PER_PAGE, "total": len(found)},
        notes=preview["notes"],
        kinds=COLUMN_TYPES,
        set_types=dict(entry.read_options.types),
        reading=reading_form(entry.details["read_options"]),
    )
