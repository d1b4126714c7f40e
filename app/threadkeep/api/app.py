"""The ASGI application."""

from importlib.metadata import version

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
from threadkeep.api.services import Services
from threadkeep.telemetry.requests import Requests, noting_route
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
    whole = beside(project_app, app, services.access) if project_app and served else app
    if prefix := services.project.http.mount_prefix:
        whole = below(prefix, whole)
    edge = Edge(whole, services.settings, services.project.http.cors, services.access.enabled)
    return Requests(edge, services.metrics)
