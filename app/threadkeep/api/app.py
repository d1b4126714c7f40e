"""The ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI

from threadkeep.api import approvals, health, mcp_servers, runs, state, stateless, threads
from threadkeep.api.edge import Edge
from threadkeep.api.problems import answer_errors
from threadkeep.api.services import Services

_DESCRIPTION = "The LangGraph server API, with approvals that are answered once."


def build_app(services: Services) -> FastAPI:
    app = FastAPI(title="Threadkeep", version=version("threadkeep"), description=_DESCRIPTION)
    app.state.services = services
    # Routes are tried in order, so the busiest come first.
    resources = (runs, threads, approvals, state, stateless) if services.settings.role != "worker" else ()
    for resource in (*resources, mcp_servers, health):
        app.include_router(resource.router)
    answer_errors(app)
    app.add_middleware(Edge, services.settings, services.project.http.cors, services.access.enabled)
    return app
