"""A model's report, downloads and recipe."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from quickset.reports.rendering.contents import page_outline
from quickset.web.models.downloads import content, file_name, fold_files, shell_lines
from quickset.web.rendering import page, templates
from quickset.web.site import Site, TheSite
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.lineage import Lineage

router = APIRouter(prefix="/models", include_in_schema=False)
MOST_INLINE_NODES = 10_000
MOST_INLINE_BYTES = 400_000


def model_page(site: Site, template: str, entry: Entry, **values: Any) -> Response:
    lineage = Lineage(site.workspace)
    links = {"sources": lineage.sources(entry), "grid": lineage.grid_of(entry)}
    return page(template, entry=entry, **links, **values)


@router.get("/{name}")
def report(site: TheSite, name: str) -> Response:
    entry = site.workspace.entry("models", name)
    if not site.has_report(entry):
        return model_page(site, "models/model.html", entry, contents=None)

    def drawn() -> str:
        parts: Any = templates().get_template("report.html").module
        return parts.contents(page_outline(site.workspace.report(entry.reference)))

    contents = site.remembered(entry, ("page", *site.workspace.report_names(entry).values()), drawn)
    return model_page(site, "models/model.html", entry, contents=contents)


@router.get("/{name}/java")
def java_model(site: TheSite, name: str, request: Request) -> Response:
    entry = site.workspace.entry("models", name)

    def small_source() -> str | None:
        if site.model(entry).forest.value.size > MOST_INLINE_NODES:
            return None
        source = content(site, entry, "java")
        return source.decode() if len(source) <= MOST_INLINE_BYTES else None

    source = site.remembered(entry, "java", small_source)
    lines = shell_lines(site, entry, request.url)
    files = {"file_name": file_name, "fold_files": fold_files(entry)}
    return model_page(site, "models/java.html", entry, source=source, lines=lines, **files)


@router.get("/{name}/reproduce")
def reproduce(site: TheSite, name: str) -> Response:
    entry = site.workspace.entry("models", name)
    return model_page(
        site, "reproduce.html", entry, recipe=site.workspace.recipe("models", entry.reference)
    )
