"""A report as HTML. The browser interface uses the same templates and style."""

from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quickset.reports.rendering import wording
from quickset.reports.rendering.outline import Outline

if TYPE_CHECKING:
    from jinja2 import Environment

HOME = Path(__file__).parent
STATIC = HOME / "static"
FRAME_HEIGHT = 760


def plotly_script() -> Path:
    spec: Any = find_spec("plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


@cache
def environment(*more_templates: Path) -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    templates = Environment(
        loader=FileSystemLoader([*more_templates, HOME / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    for name in ("number", "percent", "counted", "setting", "shortened", "visible"):
        templates.filters[name] = getattr(wording, name)
    return templates


def document(outline: Outline) -> str:
    files = {"style": STATIC / "report.css", "script": STATIC / "charts.js"}
    files["plotly"] = plotly_script()
    assets = {name: path.read_text(encoding="utf-8") for name, path in files.items()}
    return environment().get_template("document.html").render(outline=outline, **assets)


def framed(outline: Outline) -> str:
    """For a notebook, whose own style and scripts must neither reach the page nor be reached."""
    style = f"width:100%;height:{FRAME_HEIGHT}px;border:0"
    frame = f'iframe title="Report" sandbox="allow-scripts" style="{style}"'
    return f'<{frame} srcdoc="{escape(document(outline))}"></iframe>'
