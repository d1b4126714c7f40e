"""What LangGraph's own channels, paths and namespaces say of a step that a checkpoint has stored."""

from collections.abc import Mapping
from typing import Any

from langgraph._internal._constants import NS_END, NS_SEP, PULL, PUSH
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.constants import START

__all__ = ["ERROR", "INTERRUPT", "RESUME", "TASKS"]

_EDGE = "branch:to:"


def has_work_left(checkpoint: Checkpoint) -> bool:
    values = checkpoint["channel_values"]
    return START in values or bool(values.get(TASKS)) or any(name.startswith(_EDGE) for name in values)


def is_state_key(channel: str) -> bool:
    return not channel.startswith(("__", _EDGE, "join:"))


def targets_of(writes: Mapping[str, list[Any]]) -> list[Any]:
    """Where a task's writes, by channel, send the graph next: as a Command's `goto`."""
    return [name.removeprefix(_EDGE) for name in writes if name.startswith(_EDGE)] + writes.get(TASKS, [])


def nodes_in(namespace: str) -> tuple[str, ...]:
    """The names of the nodes that a namespace leads through."""
    parts = [part.partition(NS_END)[0] for part in namespace.split(NS_SEP)]
    # A node's second call of a subgraph adds a number.
    return tuple(part for part in parts if part and not part.isdigit())


def node_of(task_path: str, checkpoint: Checkpoint) -> str | None:
    """None for a task of the functional API, and for writes that were stored without their path."""
    sends = checkpoint["channel_values"].get(TASKS) or []
    match task_path.removeprefix("~").split(", "):
        case [kind, name] if kind == PULL:
            return name
        case [kind, index, *_] if kind == PUSH and index.isdigit() and int(index) < len(sends):
            return getattr(sends[int(index)], "node", None)
    return None
