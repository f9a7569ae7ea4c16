"""The pages. They only read; every change goes through the API."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from quickset.reports.rendering.figures import history_figure
from quickset.reports.results import History
from quickset.web.api.jobs import LISTED_JOBS
from quickset.web.forms import model_form, values_from
from quickset.web.jobs.job_folders import JobView
from quickset.web.models.downloads import curl_line
from quickset.web.rendering import page, templates
from quickset.web.site import Site, TheSite
from quickset.workflow.options import GRID_ONLY, SCORED_ROLES, TASK_ROLES

router = APIRouter(include_in_schema=False)
SHOWN_CANDIDATES = 200
# A longer model inherits its parameters, and folds cannot judge it.
CONTINUED = (
    *SCORED_ROLES,
    *TASK_ROLES,
    "group_column",
    "time_column",
    "ignored_columns",
    "validation",
    "holdout_fraction",
)


@router.get("/")
def home(site: TheSite) -> Response:
    return RedirectResponse("/models" if site.workspace.entries("models") else "/data")


@router.get("/train")
def train_form(
    site: TheSite,
    data: str = "",
    job: str = "",
    checkpoint: str = "",
    grid: str = "",
    rank: int = 1,
) -> Response:
    """Blank, or filled in from a job, a model to continue or a grid's candidate."""
    workspace, error = site.workspace, None
    source, values = "", dict[str, Any]()
    if job:
        earlier = site.jobs.get(job)
        source, values = earlier.data, earlier.options
        error = earlier.status if earlier.status.state == "failed" else None
    elif checkpoint:
        details = workspace.entry("models", checkpoint).details
        arguments = {"response": details["response"]} | details.get("arguments", {})
        source, values = details.get("data", ""), {k: arguments.get(k) for k in CONTINUED}
        if fold_column := arguments.get("fold_column"):  # which a model of 0.1.0 does not record
            values["ignored_columns"] = [*(values["ignored_columns"] or ()), fold_column]
        values |= {"checkpoint": checkpoint, "n_estimators": 50}
    elif grid:
        source, values = _candidate_values(site, grid, rank)
    sets = [entry.name for entry in workspace.entries("data")]
    if not sets:
        return RedirectResponse("/data")
    entry = workspace.entry("data", data or (source if workspace.has("data", source) else sets[0]))
    columns = [column["name"] for column in entry.details["columns"]]
    names = {"column": columns, "table": sets, "model": workspace.names("models")}
    common, rest = model_form(values, names)
    shown = {"entry": entry, "sets": sets, "error": error, "checkpoint": checkpoint}
    return page("train.html", common=common, rest=rest, **shown)


def _candidate_values(site: Site, grid: str, rank: int) -> tuple[Any, dict[str, Any]]:
    details = site.workspace.entry("grids", grid).details
    candidate = details["candidates"][(rank - 1) % len(details["candidates"])]
    arguments = {k: v for k, v in details["arguments"].items() if k not in GRID_ONLY}
    return details["data"], values_from(arguments | candidate["params"])


@router.get("/jobs")
def jobs(site: TheSite) -> Response:
    return page("jobs.html", jobs=site.jobs.latest(LISTED_JOBS))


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
        "parts": {name: str(getattr(parts, name)(job)) for name in ("state", "findings")},
        "figure": _live_figure(job),
    }


def _result_address(job: JobView) -> str | None:
    status = job.status
    if status.grid or status.model:
        return f"/grids/{status.grid}" if status.grid else f"/models/{status.model}"
    return None


def _live_figure(job: JobView) -> dict[str, Any] | None:
    curves: Any = job.status.curves
    figure = history_figure([History(name, curve["mse"]) for name, curve in curves.items()])
    for trace, curve in zip(figure["data"], curves.values(), strict=True):
        trace["x"] = curve["rounds"]
    return figure if curves else None


@router.get("/grids/{name}")
def leaderboard(site: TheSite, name: str, sort: str = "rank", down: bool = False) -> Response:
    entry = site.workspace.entry("grids", name)
    board = site.workspace.leaderboard(name)
    columns = site.remembered(entry, "columns", lambda: board.columns(brief=True))
    keys = columns.get(sort, columns["rank"])
    known = sorted(
        (i for i, key in enumerate(keys) if key is not None), key=keys.__getitem__, reverse=down
    )
    order = [*known, *(i for i, key in enumerate(keys) if key is None)][:SHOWN_CANDIDATES]
    shown = {key: values for key, values in columns.items() if key not in ("model", "failure")}
    models = set(site.workspace.names("models"))
    values = {"entry": entry, "board": board, "columns": shown, "order": order, "models": models}
    return page("grid.html", sort=sort, down=down, **values)


@router.get("/api")
def api_reference(site: TheSite, request: Request) -> Response:
    example = curl_line(site, request.url, "/api/data", "-F", "file=@train.csv")
    return page("api.html", schema=request.app.openapi(), example=example)
