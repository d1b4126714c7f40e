"""From the `assistant_id` of a request to the graph that will run."""

from collections.abc import Awaitable, Callable, Mapping
from uuid import UUID, uuid5

from threadkeep.assistants import records
from threadkeep.assistants.records import Assistant
from threadkeep.auth.caller import Grant
from threadkeep.db.pool import Database
from threadkeep.errors import Conflict, NotFound, did_you_mean
from threadkeep.graphs.hosted import HostedGraph

# LangGraph's servers derive a graph's own assistant from this, so ids that clients have stored still work.
_GRAPH_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


class Directory:
    def __init__(self, graphs: Mapping[str, HostedGraph]) -> None:
        self.graphs = graphs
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

    async def resolve(
        self, db: Database, name_or_id: str, may_read: Callable[[UUID], Awaitable[Grant]]
    ) -> Assistant:
        """A graph's own assistant costs no query, and is for everyone. Raises NotFound."""
        if own := self.own.get(name_or_id):
            return own
        assistant_id = self.id_of(name_or_id)
        return self.own.get(str(assistant_id)) or await records.get(
            db, assistant_id, await may_read(assistant_id)
        )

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

    def graph(self, graph_id: str) -> HostedGraph:
        if graph_id not in self.graphs:
            raise self._unknown(graph_id)
        return self.graphs[graph_id]

    def _unknown(self, name: str) -> NotFound:
        hint = did_you_mean(name, self.graphs, f"Hosted here: {', '.join(self.graphs)}.")
        return NotFound(f'No assistant, agent or graph is called "{name[:200]}".{hint}')
