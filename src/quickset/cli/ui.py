"""`quickset ui`."""

from importlib.util import find_spec

import click

from quickset.cli.flags import command, flag, workspace_flag
from quickset.runtime.errors import QuicksetError

NEEDED = ("fastapi", "python_multipart", "uvicorn")


@command(no_args_is_help=False)
@workspace_flag
@flag(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="By default 8642, or any that is free.",
)
@flag("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@flag("--allow-host", multiple=True, help="Another name by which browsers reach the server.")
@flag(
    "--max-upload",
    type=click.FloatRange(0.001, 1e9),
    default=1000,
    show_default=True,
    metavar="MB",
    help="The largest upload.",
)
@flag("--open", "open_browser", is_flag=True, help="Open the page at once.")
def ui(
    workspace: str | None,
    port: int | None,
    host: str,
    allow_host: tuple[str, ...],
    max_upload: float,
    open_browser: bool,
) -> None:
    """Upload data, train, compare and download models in a browser."""
    if not all(map(find_spec, NEEDED)):
        raise QuicksetError("The browser interface needs Quickset installed with its 'ui' extra.")
    from quickset.web.server import serve
    from quickset.workflow.workspace.store import Workspace

    serve(Workspace(workspace), host, port, allow_host, round(max_upload * 1e6), open_browser)
