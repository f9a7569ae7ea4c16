"""The API's models: their reports, their files, and scoring."""

import json
from contextlib import ExitStack
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Form, UploadFile
from pydantic import BaseModel, ConfigDict, Field, Json
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, JSONResponse, Response

from quickset.data.frames.adapters import vector_of
from quickset.data.frames.table import as_table
from quickset.data.read_options import ReadOptions
from quickset.data.schema.findings import by_level
from quickset.reports.results import plain
from quickset.runtime.drafts import draft_folder
from quickset.runtime.errors import ParameterError
from quickset.web.api.data import OPTIONS_HELP, HowToRead, read_options
from quickset.web.data.uploads import name_of, received
from quickset.web.forms import SCORING
from quickset.web.models.downloads import Format, content, file_name, fold_files
from quickset.web.site import TheSite
from quickset.web.submission import listed
from quickset.web.warning_notes import warnings_as_notes
from quickset.workflow.references import Source
from quickset.workflow.scoring.api import Scoring
from quickset.workflow.workspace.entry import UnknownNameError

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
    entries = site.workspace.entries("models")
    return [{"name": entry.name, "created": entry.created} | entry.details for entry in entries]


@router.get("/{name}")
def describe_model(site: TheSite, name: str) -> dict[str, Any]:
    """Its columns, classes and metrics, and the lines that repeat its run."""
    entry = site.workspace.entry("models", name)
    model = site.model(entry)
    columns = [{"name": column.name, "kind": column.kind} for column in model.schema.columns]
    inputs: dict[str, Any] = {"columns": columns, "classes": model.objective.class_names or None}
    inputs["fold_files"] = fold_files(entry)
    return {"name": entry.name, "created": entry.created} | entry.details | inputs


@router.delete("/{name}", status_code=204)
def delete_model(site: TheSite, name: str) -> None:
    """Delete a model and its report."""
    site.workspace.remove("models", name)


@router.get("/{name}/report")
def model_report(site: TheSite, name: str) -> Response:
    """The whole report."""
    report = site.report(site.workspace.entry("models", name))
    return Response(report.to_json(), media_type="application/json")


@router.get("/{name}/download/{format}", response_class=Response)
def download_model(site: TheSite, name: str, format: Format) -> Response:
    """As java, c (with its header, h), onnx, the model file (qs), or its report (html)."""
    entry = site.workspace.entry("models", name)
    headers = {"Content-Disposition": f'attachment; filename="{file_name(entry, format)}"'}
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


@router.post("/{name}/score", response_class=FileResponse)
def score_file(
    site: TheSite,
    name: str,
    file: UploadFile,
    keep: Annotated[str, Form(description=SCORING["keep"])] = "",
    reasons: Annotated[int, Form(ge=0, description=SCORING["reasons"])] = 0,
    towards: Annotated[str | None, Form(description=SCORING["towards"])] = None,
    interval: Annotated[float | None, Form(description=SCORING["interval"])] = None,
    offset: Annotated[str | None, Form(description=SCORING["offset"])] = None,
    exposure: Annotated[str | None, Form(description=SCORING["exposure"])] = None,
    options: Annotated[Json[Any], Form(description=f"A JSON object. {OPTIONS_HELP}")] = None,
) -> Response:
    """Score a file, and answer with CSV. Headers count its rows, its unseen levels and the cells
    that were guarded from running as formulas; X-Notes is a JSON list of warnings."""
    model = site.model(site.workspace.entry("models", name))
    read = ReadOptions(**read_options(HowToRead(options=options or {}).options))
    scoring = Scoring(
        model,
        listed(keep, "keep"),
        reasons=reasons,
        towards=towards,
        interval=interval,
        offset=offset,
        exposure=exposure,
    )
    with ExitStack() as stack, received(file, site.scratch, site.max_upload) as path:
        scores = stack.enter_context(draft_folder(site.scratch)) / "scores.csv"
        with warnings_as_notes(site.workspace.folder) as notes:
            written = scoring.write(Source(path, read), scores)
        until_sent = stack.pop_all()
    notes[:0] = filter(None, [scoring.unseen_note])
    told = {
        "X-Rows": scoring.n_rows,
        "X-Unseen-Values": sum(scoring.unseen.values()),
        "X-Guarded-Cells": written.n_guarded,
        "X-Notes": [note[:LONGEST_NOTE] for note in notes[:MOST_NOTES_IN_HEADER]],
    }
    return FileResponse(
        scores,
        headers={header: json.dumps(value) for header, value in told.items()},
        filename=f"{name_of(file)}-scores.csv",
        media_type="text/csv",
        background=BackgroundTask(until_sent.close),
    )
