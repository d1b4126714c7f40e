"""The internals of LangGraph's graphs that a server needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, NULL_TASK_ID, PUSH
from langgraph._internal._serde import build_serde_allowlist
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import TASKS, _DeltaSnapshot
from langgraph.errors import is_invalid_resume
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop
from langgraph.stream import ProtocolEvent
from langgraph.stream._mux import StreamMux

__all__ = ["CONFIG_KEY_CHECKPOINTER", "NULL_TASK_ID", "is_invalid_resume"]

Graph = Pregel[Any, Any, Any, Any]


class _NothingToWaitFor:
    def result(self) -> None:
        pass

    def __await__(self) -> Iterator[None]:
        return iter(())


# With `sync` durability a loop waits for its last checkpoint, even in a subgraph that stores none.
PregelLoop._put_checkpoint_fut = _NothingToWaitFor()  # type: ignore[assignment]


def is_sent_task(task_path: str) -> bool:
    """Whether a `Send` started the task, rather than an edge."""
    return task_path.startswith(f"~{PUSH}")


def output_keys(graph: Graph) -> list[str] | str | None:
    """The part of its state that the graph gives as its output. None if that is all of it."""
    output, state = graph.output_channels, graph.stream_channels_asis
    if isinstance(state, str) or (not isinstance(output, str) and set(output) >= set(state)):
        return None
    return output if isinstance(output, str) else list(output)


def is_delta_snapshot(value: Any) -> bool:
    return isinstance(value, _DeltaSnapshot)


def one_call_input(call: ToolCall, state: Any) -> dict[str, Any]:
    """The input with which a ToolNode runs only this call."""
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


@contextmanager
def ambient_config(config: RunnableConfig) -> Iterator[None]:
    """Have runnables that are called with no config use this one."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def restore_state_classes(graph: Graph) -> None:
    """Strict msgpack revives only the classes that `compile()` found in the state's schema.

    `with_config()` loses that list, and then the project's models come back from a checkpoint as dicts.
    """
    if graph._serde_allowlist is None:
        parts = [graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))]
        builders = [part.builder for part in parts if isinstance(part, CompiledStateGraph)]
        schemas = [schema for builder in builders for schema in builder.schemas]
        graph._serde_allowlist = build_serde_allowlist(schemas=schemas, channels=graph.channels)


class Transformers:
    """Runs a graph's own stream transformers, which may redact events or add named channels.

    LangGraph itself runs them only in the deprecated `astream_events(version="v3")`.
    """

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


def leads_nowhere(graph: Graph, checkpoint: Checkpoint) -> bool:
    """Whether a step's checkpoint is sure to trigger no node, by the means that LangGraph picks them."""
    updated = checkpoint.get("updated_channels")
    if not (updated and graph.trigger_to_nodes) or checkpoint["channel_values"].get(TASKS):
        return False
    return graph.trigger_to_nodes.keys().isdisjoint(updated)
