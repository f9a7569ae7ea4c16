"""The application: routes, the guard in front of them, and how errors are told."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, JSONResponse, Response

from quickset import __version__
from quickset.reports.rendering.page import STATIC, plotly_script
from quickset.runtime.errors import QuicksetError
from quickset.runtime.visibility import visible
from quickset.web import pages, train_page
from quickset.web.api import comparisons, data, jobs, models, users
from quickset.web.data import pages as data_pages
from quickset.web.guard import LOOPBACK, Guard
from quickset.web.jobs.checking import FormError
from quickset.web.jobs.queue import Jobs
from quickset.web.models import list_page, score_page
from quickset.web.models import pages as model_pages
from quickset.web.rendering import HOME, error_response, templates
from quickset.web.site import Site
from quickset.web.warning_notes import disk_problem, without_folders
from quickset.workflow.claims import NameTakenError
from quickset.workflow.workspace.entry import UnknownNameError
from quickset.workflow.workspace.store import Workspace

DEFAULT_MAX_UPLOAD = 10**9
# Stated, as a guess on Windows comes from the registry, where programs set .js to text/plain.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
STATUSES: dict[type, int] = {UnknownNameError: 404, NameTakenError: 409}


class Refusal(BaseModel):
    """`field` names the option at fault, if one is."""

    error: str
    field: str | None
    problems: dict[str, str] = Field({}, description="Of a job: every error, by its option.")


def create_app(
    workspace: Workspace,
    token: str,
    *,
    hosts: Iterable[str] = (),
    max_upload: int = DEFAULT_MAX_UPLOAD,
) -> FastAPI:
    """`hosts` are the names that it answers to, besides the loopback's."""
    site = Site(workspace, token, max_upload, Jobs(workspace))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        for name in templates().list_templates():
            templates().get_template(name)
        yield
        site.jobs.shut_down()
        site.uploads.tidy(0)

    # The usual documentation pages load scripts from other sites, so /api is our own.
    app = FastAPI(
        title="Quickset",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        responses={"4XX": {"model": Refusal}},
    )
    app.state.site = site
    for module in (data, jobs, models, comparisons, users):
        app.include_router(module.router, dependencies=[Depends(HTTPBearer(auto_error=False))])
    for module in (pages, train_page, data_pages, list_page, model_pages, score_page):
        app.include_router(module.router)
    _add_assets(app)
    for kind in (QuicksetError, HTTPException, RequestValidationError, ValidationError, OSError):
        app.add_exception_handler(kind, _refusal)
    names = {*LOOPBACK, *(host.lower() for host in hosts)}
    app.add_middleware(Guard, token=token, hosts=names, max_upload=max_upload)
    return app


def _add_assets(app: FastAPI) -> None:
    files = [*STATIC.iterdir(), *(HOME / "static").iterdir(), plotly_script()]
    by_name = {file.name: file for file in files if file.suffix in MEDIA_TYPES}

    @app.get("/static/{name}", include_in_schema=False)
    def asset(name: str) -> Response:
        if name not in by_name:
            raise HTTPException(404)
        file, headers = by_name[name], {"Cache-Control": "max-age=600"}
        return FileResponse(file, headers=headers, media_type=MEDIA_TYPES[file.suffix])


def _refusal(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        return error_response(request, error.status_code, error.detail)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        field = str(first["loc"][-1])
        return error_response(request, 422, f"{field}: {first['msg']}.", field)
    if isinstance(error, OSError):
        return error_response(request, 500, disk_problem(error))
    folder = request.app.state.site.workspace.folder
    if isinstance(error, FormError):
        told = {
            visible(name): visible(without_folders(str(each), folder))
            for name, each in error.problems.items()
        }
        refusal = {
            "error": told[visible(error.name)],
            "field": visible(error.name),
            "problems": told,
        }
        return JSONResponse(refusal, STATUSES.get(type(error.problems[error.name]), 422))
    message = without_folders(str(error), folder)
    return error_response(
        request, STATUSES.get(type(error), 422), message, getattr(error, "name", None)
    )
