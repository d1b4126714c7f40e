"""From the `assistant_id` of a request to the graph that will run."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid5

from threadkeep.errors import NotFound
from threadkeep.graphs.hosted import HostedGraph

# LangGraph's servers derive a graph's own assistant from this, so ids that clients have stored still work.
_GRAPH_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


@dataclass(frozen=True)
class Assistant:
    assistant_id: UUID
    graph_id: str
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)


class Directory:
    def __init__(self, graphs: Mapping[str, HostedGraph]) -> None:
        self.graphs = graphs
        own = [Assistant(uuid5(_GRAPH_NAMESPACE, name), name) for name in graphs]
        self._own = {
            key: assistant for assistant in own for key in (assistant.graph_id, str(assistant.assistant_id))
        }

    async def resolve(self, name_or_id: str) -> Assistant:
        if name_or_id not in self._own:
            raise self._unknown(name_or_id)
        return self._own[name_or_id]

    def graph(self, graph_id: str) -> HostedGraph:
        if graph_id not in self.graphs:
            raise self._unknown(graph_id)
        return self.graphs[graph_id]

    def _unknown(self, name: str) -> NotFound:
        nearest = difflib.get_close_matches(name[:200], self.graphs, n=1)
        hint = f'Did you mean "{nearest[0]}"?' if nearest else f"Hosted here: {', '.join(self.graphs)}."
        return NotFound(f'No assistant, agent or graph is called "{name[:200]}". {hint}')
