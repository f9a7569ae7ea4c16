"""What every request must pass before a page or the API sees it."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quickset.web.rendering import error_response, size_text

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
MOST_JSON_BYTES = 32 * 10**6
READ_ONLY_METHODS = ("GET", "HEAD")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass
class Guard:
    """Programs send the token as a bearer header. A browser brings it once, in the address, and
    gets a cookie; since it sends that whoever asks, its changes must name this origin."""

    app: ASGIApp
    token: str
    hosts: Collection[str]
    max_upload: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        request, answer = Request(scope), self.app
        try:
            self._check_source(request)
            if request.method == "GET" and self._is_token(_typed_token(request)):
                answer = self._welcome(request)
            elif not _is_asset(scope):
                self._check_token(request)
            receive = self._limited(request, receive)
        except HTTPException as refusal:
            answer = error_response(request, refusal.status_code, refusal.detail)
        return await answer(scope, receive, send_with_headers)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest(ascii(given), ascii(self.token))

    def _check_source(self, request: Request) -> None:
        """A name that someone else controls could be pointed at this machine."""
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isascii() and port.isdigit() else host) not in self.hosts:
            raise HTTPException(400, "This server does not answer to that name; see --allow-host.")
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "Requests from other sites are refused.")

    def _check_token(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(given):
            return
        if not self._is_token(cookie := request.cookies.get(_cookie_name(request))):
            problem = "This needs the token that Quickset printed when it started."
            if given or (request.method == "GET" and _typed_token(request)):
                problem = "That token is wrong. Quickset prints the right one each time it starts."
            elif cookie:
                problem = "Quickset has been started again, and has printed a new token."
            remedy = "Open the printed address, or send the header 'Authorization: Bearer TOKEN'."
            raise HTTPException(401, f"{problem} {remedy}")
        if request.method not in READ_ONLY_METHODS and "origin" not in request.headers:
            raise HTTPException(403, "A change needs an Origin header or a bearer token.")

    def _welcome(self, request: Request) -> RedirectResponse:
        """Sends the browser on, so that the token does not stay in its address bar."""
        query = request.url.remove_query_params("token").query
        path = quote("/" + request.scope["path"].lstrip("/"))
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        response.set_cookie(_cookie_name(request), self.token, httponly=True, samesite="lax")
        return response

    def _limited(self, request: Request, receive: Receive) -> Receive:
        is_file = request.headers.get("content-type", "").startswith("multipart/form-data")
        limit = self.max_upload if is_file else min(self.max_upload, MOST_JSON_BYTES)
        remedy = "Raise it with --max-upload." if is_file else "Send less, or upload a file."
        refusal = HTTPException(413, f"This passes the limit of {size_text(limit)}. {remedy}")
        if int(request.headers.get("content-length", 0)) > limit:
            raise refusal
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise refusal
            return message

        return counting


def _typed_token(request: Request) -> str:
    """It may be pasted with spaces, or with the whole address."""
    return request.query_params.get("token", "").rpartition("=")[2].strip()


def _is_asset(scope: Scope) -> bool:
    return bool(scope["path"].startswith("/static/"))


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, so two servers need two names."""
    port = request.headers["host"].rpartition(":")[2]
    return f"quickset-{port}" if port.isdigit() else "quickset"
