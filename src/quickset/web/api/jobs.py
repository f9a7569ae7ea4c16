"""The API's jobs and leaderboards."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from quickset.web.forms import DECLARED
from quickset.web.jobs.job_folders import JobView
from quickset.web.site import TheSite
from quickset.web.submission import check_submission, command_for
from quickset.workflow.command_lines import filled_in

router = APIRouter(prefix="/api")
LISTED_JOBS = 50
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
    """Train a model or a grid. Jobs run one at a time, in order."""
    fields = filled_in(training.options)
    command = command_for(fields)
    check_submission(site.workspace, command, training.data, fields)
    return site.jobs.start(command, training.data, fields)


@router.get("/jobs", tags=["Jobs"])
def list_jobs(site: TheSite) -> list[JobView]:
    """The latest jobs, newest first."""
    return site.jobs.latest(LISTED_JOBS)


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
    return [{"name": e.name, "created": e.created} for e in site.workspace.entries("grids")]


@router.get("/grids/{name}", tags=["Grids"])
def describe_grid(site: TheSite, name: str) -> dict[str, Any]:
    """The candidates, best first, and the lines that repeat the grid."""
    entry = site.workspace.entry("grids", name)
    return {"name": entry.name, "created": entry.created} | entry.details


@router.delete("/grids/{name}", status_code=204, tags=["Grids"])
def delete_grid(site: TheSite, name: str) -> None:
    """Delete a leaderboard. Its models stay."""
    site.workspace.remove("grids", name)
