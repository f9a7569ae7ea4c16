"""The API's jobs and leaderboards."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from quickset.web.forms import DECLARED
from quickset.web.jobs.checking import checked_entries
from quickset.web.jobs.queue import JobView
from quickset.web.site import TheSite
from quickset.web.submission import command_for
from quickset.workflow.command_lines import filled_in
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.lineage import Lineage
from quickset.workflow.workspace.recipe import lineage_record

router = APIRouter(prefix="/api")
LISTED_JOBS = 50
Start = Annotated[int, Query(ge=0)]
_DESCRIBED: Any = {name: {"description": each.help} for name, each in DECLARED.items()}


class Training(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: str = Field(description="A data set's name.")
    options: dict[str, Any] = Field(
        description="Those of quickset.train and quickset.grid, as JSON values or as text. A list "
        "or a comma list makes a grid.",
        json_schema_extra={"properties": _DESCRIBED},
        examples=[{"response": "churned", "n_folds": 5, "max_depth": "3, 5"}],
    )


@router.post("/jobs", status_code=202, tags=["Jobs"])
def start_job(site: TheSite, training: Training) -> JobView:
    """Train a model or a grid. Jobs run one at a time, in order. A refusal lists every error
    under `problems`."""
    fields = filled_in(training.options)
    command = command_for(fields)
    return site.jobs.start(command, fields, checked_entries(site, command, training.data, fields))


@router.get("/jobs", tags=["Jobs"])
def list_jobs(site: TheSite, response: Response, start: Start = 0) -> list[JobView]:
    """Fifty jobs, newest first, after skipping `start`. X-Total-Count tells how many there are."""
    ids = site.jobs.ids()
    response.headers["X-Total-Count"] = str(len(ids))
    return site.jobs.views(ids[start : start + LISTED_JOBS])


@router.get("/jobs/{job_id}", tags=["Jobs"])
def describe_job(site: TheSite, job_id: str) -> JobView:
    """Its state and error curves, and at the end the names of its results."""
    return site.jobs.get(job_id)


@router.post("/jobs/{job_id}/stop", tags=["Jobs"])
def stop_job(site: TheSite, job_id: str) -> JobView:
    """Stop, and keep the trees so far."""
    return site.jobs.stop(job_id)


@router.get("/grids", tags=["Grids"])
def list_grids(site: TheSite) -> list[dict[str, Any]]:
    """Every grid, newest first."""
    return [_summary(entry) for entry in site.workspace.entries("grids")]


@router.get("/grids/{name}", tags=["Grids"])
def describe_grid(site: TheSite, name: str) -> dict[str, Any]:
    """The candidates, best first, and the lines that repeat the grid."""
    entry = site.workspace.entry("grids", name)
    lineage = Lineage(site.workspace)
    today = {"candidates": lineage.candidates(entry)} | lineage_record(entry, lineage)
    return _summary(entry) | entry.details | today


@router.delete("/grids/{name}", status_code=204, tags=["Grids"])
def delete_grid(site: TheSite, name: str) -> None:
    """Delete a leaderboard. Its models stay."""
    site.workspace.remove("grids", name)


def _summary(entry: Entry) -> dict[str, Any]:
    return {"id": entry.id, "name": entry.name, "created": entry.created}
