"""Keeps `astream_events` from changing how a graph's nodes are called.

Under it LangGraph streams each node and takes the last chunk, where it would otherwise invoke the node. A
subgraph then hands its private state to its parent, and a model that is a node leaves a chunk in the state.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langgraph.pregel._runner import PregelRunner

_invoking = ContextVar("threadkeep_invoking_nodes", default=False)
_stock_init = PregelRunner.__init__


@wraps(_stock_init)
def _init(self: PregelRunner, **options: Any) -> None:
    _stock_init(self, **(options | {"use_astream": False} if _invoking.get() else options))


PregelRunner.__init__ = _init  # type: ignore[method-assign]


@contextmanager
def invoking_nodes() -> Iterator[None]:
    """For the graphs that start within it, subgraphs included. Models still stream their tokens."""
    token = _invoking.set(True)
    try:
        yield
    finally:
        _invoking.reset(token)


class NodeEnds:
    """Picks out the events with which a node or a task ends. It must see every event, in order."""

    def __init__(self) -> None:
        self._tasks: dict[str, str | None] = {}

    def sees_one(self, event: dict[str, Any]) -> bool:
        task = event["metadata"].get("langgraph_checkpoint_ns")
        if event["event"].endswith("_start"):
            self._tasks[event["run_id"]] = task
        elif event["event"].endswith("_end"):
            self._tasks.pop(event["run_id"], None)
            # All that runs inside a node has the namespace of the node's task.
            parents = event["parent_ids"]
            return (
                event["event"] == "on_chain_end"
                and bool(parents)
                and self._tasks.get(parents[-1], task) != task
            )
        return False
