"""Makes a graph's input of what is new in a request."""

from dataclasses import dataclass
from typing import Any, Self

from langgraph.channels import LastValue
from langgraph.graph.state import CompiledStateGraph

from threadkeep.api import plain_text
from threadkeep.api.ag_ui.resent import News
from threadkeep.errors import Invalid
from threadkeep.graphs import introspection
from threadkeep.upstream.pregel import Graph
from threadkeep.upstream.state_edits import has_reducer
from threadkeep.wire import Json


@dataclass(frozen=True)
class InputShape:
    """The default suits a chat graph."""

    schema: Json | None = None
    keys: frozenset[str] | None = None
    """Those of the state that it takes as input. None for a graph that keeps no such state."""
    with_reducer: frozenset[str] = frozenset()
    replaces_messages: bool = False
    """Whether its `messages` has no reducer, so that the input must hold the old ones too."""

    @classmethod
    def of(cls, graph: Graph, _: object = None) -> Self:
        if not isinstance(graph, CompiledStateGraph):
            return cls(introspection.input_schema(graph))
        channels = graph.builder.schemas[graph.builder.input_schema]
        reducing = {key for key in channels if has_reducer(graph, key)}
        # A schema with messages in it is slow to make.
        schema = None if "messages" in channels else introspection.input_schema(graph)
        return cls(
            schema, frozenset(channels), frozenset(reducing), isinstance(channels.get("messages"), LastValue)
        )

    @property
    def takes_messages(self) -> bool:
        return plain_text.takes_messages(self.schema)

    def input_for(self, news: News, whole_state: Any, values: Any) -> Any:
        """None if nothing in the news is for this graph. Raises Invalid if it can't take a message."""
        stored = values if isinstance(values, dict) else {}
        if self.keys is None:
            state = dict(whole_state) if news.state else {}
        else:
            # The client's value is the whole new value, which a reducer would add to the old one.
            state = {
                key: {"__overwrite__": value} if key in self.with_reducer and key in stored else value
                for key, value in news.state.items()
                if key in self.keys
            }
        if not news.messages:
            return state or None
        if self.takes_messages:
            old = stored.get("messages") if self.replaces_messages else None
            return {**state, "messages": [*(old if isinstance(old, list) else ()), *news.messages]}
        try:
            given = plain_text.as_input(plain_text.text_of(news.messages[-1]), self.schema)
        except Invalid:
            if not state:
                raise
            return state
        if isinstance(given, list):
            return news.messages[-1:]
        return {**state, **given} if isinstance(given, dict) else given
