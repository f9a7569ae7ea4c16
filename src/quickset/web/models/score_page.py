"""A model's Score page: its form, the outcome of scoring an upload, and that upload's drift."""

import csv
import json
import re
from itertools import islice
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import FileResponse, Response

from quickset.data.files.paths import is_text
from quickset.data.schema.findings import by_level
from quickset.model.model import Model
from quickset.reports.rendering.reviews import drift_outline
from quickset.reports.rendering.wording import number
from quickset.runtime.errors import DataError, ParameterError
from quickset.web.data.choices import doubts_in, questions_about
from quickset.web.data.options import given_options, reading_form
from quickset.web.forms import Field
from quickset.web.models.downloads import curl_line
from quickset.web.models.pages import model_page
from quickset.web.models.scoring import SCORING, ScoringFields, drift_of, score_file, scores_name
from quickset.web.rendering import page
from quickset.web.site import TheSite
from quickset.web.warning_notes import without_folders
from quickset.workflow.options import changed_options
from quickset.workflow.references import Source
from quickset.workflow.scoring.api import Scoring
from quickset.workflow.workspace.entry import UnknownNameError

router = APIRouter(include_in_schema=False)
MOST_EXAMPLE_COLUMNS = 40
SHOWN_ROWS = 5
LONG_FRACTION = re.compile(r"-?[0-9]+\.[0-9]{8,}(e-[0-9]+)?")


class UploadToScore(ScoringFields):
    upload: str
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)


@router.get("/models/{name}/score")
def score_form(site: TheSite, name: str, request: Request) -> Response:
    entry = site.workspace.entry("models", name)
    model, path = site.model(entry), f"/api/models/{entry.name}"
    optional = Scoring(model).optional
    needed = [name for name in model.schema.names if name not in optional]
    words = ["-F", "file=@rows.csv", "-o", "scores.csv"]
    lines = [curl_line(site, request.url, f"{path}/score", *words)]
    if len(needed) <= MOST_EXAMPLE_COLUMNS:
        body = json.dumps({"rows": [_example(model, needed)]})
        words = ["-H", "Content-Type: application/json", "-d", body]
        lines.append(curl_line(site, request.url, f"{path}/predict", *words))
    form = {"fields": _fields(model), "reading": reading_form({}), "limit": site.max_upload}
    return model_page(site, "models/score.html", entry, lines=lines, needed=needed, **form)


def _fields(model: Model) -> list[Field]:
    applies = {
        "interval": model.residual_quantiles is not None or model.params.get("distribution"),
        "offset": model.needs_offset,
        "exposure": model.needs_offset and model.objective.link.is_multiplicative,
    }
    return [
        Field(name, name.capitalize(), help, "text", "", getattr(model.roles, name, "") or "", ())
        for name, help in SCORING.items()
        if applies.get(name, True)
    ]


def _example(model: Model, needed: list[str]) -> dict[str, Any]:
    usual = {"number": 0, "boolean": False}
    columns = [column for column in model.schema.columns if column.name in needed or not needed]
    row = {each.name: each.levels[0] if each.levels else usual.get(each.kind) for each in columns}
    roles = ((model.roles.offset, 0), (model.roles.exposure, 1))
    return row | {name: value for name, value in roles if name is not None}


@router.post("/models/{name}/score")
def outcome(site: TheSite, name: str, given: UploadToScore) -> Response:
    """A fault of the file is part of the outcome, beside the choices that may mend it."""
    entry, upload = site.workspace.entry("models", name), site.uploads.get(given.upload)
    options, shown, errors = given_options(given.options), dict[str, Any](), []
    try:
        scored = score_file(site, entry, given, Source(upload.path, options), upload.scores)
        if not scored.scoring.n_rows:
            raise DataError(f"{upload.path.name} has a header but no rows.")
        unseen = by_level(scored.scoring.unseen_levels)
        shown = {"scored": scored, "unseen": unseen, "rows": _first_rows(upload.scores)}
    except DataError as error:
        errors.append(error)
    # Training's order of day and month holds unless it is changed, so the user should see it.
    trained = {"date_format": site.model(entry).schema.spelling.date_format}
    told = (trained if is_text(upload.path) else {}) | changed_options(options)
    return page(
        "models/outcome.html",
        upload=upload,
        file_name=scores_name(upload.path),
        error=errors and without_folders(str(errors[0]), site.workspace.folder),
        questions=questions_about(upload.path, told, doubts_in(errors)),
        **shown,
    )


def _first_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = islice(csv.reader(file), SHOWN_ROWS + 1)
        return [
            [number(float(x)) if LONG_FRACTION.fullmatch(x) else x for x in row] for row in rows
        ]


@router.get("/uploads/{id}/scores")
def download_scores(site: TheSite, id: str) -> Response:
    upload = site.uploads.get(id)
    if not upload.scores.is_file():
        raise UnknownNameError("This upload has not been scored.", "upload")
    return FileResponse(upload.scores, filename=scores_name(upload.path), media_type="text/csv")


@router.post("/models/{name}/drift")
def drift(site: TheSite, name: str, given: UploadToScore) -> Response:
    entry, upload = site.workspace.entry("models", name), site.uploads.get(given.upload)
    try:
        found = drift_of(site, entry, upload.path, given_options(given.options))
    except ParameterError:
        return page("models/drift.html", outline=None)
    return page("models/drift.html", outline=drift_outline(found))
