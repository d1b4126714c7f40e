"""Turns errors into HTTP replies. The text is in `detail` and `message`, since clients read either."""

from collections.abc import Mapping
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


def problem(
    status: int,
    message: str,
    headers: Mapping[str, str] | None = None,
    fields: Mapping[str, Any] | None = None,
) -> Response:
    return reply({"detail": message, "message": message, **(fields or {})}, status, headers)


def refusal(error: RequestError) -> Response:
    headers = MutableHeaders(error.headers or {})
    if error.status in (429, 503):
        headers.setdefault("Retry-After", str(error.fields.get("retry_after", 1)))
    if error.status == 401:
        headers.setdefault("WWW-Authenticate", "Bearer")
    return problem(error.status, str(error), headers, error.fields)


async def error_reply(request: HTTPConnection, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return refusal(error)
    if isinstance(error, HTTPException):
        return problem(error.status_code, str(error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        return problem(422, "; ".join(_described(mistake) for mistake in error.errors()[:5]))
    if isinstance(error, ClientDisconnect):
        return problem(400, "The connection closed before the body was complete.")
    if is_transient(error):
        return problem(503, "The database is unavailable. Try again shortly.", {"Retry-After": "1"})
    if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
        cause = str(error).splitlines()[0]
        return problem(
            422, f"PostgreSQL can't hold a value in this request, such as U+0000 in metadata: {cause}"
        )
    if isinstance(error, psycopg.Error):
        log.error("request failed", path=request.url.path, exc_info=error)
    return problem(500, "Something went wrong on the server. Its log has the cause.")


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
