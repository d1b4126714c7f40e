"""The ASGI applications: one for the network, and one for the project's own code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from threadkeep.api import markdown_route
from threadkeep.api.a2a import routes as a2a
from threadkeep.api.ag_ui import endpoint as ag_ui
from threadkeep.api.breaking import breakable
from threadkeep.api.description import describe
from threadkeep.api.hosting import ApiApp, ProjectApp, below, beside
from threadkeep.api.loopback import is_from_inside
from threadkeep.api.mcp_server import streamable_http as mcp_server
from threadkeep.api.origins import OriginCheck
from threadkeep.api.problems import answer_errors
from threadkeep.api.request_ids import Requests, noting_route
from threadkeep.api.rest import (
    approvals,
    assistants,
    caller,
    crons,
    operations,
    runs,
    state,
    store,
    thread_stream,
    threads,
    usage,
)
from threadkeep.api.routing import Api
from threadkeep.api.thread_protocol import routes as thread_protocol
from threadkeep.settings.http import HttpConfig
from threadkeep.telemetry.tracing import FASTAPI_TELEMETRY

_DESCRIPTION = "The LangGraph server API, with approvals that are answered once."


@dataclass(frozen=True)
class Apps:
    public: ASGIApp
    inside: ASGIApp
    """For the project's own `get_client()`. It has every route, whatever the role and `http.disable_*`."""


def build_apps(api: Api, project_app: ProjectApp | None) -> Apps:
    http, serves_callers = api.project.http, api.settings.role != "worker"
    offered = [router for router, is_off in _routers(http, serves_callers) if not is_off]
    every = [router for router, _ in _routers(http, serves_callers)]
    public = _api_app(api, offered, has_docs=not http.disable_meta)
    describe(public, project_app.app if project_app and serves_callers else None, api.project.auth)
    outer = _with_routes(public, offered)

    @cache
    def inner() -> ApiApp:
        return outer if offered == every else _with_routes(_api_app(api, every, has_docs=False), every)

    def api_for(scope: Scope) -> ApiApp:
        return inner() if is_from_inside(scope) else outer

    async def alone(scope: Scope, receive: Receive, send: Send) -> None:
        await inner().app(scope, receive, send)

    inside = beside(project_app, api_for, api) if project_app else alone
    whole = inside if project_app and serves_callers else public
    if http.mount_prefix:
        whole = below(http.mount_prefix, whole)

    def counted(app: ASGIApp) -> ASGIApp:
        return Requests(breakable(app), api.service.operations.metrics, http.logging_headers)

    return Apps(
        counted(OriginCheck(whole, api.settings, http.cors, api.authenticator.enabled)), counted(inside)
    )


def _routers(http: HttpConfig, serves_callers: bool) -> list[tuple[APIRouter, bool]]:
    """Each with whether it is switched off. Routes are tried in order, so the busiest come first."""
    no_a2a = http.disable_a2a or http.disable_runs or http.disable_threads
    no_mcp = http.disable_mcp or http.disable_runs or http.disable_threads
    for_callers = [
        (runs.router, http.disable_runs),
        (threads.router, http.disable_threads),
        # These both start runs and tell of threads.
        (thread_protocol.router, http.disable_runs or http.disable_threads),
        (ag_ui.router, http.disable_ag_ui or http.disable_runs or http.disable_threads),
        (approvals.router, http.disable_runs or http.disable_threads),
        (markdown_route.router, http.disable_threads),
        (a2a.router, no_a2a),
        # These tell of assistants and their schemas.
        (a2a.cards, no_a2a or http.disable_assistants),
        (mcp_server.router, no_mcp or http.disable_assistants),
        (state.router, http.disable_threads),
        (runs.stateless, http.disable_runs),
        (thread_stream.router, http.disable_threads),
        (assistants.router, http.disable_assistants),
        (store.router, http.disable_store),
        (crons.router, http.disable_runs),
        (caller.router, False),
        (usage.router, http.disable_meta),
        (operations.about, http.disable_meta),
    ]
    return [
        *((router, is_off or not serves_callers) for router, is_off in for_callers),
        (operations.mcp_servers, False),
        (operations.monitoring, http.disable_meta),
        (operations.health, False),
    ]


def _api_app(api: Api, routers: Sequence[APIRouter], *, has_docs: bool) -> FastAPI:
    app = FastAPI(
        title="Threadkeep",
        version=version("threadkeep"),
        description=_DESCRIPTION,
        telemetry=FASTAPI_TELEMETRY,
        openapi_url="/openapi.json" if has_docs else None,
    )
    app.add_middleware(noting_route)
    app.state.api = api
    for router in routers:
        app.include_router(router)
    answer_errors(app)
    return app


def _with_routes(app: FastAPI, routers: Sequence[APIRouter]) -> ApiApp:
    pages = [route for route in app.routes if isinstance(route, Route)]
    return ApiApp(app, [*(route for router in routers for route in router.routes), *pages])
