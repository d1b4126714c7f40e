"""Middleware that gives each request an id for the logs, and counts it in the metrics."""

import logging
import os
import re
import time
from collections.abc import Awaitable

import structlog
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threadkeep.secrets import without_secrets
from threadkeep.settings.http import HeaderRule
from threadkeep.telemetry import origin
from threadkeep.telemetry.metrics import Metrics

log = structlog.get_logger(__name__)

_HEADER = b"x-request-id"
_SANE_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_IDS_IN_PATH = re.compile(r"/threads/(?P<thread_id>[0-9a-f-]{36})(?:/runs/(?P<run_id>[0-9a-f-]{36}))?")
_ROUTED = "threadkeep.routed"
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


def noting_route(app: ASGIApp) -> ASGIApp:
    """Goes around the router: a prefix or a project's app copies the scope, which hides the route."""

    def serve(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        scope.get(_ROUTED, []).append(scope)
        return app(scope, receive, send)

    return serve


class Requests:
    def __init__(self, app: ASGIApp, metrics: Metrics, logged: HeaderRule | None) -> None:
        self._app = app
        self._metrics = metrics
        self._logged = logged
        self._logs_all = log.is_enabled_for(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        began = time.monotonic()
        given = next((value for name, value in scope["headers"] if name == _HEADER), b"")
        request_id = given.decode() if _SANE_ID.fullmatch(given) else os.urandom(16).hex()
        found = _IDS_IN_PATH.search(scope["path"])
        ids = {name: value for name, value in found.groupdict().items() if value} if found else {}
        # Left bound at the end, for uvicorn's line about an unhandled error. So cleared at the start.
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(request_id=request_id, **ids)
        if self._logged and (headers := without_secrets(self._logged.chosen(Headers(scope=scope)))):
            structlog.contextvars.bind_contextvars(headers=headers)
        origin.request_id.set(request_id)
        scope[_ROUTED] = []

        # Not a coroutine of its own: every event of a stream passes through here.
        def send_with_id(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), (_HEADER, request_id.encode())]
                message = {**message, "headers": headers}
                self._answered(scope, message["status"], time.monotonic() - began)
            return send(message)

        await self._app(scope, receive, send_with_id)

    def _answered(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        routed = scope[_ROUTED].pop() if scope[_ROUTED] else {}
        route = getattr(routed.get("route"), "path", None) or "other"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.request_seconds.labels(method, route).observe(seconds)
        # Without the query, which may hold what a user searched for.
        if status == 500 or self._logs_all:
            (log.warning if status == 500 else log.debug)(
                "request answered",
                method=method,
                path=scope["path"],
                status=status,
                duration_ms=round(seconds * 1000, 1),
            )
