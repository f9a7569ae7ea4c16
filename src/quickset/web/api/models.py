"""The API's models: their reports, their files, and scoring."""

import json
from contextlib import ExitStack
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, File, UploadFile
from pydantic import BaseModel, ConfigDict, Field, Json
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, JSONResponse, Response

from quickset.data.frames.adapters import vector_of
from quickset.data.frames.table import as_table
from quickset.data.schema.findings import by_level
from quickset.reports.results import plain
from quickset.runtime.drafts import draft_folder
from quickset.runtime.errors import ParameterError
from quickset.web.api.data import Options
from quickset.web.data.options import OPTIONS_HELP, given_options
from quickset.web.data.uploads import received
from quickset.web.models.downloads import Format, attachment, content, file_name, fold_files
from quickset.web.models.scoring import SCORING, ScoringFields, drift_of, score_file, scores_name
from quickset.web.site import TheSite
from quickset.workflow.references import Source
from quickset.workflow.scoring.api import Scoring
from quickset.workflow.workspace.entry import Entry, UnknownNameError
from quickset.workflow.workspace.lineage import Lineage
from quickset.workflow.workspace.recipe import lineage_record

router = APIRouter(prefix="/api/models", tags=["Models"])
MOST_JSON_VALUES = 5_000_000
MOST_NOTES_IN_HEADER, LONGEST_NOTE = 5, 400  # proxies refuse long headers
BYTES = "application/octet-stream"


