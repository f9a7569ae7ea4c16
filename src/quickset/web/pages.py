"""The pages. They only read; every change goes through the API."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from quickset.reports.rendering.figures import history_figure
from quickset.reports.results import History
from quickset.web.api.jobs import LISTED_JOBS, Start
from quickset.web.jobs.queue import JobView
from quickset.web.models.downloads import curl_line
from quickset.web.rendering import page, templates
from quickset.web.site import TheSite
from quickset.workflow.workspace.lineage import Lineage
from quickset.workflow.workspace.recipe import recipe_of

router = APIRouter(include_in_schema=False)
SHOWN_CANDIDATES = 200


@router.get("/")
def home(site: TheSite) -> Response:
    return RedirectResponse("/models" if site.workspace.entries("models") else "/data")


@router.get("/jobs")
def jobs(site: TheSite, start: Start = 0) -> Response:
    ids = site.jobs.ids()
    start = min(start, max(0, len(ids) - 1) // LISTED_JOBS * LISTED_JOBS)
    shown = site.jobs.views(ids[start : start + LISTED_JOBS])
    return page("jobs.html", jobs=shown, start=start, size=LISTED_JOBS, total=len(ids))


@router.get("/jobs/{job_id}")
def job_page(site: TheSite, job_id: str) -> Response:
    return page("job.html", job=site.jobs.get(job_id))


@router.get("/jobs/{job_id}/live")
def job_progress(site: TheSite, job_id: str) -> dict[str, Any]:
    job = site.jobs.get(job_id)
    parts: Any = templates().get_template("progress.html").module
    return {
        "is_active": job.status.is_active,
        "is_stopping": job.is_stopping,
        "result": _result_address(job),
        "parts": {name: str(getattr(parts, name)(job)) for name in ("state", "findings")}
        | {"measure": job.status.measure},
        "figure": _live_figure(job),
    }


def _result_address(job: JobView) -> str | None:
    """A job that did not run to its end stays on its own page, which explains."""
    status = job.status
    if status.state == "done" and (status.grid or status.model):
        return f"/grids/{status.grid}" if status.grid else f"/models/{status.model}"
    return None


def _live_figure(job: JobView) -> dict[str, Any] | None:
    curves: Any = job.status.curves
    figure = history_figure([History(name, curve["mse"]) for name, curve in curves.items()])
    for trace, curve in zip(figure["data"], curves.values(), strict=True):
        trace["x"] = curve["rounds"]
    figure["layout"]["yaxis"]["title"]["text"] = job.status.measure
    return figure if curves else None


@router.get("/grids/{name}")
def leaderboard(site: TheSite, name: str, sort: str = "rank", down: bool = False) -> Response:
    entry = site.workspace.entry("grids", name)
    board = site.workspace.leaderboard(entry.reference)
    columns = site.remembered(entry, "columns", lambda: board.columns(brief=True))
    keys = columns.get(sort, columns["rank"])
    known = sorted(
        (i for i, key in enumerate(keys) if key is not None), key=keys.__getitem__, reverse=down
    )
    order = [*known, *(i for i, key in enumerate(keys) if key is None)][:SHOWN_CANDIDATES]
    shown = {key: values for key, values in columns.items() if key not in ("model", "failure")}
    values = {"entry": entry, "board": board, "columns": shown, "order": order}
    lineage = Lineage(site.workspace)
    values |= {"recipe": recipe_of(entry, lineage), "sources": lineage.sources(entry)}
    values["lost"] = [each.change for each in lineage.kept_models(entry) if each.change]
    return page("grid.html", sort=sort, down=down, **values)


@router.get("/api")
def api_reference(site: TheSite, request: Request) -> Response:
    example = curl_line(site, request.url, "/api/data", "-F", "file=@train.csv")
    return page("api.html", schema=request.app.openapi(), example=example)
