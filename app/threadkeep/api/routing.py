"""What every route shares: its caller, and JSON in and out.

A body that couldn't be stored faithfully is refused before anything sees it.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import unquote

import orjson
from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from threadkeep import wire
from threadkeep.api.models import ErrorReply
from threadkeep.auth.authentication import Authenticator
from threadkeep.auth.caller import Caller
from threadkeep.db.search import Page
from threadkeep.errors import Invalid, TooLarge
from threadkeep.service.facade import Service
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.wire import Json

MAX_DEPTH = 100


@dataclass(frozen=True)
class Api:
    service: Service
    authenticator: Authenticator
    settings: Settings
    project: Project


@dataclass(frozen=True)
class Call:
    """One authenticated request."""

    api: Api
    service: Service
    caller: Caller
    request: HTTPConnection


def api_of(request: HTTPConnection) -> Api:
    api: Api = request.app.state.api
    return api


async def authenticated(request: HTTPConnection) -> Call:
    api = api_of(request)
    caller = await api.authenticator.caller(request)
    rule = api.project.http.configurable_headers
    if told := (rule.chosen(request.headers) if rule else {}) | _langsmith_parent(request.headers):
        caller = replace(caller, headers=told)
    return Call(api, api.service, caller, request)


def _langsmith_parent(headers: Mapping[str, str]) -> Json:
    """What a graph needs to continue its caller's LangSmith trace, if it chooses to."""
    if "langsmith-trace" not in headers:
        return {}
    told: Json = {"langsmith-trace": headers["langsmith-trace"]}
    for entry in headers.get("baggage", "").split(","):
        name, _, value = map(unquote, entry.strip().partition("="))
        if name == "langsmith-project":
            told[name] = value
        elif name == "langsmith-tags":
            told[name] = value.split(",")
        elif name == "langsmith-metadata":
            with suppress(Invalid):
                told[name] = parse(value)
    return told


Authenticated = Annotated[Call, Depends(authenticated)]


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Routes declare their models for the docs, and answer through this, which doesn't validate again."""
    return Response(wire.dumps(content), status, headers, "application/json")


def page_reply(found: Sequence[Json], page: Page, select: Collection[str] | None = None) -> Response:
    more = {"X-Pagination-Next": str(page.offset + page.limit)} if len(found) == page.limit else None
    if select:
        found = [{name: one[name] for name in select if name in one} for one in found]
    return reply(found, headers=more)


def listed(values: list[str] | None) -> list[str]:
    """A list in a query, which clients send repeated, comma-separated, as JSON, or as an empty string."""
    return [name for value in values or () for name in re.findall(r"[\w-]+", value)]


def parse(body: bytes | str) -> Any:
    too_deep = Invalid(f"The body is nested more than {MAX_DEPTH} levels deep.")
    try:
        # Not orjson: it reads an integer past 64 bits as a float, silently.
        value = json.loads(body, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [one for one in level if type(one) in (dict, list)]
        if not containers:
            break
        level = [item for one in containers for item in (one.values() if type(one) is dict else one)]
    else:
        raise too_deep
    try:
        orjson.dumps(value)
    except TypeError as error:
        raise Invalid(f"The body holds a value that can't be stored: {error}") from None
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than {limit} bytes (THREADKEEP_MAX_BODY_BYTES).")


async def _read(request: Request) -> bytes:
    limit = api_of(request).settings.max_body_bytes
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large(limit)
    return bytes(body)


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def handle_json(request: Request) -> Response:
            body = await _read(request) or b"{}"
            # Whatever the header says: `curl -d` calls everything a form. The edge checks origins.
            headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
            parsed = Request(
                {**request.scope, "headers": [*headers, (b"content-type", b"application/json")]},
                request.receive,
            )
            parsed._body, parsed._json = body, parse(body)
            return await handle(parsed)

        return handle_json


def new_router(tag: str) -> APIRouter:
    problems: dict[int | str, Json] = {"4XX": {"model": ErrorReply}, 503: {"model": ErrorReply}}
    return APIRouter(tags=[tag], route_class=_JsonRoute, responses=problems)