class RowsToScore(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: list[dict[str, str | bool | int | float | None]] = Field(
        min_length=1, description="Raw values by column name; null is missing."
    )
    n_iterations: int | None = Field(None, description="Use only the first rounds.")
    reasons: int = Field(0, ge=0, description=SCORING["reasons"])
    towards: str | bool | int | float | None = Field(None, description=SCORING["towards"])
    interval: float | None = Field(None, description=SCORING["interval"])
    offset: float | None = Field(None, description="For all rows, in place of their column.")
    exposure: float | None = Field(None, description="For all rows, in place of their column.")
    strict: bool = Field(False, description="Refuse levels that training did not see.")


class Predictions(BaseModel):
    columns: dict[str, list[Any]] = Field(description="prediction, and p_<class> for each class.")
    unseen: dict[str, int] = Field(description="By column, the values at unseen levels.")
    unseen_levels: dict[str, dict[str, int]] = Field(description="Those values, by level.")


@router.get("")
def list_models(site: TheSite) -> list[dict[str, Any]]:
    """Every model, newest first."""
    lineage = Lineage(site.workspace)
    return [_summary(entry, lineage) for entry in lineage.entries("models").values()]


def _summary(entry: Entry, lineage: Lineage) -> dict[str, Any]:
    known = {"id": entry.id, "name": entry.name, "created": entry.created}
    return known | entry.details | lineage_record(entry, lineage)


@router.get("/{name}")
def describe_model(site: TheSite, name: str) -> dict[str, Any]:
    """Its columns, classes and metrics, and the lines that repeat its run."""
    entry = site.workspace.entry("models", name)
    model = site.model(entry)
    columns = [{"name": column.name, "kind": column.kind} for column in model.schema.columns]
    inputs: dict[str, Any] = {"columns": columns, "classes": model.objective.class_names or None}
    inputs["fold_files"] = fold_files(entry)
    return _summary(entry, Lineage(site.workspace)) | inputs


class NewName(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="Its jobs and leaderboards follow it.")


@router.patch("/{name}")
def rename_model(site: TheSite, name: str, new: NewName) -> dict[str, Any]:
    """Rename a model."""
    return describe_model(site, site.workspace.rename("models", name, new.name.strip()).reference)


@router.delete("/{name}", status_code=204)
def delete_model(site: TheSite, name: str) -> None:
    """Delete a model and its report."""
    site.workspace.remove("models", name)


@router.get("/{name}/report")
def model_report(site: TheSite, name: str) -> Response:
    """The whole report."""
    report = site.workspace.report(name)
    return Response(report.to_json(), media_type="application/json")


@router.get("/{name}/download/{format}", response_class=Response)
def download_model(site: TheSite, name: str, format: Format) -> Response:
    """As java, c (with its header, h), onnx, the model file (qs), or its report (html)."""
    entry = site.workspace.entry("models", name)
    headers = {"Content-Disposition": attachment(file_name(entry, format))}
    return Response(content(site, entry, format), 200, headers, BYTES)


@router.get("/{name}/folds/{file}", response_class=FileResponse)
def download_fold_file(site: TheSite, name: str, file: str) -> Response:
    """One of its `fold_files`: out-of-fold predictions, a fold's model, or a kept split."""
    entry = site.workspace.entry("models", name)
    if file not in fold_files(entry):
        raise UnknownNameError(f"The model {entry.name!r} has no file {file!r}.", "file")
    return FileResponse(entry.folder / file, filename=file, media_type=BYTES)


@router.post("/{name}/predict", response_model=Predictions)
def predict_rows(site: TheSite, name: str, request: RowsToScore) -> Response:
    """Score rows that are given as JSON."""
    model, rows = site.model(site.workspace.entry("models", name)), request.rows
    width = len(set().union(*rows)) + model.n_outputs
    if len(rows) * width > MOST_JSON_VALUES:
        message = f"These rows pass the limit of {MOST_JSON_VALUES:,} values. Score them as a file."
        raise ParameterError(message, "rows")
    scoring = Scoring(model, **request.model_dump(exclude={"rows"}), n_jobs=1)
    columns = {
        title: plain(values)
        if isinstance(values, np.ndarray)
        else vector_of(values, title).tolist()
        for title, values in scoring.columns(as_table(rows)).items()
    }
    unseen = {"unseen": scoring.unseen, "unseen_levels": by_level(scoring.unseen_levels)}
    return JSONResponse({"columns": columns, **unseen})


class FileToScore(ScoringFields):
    file: UploadFile
    options: Json[Any] = Field(None, description=f"A JSON object. {OPTIONS_HELP}")


@router.post("/{name}/score", response_class=FileResponse)
def score_rows(site: TheSite, name: str, given: Annotated[FileToScore, File()]) -> Response:
    """Score a file, and answer with CSV. Headers count its rows, its unseen levels and the cells
    that were guarded from running as formulas; X-Notes is a JSON list of warnings."""
    entry, options = site.workspace.entry("models", name), given_options(given.options)
    with ExitStack() as stack, received(given.file, site.scratch, site.max_upload) as path:
        scores = stack.enter_context(draft_folder(site.scratch)) / "scores.csv"
        scored = score_file(site, entry, given, Source(path, options), scores)
        until_sent = stack.pop_all()
    notes = [*filter(None, [scored.scoring.unseen_note]), *scored.notes]
    told = {
        "X-Rows": scored.scoring.n_rows,
        "X-Unseen-Values": sum(scored.scoring.unseen.values()),
        "X-Guarded-Cells": scored.n_guarded,
        "X-Notes": [note[:LONGEST_NOTE] for note in notes[:MOST_NOTES_IN_HEADER]],
    }
    return FileResponse(
        scores,
        headers={header: json.dumps(value) for header, value in told.items()},
        filename=scores_name(path),
        media_type="text/csv",
        background=BackgroundTask(until_sent.close),
    )


@router.post("/{name}/drift")
def measure_drift(site: TheSite, name: str, file: UploadFile, options: Options = None) -> Response:
    """How far a file is from the model's training rows, as quickset.drift gives it."""
    entry, read = site.workspace.entry("models", name), given_options(options)
    with received(file, site.scratch, site.max_upload) as path:
        return Response(drift_of(site, entry, path, read).to_json(), media_type="application/json")
