"""The ASGI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from threadkeep.api import (
    approvals,
    assistants,
    crons,
    health,
    info,
    mcp_servers,
    monitoring,
    protocol,
    runs,
    state,
    stateless,
    store,
    thread_stream,
    threads,
    transfer,
)
from threadkeep.api.edge import Edge
from threadkeep.api.hosting import ProjectApp, below, beside
from threadkeep.api.problems import answer_errors
from threadkeep.api.request_ids import Requests, noting_route
from threadkeep.api.services import Services
from threadkeep.telemetry.tracing import FASTAPI_TELEMETRY

_DESCRIPTION = "The LangGraph server API, with approvals that are answered once."


def build_app(services: Services, project_app: ProjectApp | None) -> ASGIApp:
    app = FastAPI(
        title="Threadkeep",
        version=version("threadkeep"),
        description=_DESCRIPTION,
        telemetry=FASTAPI_TELEMETRY,
    )
    app.add_middleware(noting_route)
    app.state.services = services
    # Routes are tried in order, so the busiest come first.
    resources = (runs, threads, protocol, approvals, state, stateless)
    rarer = (thread_stream, assistants, store, crons, transfer, info)
    served = (*resources, *rarer) if services.settings.role != "worker" else ()
    for resource in (*served, mcp_servers, monitoring, health):
        app.include_router(resource.router)
    answer_errors(app)
    if services.access.enabled:
        _describe_credentials(app)
    whole = beside(project_app, app, services.access) if project_app and served else app
    if prefix := services.project.http.mount_prefix:
        whole = below(prefix, whole)
    edge = Edge(whole, services.settings, services.project.http.cors, services.access.enabled)
    return Requests(edge, services.metrics)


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
