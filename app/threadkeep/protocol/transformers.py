"""A graph's own stream transformers, which may redact events or add named channels.

LangGraph runs them only in the deprecated `astream_events(version="v3")`. This is the one module that
reaches into its private parts to run them beside `astream`.
"""

from collections.abc import Callable

from langgraph.stream import ProtocolEvent
from langgraph.stream._mux import StreamMux

from threadkeep.graphs.hosted import Graph


class Transformers:
    def __init__(self, graph: Graph, emit: Callable[[ProtocolEvent], None]) -> None:
        made = [factory(()) for factory in graph.stream_transformers]
        # The library's own only sort events into objects for a caller in the same process.
        wanted = [one for one in made if one.before_builtins or not getattr(one, "_native", False)]
        self._mux = StreamMux(wanted, is_async=True)
        self._mux._events._wire(emit)

    async def push(self, event: ProtocolEvent) -> None:
        await self._mux.apush(event)

    async def close(self, error: BaseException | None) -> None:
        await (self._mux.aclose() if error is None else self._mux.afail(error))
