"""The ASGI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from threadkeep.api.hosting import ProjectApp, below, beside
from threadkeep.api.origins import OriginCheck
from threadkeep.api.problems import answer_errors
from threadkeep.api.request_ids import Requests, noting_route
from threadkeep.api.rest import (
    approvals,
    assistants,
    crons,
    operations,
    runs,
    state,
    store,
    thread_stream,
    threads,
)
from threadkeep.api.routing import Api
from threadkeep.api.thread_protocol import routes as thread_protocol
from threadkeep.telemetry.tracing import FASTAPI_TELEMETRY

_DESCRIPTION = "The LangGraph server API, with approvals that are answered once."


def build_app(api: Api, project_app: ProjectApp | None) -> ASGIApp:
    app = FastAPI(
        title="Threadkeep",
        version=version("threadkeep"),
        description=_DESCRIPTION,
        telemetry=FASTAPI_TELEMETRY,
    )
    app.add_middleware(noting_route)
    app.state.api = api
    serves_callers, has_auth = api.settings.role != "worker", api.authenticator.enabled
    # Routes are tried in order, so the busiest come first.
    routers = [one.router for one in (runs, threads, thread_protocol, approvals, state)]
    routers += [
        runs.stateless,
        *(one.router for one in (thread_stream, assistants, store, crons)),
        operations.about,
    ]
    for router in [
        *(routers if serves_callers else ()),
        operations.mcp_servers,
        operations.monitoring,
        operations.health,
    ]:
        app.include_router(router)
    answer_errors(app)
    if has_auth:
        _describe_credentials(app)
    whole = beside(project_app, app, api.authenticator) if project_app and serves_callers else app
    if prefix := api.project.http.mount_prefix:
        whole = below(prefix, whole)
    return Requests(
        OriginCheck(whole, api.settings, api.project.http.cors, has_auth), api.service.operations.metrics
    )


def _describe_credentials(app: FastAPI) -> None:
    """Give /docs its Authorize button. Not as dependencies, which every request would pay for."""
    describe = app.openapi
    schemes = {
        "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
        "token": {"type": "http", "scheme": "bearer"},
    }

    def with_credentials() -> dict[str, Any]:
        document = describe()
        document["components"]["securitySchemes"] = schemes
        document["security"] = [{name: []} for name in schemes]
        return document

    app.openapi = with_credentials  # type: ignore[method-assign]
