"""The list of models, and each model's pages."""

import json
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from quickset.model.model import Model
from quickset.reports.rendering.contents import page_outline
from quickset.web.forms import reading_form, scoring_form
from quickset.web.models.downloads import content, curl_line, file_name, fold_files, shell_lines
from quickset.web.rendering import page, templates
from quickset.web.site import Site, TheSite
from quickset.workflow.workspace.entry import Entry

router = APIRouter(prefix="/models", include_in_schema=False)
MOST_INLINE_NODES = 10_000
MOST_INLINE_BYTES = 400_000
MOST_EXAMPLE_COLUMNS = 40


def _page(site: Site, template: str, entry: Entry, **values: Any) -> Response:
    links = {
        kind: name
        for kind, name in (
            ("data", entry.details.get("data")),
            ("grids", entry.details.get("grid")),
        )
        if site.workspace.has(kind, name)  # type: ignore[arg-type]
    }
    return page(template, entry=entry, links=links, **values)


@router.get("")
def models(site: TheSite) -> Response:
    workspace = site.workspace
    return page(
        "models/models.html", models=workspace.entries("models"), grids=workspace.entries("grids")
    )


@router.get("/{name}")
def report(site: TheSite, name: str) -> Response:
    entry = site.workspace.entry("models", name)
    parts: Any = templates().get_template("report.html").module
    contents = None
    if site.has_report(entry):
        contents = site.remembered(
            entry, "page", lambda: parts.contents(page_outline(site.report(entry)))
        )
    return _page(site, "models/model.html", entry, contents=contents)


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
    return _page(site, "models/java.html", entry, source=source, lines=lines, **files)


@router.get("/{name}/score")
def score_form(site: TheSite, name: str, request: Request) -> Response:
    entry = site.workspace.entry("models", name)
    model, path = site.model(entry), f"/api/models/{entry.name}"
    lines = [
        curl_line(site, request.url, f"{path}/score", "-F", "file=@rows.csv", "-o", "scores.csv")
    ]
    if len(model.schema) <= MOST_EXAMPLE_COLUMNS:
        body = [
            "-H",
            "Content-Type: application/json",
            "-d",
            json.dumps({"rows": [_example(model)]}),
        ]
        lines.append(curl_line(site, request.url, f"{path}/predict", *body))
    form = {"fields": scoring_form(model), "reading": reading_form({}), "limit": site.max_upload}
    return _page(site, "models/score.html", entry, lines=lines, **form)


def _example(model: Model) -> dict[str, Any]:
    usual = {"number": 0, "boolean": False}
    row = {c.name: c.levels[0] if c.levels else usual.get(c.kind) for c in model.schema.columns}
    roles = ((model.roles.offset, 0), (model.roles.exposure, 1))
    return row | {name: value for name, value in roles if name is not None}


@router.get("/{name}/reproduce")
def reproduce(site: TheSite, name: str) -> Response:
    entry = site.workspace.entry("models", name)
    return _page(
        site, "reproduce.html", entry, recipe=site.workspace.recipe("models", entry.reference)
    )
