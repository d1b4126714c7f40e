"""What every route shares: its caller, and JSON in and out."""

import re
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from threadkeep import wire
from threadkeep.api.intake import BoundedRequest, Intake
from threadkeep.api.json_parsing import parse
from threadkeep.api.models import ErrorReply
from threadkeep.api.open_streams import OpenStreams
from threadkeep.api.room import Room
from threadkeep.api.sizes import MAX_ITEMS
from threadkeep.auth.authentication import KNOWN_CALLER, Authenticator
from threadkeep.auth.caller import Caller
from threadkeep.db.search import Page
from threadkeep.errors import RequestError
from threadkeep.service.facade import Service
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.wire import Json


@dataclass(frozen=True)
class Api:
    service: Service
    authenticator: Authenticator
    settings: Settings
    project: Project

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.settings)

    @cached_property
    def searches(self) -> Room:
        pool = self.settings.pool_size
        return Room(
            of_all=pool * 7 // 10, of_one=pool // 2, refusal="Too many searches are running. Try again."
        )

    @cached_property
    def markdown_turns(self) -> Room:
        return Room(of_all=1, of_one=1, refusal="Too much Markdown is waiting to be parsed. Try again.")

    @cached_property
    def streams(self) -> OpenStreams:
        return OpenStreams(self.settings.max_streams)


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
            with suppress(RequestError):
                told[name] = parse(value, MAX_ITEMS)
    return told


Authenticated = Annotated[Call, Depends(authenticated)]


async def _staying_open(call: Authenticated) -> AsyncIterator[Call]:
    with call.api.streams.place_for(call.caller.name):
        yield call


StaysOpen = Annotated[Call, Depends(_staying_open)]


async def _until_sent() -> AsyncIterator[ExitStack]:
    with ExitStack() as held:
        yield held


# For a route that learns only from its body whether it stays open.
HeldUntilSent = Annotated[ExitStack, Depends(_until_sent)]
"""In place of Authenticated, for a route that streams or waits. A refusal comes before any run."""


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Routes declare their models for the docs, and answer through this, which doesn't validate again."""
    return Response(wire.dumps(content), status, headers, "application/json")


def page_reply(found: Sequence[Json], page: Page, select: Collection[str] | None = None) -> Response:
    return reply([selected(one, select) for one in found], headers=page_headers(len(found), page))


def page_headers(count: int, page: Page) -> dict[str, str]:
    return {"X-Pagination-Next": str(page.offset + page.limit)} if count == page.limit else {}


def selected(shown: Json, select: Collection[str] | None) -> Json:
    return {name: shown[name] for name in select if name in shown} if select else shown


def listed(values: list[str] | None) -> list[str]:
    """A list in a query, which clients send repeated, comma-separated, as JSON, or as an empty string."""
    return list(dict.fromkeys(name for value in values or () for name in re.findall(r"[\w-]+", value)))


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_bounded(given: Request) -> Response:
            api = api_of(given)
            with ExitStack() as held:
                request = BoundedRequest(given.scope, given.receive, api.intake, held)
                if self.body_field is None:
                    return await handle(request)
                # First, or a stranger could have us read and parse. FastAPI would do it last.
                caller = request.sender = await api.authenticator.caller(request)
                # Whatever the header says: `curl -d` calls everything a form. The edge checks origins.
                headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
                headers.append((b"content-type", b"application/json"))
                parsed = Request({**request.scope, "headers": headers, KNOWN_CALLER: caller}, request.receive)
                parsed._body, parsed._json = b"{}", await request.json()
                # A stream keeps its request, and needn't keep the body.
                held.callback(delattr, parsed, "_json")
                return await handle(parsed)

        return handle_bounded


def new_router(tag: str) -> APIRouter:
    problems: dict[int | str, Json] = {"4XX": {"model": ErrorReply}, 503: {"model": ErrorReply}}
    return APIRouter(tags=[tag], route_class=_JsonRoute, responses=problems)
