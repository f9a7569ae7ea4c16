"""`quickset ui`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from quickset.cli.flags import WorkspaceOption
from quickset.runtime.errors import QuicksetError

NEEDED = ("fastapi", "python_multipart", "uvicorn")


def ui(
    workspace: WorkspaceOption = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8642, or any that is free.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Another name by which browsers reach the server.")
    ] = None,
    max_upload: Annotated[float, typer.Option(min=0.001, max=1e9, help="In megabytes.")] = 1000,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the page at once.")] = False,
) -> None:
    """Upload data, train, compare and download models in a browser."""
    if not all(map(find_spec, NEEDED)):
        raise QuicksetError("The browser interface needs Quickset installed with its 'ui' extra.")
    from quickset.web.server import serve
    from quickset.workflow.workspace import Workspace

    serve(Workspace(workspace), host, port, allow_host or (), round(max_upload * 1e6), open_browser)
