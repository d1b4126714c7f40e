"""Turns errors into HTTP replies. The text is in `detail` and `message`, since clients read either."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import psycopg
import structlog
from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from threadkeep.api.routing import reply
from threadkeep.db.pool import is_transient
from threadkeep.errors import RequestError

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Problem:
    """What a client is told of an error. Each protocol puts it in its own form."""

    status: int
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)

    def reply(self) -> Response:
        body = {"detail": self.message, "message": self.message, **self.fields}
        return reply(body, self.status, self.headers)


def refusal(error: RequestError) -> Response:
    return _problem(error).reply()


def caught(request: HTTPConnection, error: Exception) -> Problem:
    """For a protocol that answers an error itself. Logs one that is the server's fault."""
    problem = _problem(error)
    if problem.status == 500:
        log.error("request failed", path=request.url.path, exc_info=error)
    return problem


async def error_reply(request: HTTPConnection, error: Exception) -> Response:
    # Starlette raises any other unexpected error again after this reply, and it is logged then.
    return (caught(request, error) if isinstance(error, psycopg.Error) else _problem(error)).reply()


def _problem(error: Exception) -> Problem:
    if isinstance(error, RequestError):
        headers = MutableHeaders(error.headers or {})
        if error.status in (429, 503):
            headers.setdefault("Retry-After", str(error.fields.get("retry_after", 1)))
        if error.status == 401:
            headers.setdefault("WWW-Authenticate", "Bearer")
        return Problem(error.status, str(error), headers, error.fields)
    if isinstance(error, HTTPException):
        return Problem(error.status_code, str(error.detail), error.headers or {})
    if isinstance(error, RequestValidationError):
        return Problem(422, "; ".join(_described(mistake) for mistake in error.errors()[:5]))
    if isinstance(error, ClientDisconnect):
        return Problem(400, "The connection closed before the body was complete.")
    if is_transient(error):
        return Problem(503, "The database is unavailable. Try again shortly.", {"Retry-After": "1"})
    if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
        cause = str(error).splitlines()[0]
        return Problem(
            422, f"PostgreSQL can't hold a value in this request, such as U+0000 in metadata: {cause}"
        )
    return Problem(500, "Something went wrong on the server. Its log has the cause.")


def _described(mistake: Mapping[str, Any]) -> str:
    place = ".".join(str(step) for step in mistake["loc"][1:]) or mistake["loc"][0]
    return f"{place}: {mistake['msg'].removeprefix('Value error, ')}"


def answer_errors(app: FastAPI) -> None:
    for kind in (
        RequestError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        psycopg.Error,
        Exception,
    ):
        app.add_exception_handler(kind, error_reply)
