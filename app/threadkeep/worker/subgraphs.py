"""Notices subgraphs starting and ending, from the events of their tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from threadkeep.worker.drafts import Namespace


@dataclass(frozen=True)
class SubgraphChange:
    namespace: Namespace
    event: Literal["started", "completed", "failed", "interrupted"]
    graph_name: str
    tool_call_id: str | None
    error: BaseException | None = None


class Subgraphs:
    def __init__(self) -> None:
        self._tool_calls: dict[str, str] = {}
        self._open: dict[Namespace, SubgraphChange] = {}

    def see_task(self, namespace: Namespace, task: dict[str, Any]) -> Iterator[SubgraphChange]:
        if "result" in task:
            self._tool_calls.pop(task["id"], None)
            event: Any = "interrupted" if task["interrupts"] else "failed" if task["error"] else "completed"
            # A task that calls several subgraphs numbers them in one more part, so any part may be its own.
            for child in [one for one in self._open if any(part.endswith(task["id"]) for part in one)][::-1]:
                yield replace(self._open.pop(child), event=event, error=task["error"])
            return
        if call_id := _tool_call_id(task["input"]):
            self._tool_calls[task["id"]] = call_id
        if namespace and namespace not in self._open:
            part = next((one for one in reversed(namespace) if ":" in one), namespace[-1])
            node, _, task_id = part.partition(":")
            name = task.get("metadata", {}).get("lc_agent_name") or node
            started = self._open[namespace] = SubgraphChange(
                namespace, "started", name, self._tool_calls.get(task_id)
            )
            yield started

    def close(self, error: BaseException | None) -> Iterator[SubgraphChange]:
        while self._open:
            yield replace(self._open.popitem()[1], event="failed" if error else "completed", error=error)


def _tool_call_id(given: Any) -> str | None:
    """Agents send each call to a task of its own, in one of two forms."""
    call = given.get("tool_call") if isinstance(given, dict) else None
    if isinstance(given, list) and len(given) == 1:
        call = given[0]
    call_id = call.get("id") if isinstance(call, dict) and "args" in call else None
    return call_id if isinstance(call_id, str) else None
