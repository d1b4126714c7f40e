"""The hosted graphs by name, each with the assistant that it has without a row in the database."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from uuid import UUID, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore
from langgraph_sdk.runtime import AccessContext

from threadkeep.assistants.records import Assistant
from threadkeep.auth.user import User
from threadkeep.errors import Conflict, NotFound, did_you_mean
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json

# LangGraph's servers derive a graph's own assistant from this, so ids that clients have stored still work.
_GRAPH_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


class Directory:
    def __init__(
        self, graphs: Mapping[str, HostedGraph], store_of: Callable[[User | None], BaseStore]
    ) -> None:
        self.graphs = graphs
        self._store_of = store_of
        own = [
            Assistant(
                uuid5(_GRAPH_NAMESPACE, name),
                name,
                name,
                graph.description,
                metadata={"created_by": "system"},
            )
            for name, graph in graphs.items()
        ]
        self.own = {key: one for one in own for key in (one.graph_id, str(one.assistant_id))}
        """Each graph's own assistant, by name and by id. These have no rows, and never change."""

    def id_of(self, name_or_id: str) -> UUID:
        if name_or_id in self.own:
            return self.own[name_or_id].assistant_id
        try:
            return UUID(name_or_id)
        except ValueError:
            raise self._unknown(name_or_id) from None

    def stored_id(self, name_or_id: str) -> UUID:
        """The id of an assistant that may be changed."""
        assistant_id = self.id_of(name_or_id)
        if own := self.own.get(str(assistant_id)):
            raise Conflict(
                f'"{own.name}" comes from the project file, and can\'t be changed or deleted here. '
                "Create an assistant for that graph instead."
            )
        return assistant_id

    def graph(self, graph_id: str, version: str | None = None) -> HostedGraph:
        """That version while it is hosted, else the main one. Raises NotFound."""
        if graph_id not in self.graphs:
            raise self._unknown(graph_id)
        hosted = self.graphs[graph_id]
        return next((member for member, _ in hosted.shares if member.version == version), hosted)

    def open(
        self,
        hosted: HostedGraph,
        config: RunnableConfig,
        user: User | None,
        access: AccessContext,
        context: Json | None = None,
    ) -> AbstractAsyncContextManager[Graph]:
        """The graph as it is for this user, with their part of the store."""
        return hosted.open(config, store=self._store_of(user), user=user, context=context, access=access)

    def _unknown(self, name: str) -> NotFound:
        hint = did_you_mean(name, self.graphs, f"Hosted here: {', '.join(self.graphs)}.")
        return NotFound(f'No assistant, agent or graph is called "{name[:200]}".{hint}')
