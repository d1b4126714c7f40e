"""Serves the console's files in front of the API. They hold no data, so they need no key."""

from collections.abc import Sequence
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.responses import FileResponse, RedirectResponse
from starlette.routing import BaseRoute, Match, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_FILES = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    # In a frame, another site could lead a click onto Approve.
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Revalidated each time, so that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}


def with_console(api: ASGIApp, prefix: str, project_app: Starlette | None) -> ASGIApp:
    """Adds `/console`, and a redirect to it from `/`. The project's own routes win over both."""
    own = project_app.routes if project_app else []
    # As for the API, static files at the root claim `/` but not our paths.
    if _claims([route for route in own if not isinstance(route, Mount) or route.path], "/console"):
        return api
    # Relative redirects survive a proxy that strips a prefix of its own.
    site = Starlette(
        routes=[
            Route("/", lambda _: RedirectResponse("console")),
            Route("/console/", lambda _: RedirectResponse("../console")),
            Route("/console", lambda _: FileResponse(_FILES / "index.html")),
            Mount("/console", StaticFiles(directory=_FILES)),
        ]
    )
    pages = {f"{prefix}/console"} | (set() if _claims(own, "/") else {prefix, f"{prefix}/"})
    folder = f"{prefix}/console/"

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (scope["path"] in pages or scope["path"].startswith(folder)):
            await site({**scope, "root_path": prefix}, receive, _with_headers(send))
        else:
            await api(scope, receive, send)

    return serve


def _claims(routes: Sequence[BaseRoute], path: str) -> bool:
    scope = {"type": "http", "method": "GET", "path": path, "root_path": "", "headers": []}
    return any(route.matches({**scope})[0] is not Match.NONE for route in routes)


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS)
        await send(message)

    return sending
