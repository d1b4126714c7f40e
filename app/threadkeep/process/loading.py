"""Loads all that a project file names: MCP servers, graphs, agents, auth, embeddings and its web app.

`serve` and `check` both come through here, so that they agree on what is a fault.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import structlog
from langgraph.store.postgres.base import PostgresIndexConfig
from langgraph_sdk import Auth
from opentelemetry.trace import Tracer
from starlette.applications import Starlette

from threadkeep.api.hosting import ProjectApp
from threadkeep.api.loopback import Loopback, NoApi
from threadkeep.auth.acting import LIFESPAN, acting_as
from threadkeep.graphs.cache import Cache
from threadkeep.graphs.hosted import HostedGraph, load_graph
from threadkeep.graphs.importing import describe_failure, import_object, prepare_imports
from threadkeep.graphs.versions import with_shares
from threadkeep.mcp.graph_tools import hosting
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.project import Project
from threadkeep.store.vectors import load_index
from threadkeep.telemetry.tracing import tracing
from threadkeep.tools.coverage import check_graph_policies, tools_of
from threadkeep.tools.declared import declared_guard
from threadkeep.tools.outside.self_check import install_and_prove
from threadkeep.upstream.sdk_hooks import connect_clients, provide_cache
from threadkeep.upstream.sdk_server import has_handler_for
from threadkeep.webhooks.destinations import require_usable_targets

log = structlog.get_logger(__name__)


@dataclass
class LoadedProject:
    supervisor: Supervisor
    graphs: dict[str, HostedGraph] = field(default_factory=dict)
    auth: Auth | None = None
    index: PostgresIndexConfig | None = None
    app: ProjectApp | None = None
    loopback: Loopback = field(default_factory=Loopback)

    @property
    def splits_store(self) -> bool:
        """Whether each user gets a part of the store, as they do unless the project's handlers guard it."""
        return not (self.auth and has_handler_for(self.auth, "store"))


class Loader:
    """Stops at the first fault. `check` overrides the two steps that let it go on and find the rest."""

    def __init__(self, project: Project) -> None:
        self.project = project

    def step(self) -> AbstractContextManager[object]:
        """Goes around each part that may raise StartupError by itself."""
        return nullcontext()

    def build_agent(self, name: str, supervisor: Supervisor) -> HostedGraph:
        # Here, because a project without agents would pay a third of its start for the model clients.
        from threadkeep.agent.build import build_agent

        return build_agent(name, self.project, supervisor)

    async def load(
        self, stack: AsyncExitStack, on_death: Callable[[str], None] = lambda task: None
    ) -> LoadedProject:
        """The MCP servers last as long as `stack`."""
        project = self.project
        supervisor = Supervisor(
            project.mcp_servers, project.root, on_missing=self._missing, on_death=on_death
        )
        loaded = LoadedProject(await stack.enter_async_context(supervisor))
        stack.enter_context(hosting(supervisor))
        connect_clients(loaded.loopback)
        cache = Cache()
        provide_cache(cache.get, cache.set, cache.swr)
        prepare_imports(project)
        graphs = {}
        for name in project.graphs:
            with self.step():
                graphs[name] = self._load_graph(name, supervisor)
        for name in project.agents:
            with self.step():
                graphs[name] = self.build_agent(name, supervisor)
        with self.step():
            if any(entry.policies is not None for entry in project.graphs.values()):
                await install_and_prove()
        loaded.graphs = dict(graphs)
        for name, shares in project.versions.items():
            with self.step():
                if shares.keys() <= graphs.keys():
                    loaded.graphs[name] = with_shares(name, project, graphs)
        with self.step():
            loaded.auth = _auth(project)
        with self.step():
            loaded.index = load_index(project)
        with self.step():
            loaded.app = _app(project)
        with self.step():
            require_usable_targets(project)
        return loaded

    async def start(self, loaded: LoadedProject, stack: AsyncExitStack) -> Tracer | None:
        """Start the lifespan of the project's app, and tracing. Both last as long as `stack`."""
        # Only `check` has no API for a lifespan to call, and there that is no fault.
        with self.step(), suppress(NoApi):
            if loaded.app is not None:
                await _start_lifespan(loaded.app, self.project, stack)
        with self.step():
            # Last, because the project's code may set up tracing in its own way.
            return stack.enter_context(tracing())
        return None

    def _load_graph(self, name: str, supervisor: Supervisor) -> HostedGraph:
        hosted = load_graph(name, self.project)
        found = tools_of(name, self.project, hosted.source)
        for warning in check_graph_policies(name, self.project, found, supervisor):
            log.warning(warning)
        if (policies := self.project.graphs[name].policies) is not None:
            hosted.guard = declared_guard(self.project, ("graphs", name), policies, found.tools)
            hosted.policy_of = hosted.guard.policy
        return hosted

    def _missing(self, server: str, cause: str) -> None:
        with self.step():
            raise self.project.error(("mcpServers", server), cause)


def _auth(project: Project) -> Auth | None:
    if project.auth is None or project.auth.path is None:
        return None
    auth = import_object(project.auth.path, project, ("auth", "path"))
    if not isinstance(auth, Auth):
        raise project.error(("auth", "path"), f"{project.auth.path} is not a langgraph_sdk.Auth")
    return auth


def _app(project: Project) -> ProjectApp | None:
    if project.http.app is None:
        return None
    location = ("http", "app")
    app = import_object(project.http.app, project, location)
    if not isinstance(app, Starlette):
        raise project.error(location, f"{project.http.app} is not a Starlette or FastAPI app")
    return ProjectApp(app)


async def _start_lifespan(own: ProjectApp, project: Project, stack: AsyncExitStack) -> None:
    try:
        lifespan = own.app.router.lifespan_context(own.app)
        with acting_as(LIFESPAN):
            own.state.update(await lifespan.__aenter__() or {})
    except NoApi:
        raise
    # The project's code may raise anything.
    except Exception as error:
        cause = describe_failure(error, project)
        raise project.error(("http", "app"), f"its lifespan failed: {cause}") from error

    async def end(*failure: Any) -> bool | None:
        with acting_as(LIFESPAN):
            return await lifespan.__aexit__(*failure)

    stack.push_async_exit(end)
