"""A graph that the server hosts, whichever way the project provides it."""

import copy
import hashlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph_sdk.runtime import AccessContext

from threadkeep.graphs.factories import Factory
from threadkeep.graphs.importing import describe_failure, import_module_of, import_object
from threadkeep.settings.policies import Policy
from threadkeep.settings.prices import Price
from threadkeep.settings.project import Project
from threadkeep.upstream.pregel import Graph, restore_state_classes
from threadkeep.upstream.sdk_server import calling_a_factory, server_runtime
from threadkeep.wire import Json

log = structlog.get_logger(__name__)


def version_of(source: str | bytes) -> str:
    """A short hash that is the same whichever line endings the source was checked out with."""
    data = source.encode() if isinstance(source, str) else source
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:12]


@dataclass
class HostedGraph:
    name: str
    source: Any
    """A compiled graph, a builder or a factory. Anything else raises TypeError."""
    version: str
    description: str | None = None
    on_crash: str = "continue"
    steerable: bool = True
    direct: bool = True
    policy_of: Callable[[str], Policy] | None = None
    """By a tool's name, where the project file gives the policies."""
    guard: Any = None
    """The ToolGuard that is put around its tools from outside, if it is a graph with `policies`."""
    shares: Sequence[tuple["HostedGraph", float]] = ()
    """All its versions, each with its percentage of new threads, if it has more than one."""
    prices: Mapping[str, Price] = field(default_factory=dict)
    """Those that a declared agent gives its own models, by their names."""
    _has_told_of_replacing = False

    def __post_init__(self) -> None:
        is_factory = callable(self.source) and not isinstance(self.source, Pregel | StateGraph)
        self.source = Factory(self.source) if is_factory else self._adopt(self.source)

    @property
    def is_factory(self) -> bool:
        return isinstance(self.source, Factory)

    @property
    def may_take_messages(self) -> bool:
        """There is no telling what a factory will make."""
        return self.is_factory or "messages" in self.source.channels

    @asynccontextmanager
    async def open(
        self,
        config: RunnableConfig,
        *,
        store: BaseStore,
        user: Any = None,
        context: Json | None = None,
        access: AccessContext = "threads.create_run",
    ) -> AsyncIterator[Graph]:
        """The graph, with `store` and no checkpointer. Other runs may share it, so don't change it."""
        if not isinstance(self.source, Factory):
            if self.source.store is not store:
                self.source = copy.copy(self.source)
                self.source.store = store
            yield self.source
            return
        runtime = server_runtime(access, user, store, self.source.typed(context))
        async with AsyncExitStack() as stack:
            with calling_a_factory(config, runtime):
                graph = self._adopt(await self.source.call(stack, config, runtime))
            graph.store = store
            yield graph

    def _adopt(self, made: Any) -> Graph:
        if isinstance(made, StateGraph):
            made = made.compile()
        if not isinstance(made, Pregel):
            raise TypeError(
                f'graph "{self.name}" is of type {type(made).__name__}. '
                "Give a compiled graph, a StateGraph, or a function that returns one."
            )
        if (made.checkpointer or made.store is not None) and not self._has_told_of_replacing:
            self._has_told_of_replacing = True
            log.info("the graph's own checkpointer or store is replaced by the server's", graph=self.name)
        # Not Pregel.copy(): it validates the graph again, and forgets which classes its state may hold.
        graph = copy.copy(made)
        graph.checkpointer = graph.store = None
        restore_state_classes(graph)
        return graph


def load_graph(name: str, project: Project) -> HostedGraph:
    entry, location = project.graphs[name], ("graphs", name, "path")
    source = import_object(entry.path, project, location)
    file = getattr(import_module_of(entry.path, project, location), "__file__", None)
    version = entry.version or version_of(Path(file).read_bytes() if file else entry.path)
    try:
        return HostedGraph(
            name, source, version, entry.description, entry.on_crash, entry.steerable, entry.direct
        )
    # Compiling a builder runs the project's code, which may raise anything.
    except Exception as error:
        raise project.error(
            location, f"can't host {entry.path}: {describe_failure(error, project)}"
        ) from error
