"""Pages from templates, and errors in the form that the asker reads."""

import time
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.rendering.page import environment
from quickset.reports.rendering.wording import between, counted
from quickset.runtime.visibility import visible
from quickset.workflow.leaderboard import BRIEF_METRICS

HOME = Path(__file__).parent
REASON_HEADER, LONGEST_REASON = "X-Error", 700


def size_text(n_bytes: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= size:
            return f"{n_bytes / size:,.1f}".removesuffix(".0") + f" {unit}"
    return counted(int(n_bytes), "byte")


def duration_text(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def age_text(moment: float) -> str:
    age = time.time() - moment
    return "just now" if age < 120 else f"{duration_text(age)} ago"


@cache
def templates() -> Environment:
    loaded = environment(HOME / "templates")
    loaded.filters |= {"size": size_text, "duration": duration_text, "age": age_text}
    loaded.globals |= {"METRICS": METRICS, "BRIEF_METRICS": BRIEF_METRICS}
    loaded.globals |= {"zip": zip, "between": between}
    return loaded


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(templates().get_template(template).render(values), status)


def error_response(
    request: Request, status: int, message: str, field: str | None = None
) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return page("error.html", status, status=status, message=message)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if request.headers.get("user-agent", "").startswith("curl/"):
        # It prints these bytes as they are, so they are UTF-8, which stricter clients refuse.
        headers[REASON_HEADER] = (
            visible(message)[:LONGEST_REASON].strip().encode().decode("latin-1")
        )
    return JSONResponse(
        {"error": visible(message), "field": field and visible(field)}, status, headers
    )
