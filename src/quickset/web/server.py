"""Starting the server."""

import ipaddress
import os
import re
import secrets
import socket
import tempfile
import webbrowser
from collections.abc import Sequence
from contextlib import suppress

import uvicorn

from quickset.runtime.errors import ParameterError
from quickset.web.app import create_app
from quickset.web.warning_notes import route_warnings
from quickset.workflow.workspace.store import Workspace

USUAL_PORT = 8642
TOKEN_VARIABLE = "QUICKSET_TOKEN"
SECONDS_FOR_LAST_REQUESTS = 5


def serve(
    workspace: Workspace,
    host: str,
    port: int | None,
    allowed_hosts: Sequence[str],
    max_upload: int,
    opens_browser: bool,
) -> None:
    """Until Ctrl-C. With no port, the usual one or else any that is free."""
    token = _token()
    with _listener(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        app = create_app(workspace, token, hosts=[name, *allowed_hosts], max_upload=max_upload)
        url = f"http://{name}:{port}/?token={token}"
        print(f"Quickset is serving the workspace {workspace.folder}\n\n    {url}\n")
        if not address.is_loopback:
            print("Other machines can connect, and nothing is encrypted: put it behind HTTPS.")
        print(
            "Whoever has this address can use the workspace. Ctrl-C stops the server.", flush=True
        )
        if opens_browser:
            webbrowser.open(url)
        # No access log, since the first address holds the token.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=SECONDS_FOR_LAST_REQUESTS,
        )
        tempfile.tempdir = str(app.state.site.scratch)  # uploads stay inside the workspace
        route_warnings()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _token() -> str:
    token = os.environ.pop(TOKEN_VARIABLE, "") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise ParameterError(f"{TOKEN_VARIABLE} must be 16 or more letters, digits, '-' or '_'.")
    return token


def _listener(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listener(host, 0)
        raise ParameterError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Otherwise a response's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
