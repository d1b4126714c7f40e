"""Logs what a graph streams as the thread protocol's events. The API adds the run's own start and end."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, RemoveMessage
from langgraph.stream import ProtocolEvent

from threadkeep import wire
from threadkeep.events.envelope import Envelope
from threadkeep.secrets import described
from threadkeep.wire import Json
from threadkeep.worker.content_blocks import MessageEvents
from threadkeep.worker.drafts import Draft, Drafts, Namespace
from threadkeep.worker.streaming import INTERRUPT, TOOL_EVENTS
from threadkeep.worker.subgraphs import SubgraphChange

Log = Callable[[str, Any], None]


@dataclass
class ProtocolEvents:
    """`events` makes events of the graph's stream, and `log` stores one. Transformers go between them."""

    _drafts: Drafts
    _add: Log
    _add_packed: Log
    _hold: Log
    _endings: list[ProtocolEvent] = field(default_factory=list)
    _values: ProtocolEvent | None = None

    def events(self, namespace: Namespace, mode: str, data: Any) -> Iterator[ProtocolEvent]:
        if mode == "messages":
            yield from self._message(namespace, *data)
        elif mode == "tools" and data["event"] not in TOOL_EVENTS:
            yield _event(mode, namespace, _remote_tool_event(data))
        elif mode != "values":
            yield _event(mode, namespace, data)
        elif not (isinstance(data, dict) and INTERRUPT in data):
            yield from self.take_endings()
            yield _event(mode, namespace, data)

    def of_change(self, change: SubgraphChange) -> ProtocolEvent:
        data: Json = {"event": change.event, "graph_name": change.graph_name}
        if change.event == "started" and change.tool_call_id:
            data["cause"] = {"type": "toolCall", "tool_call_id": change.tool_call_id}
        if change.event == "failed":
            data["error"] = described(change.error)
        return _event("lifecycle", change.namespace, data)

    def end_message(self, message_id: str, draft: Draft, is_stored: bool) -> None:
        """Finish or withdraw a message that broke off. `take_endings` gives the events."""
        if draft.blocks and not draft.blocks.finished:
            ending = draft.blocks.finish() if is_stored else draft.blocks.withdraw()
            self._endings += [_message_event(message_id, draft, data) for data in ending]
            draft.blocks = None

    def take_endings(self) -> list[ProtocolEvent]:
        endings, self._endings = self._endings, []
        return endings

    def _message(self, namespace: Namespace, message: BaseMessage, metadata: Json) -> Iterator[ProtocolEvent]:
        message_id = message.id or ""
        draft = self._drafts.of(message_id, namespace, metadata)
        if isinstance(message, RemoveMessage):
            self.end_message(message_id, draft, is_stored=False)
            yield from self.take_endings()
        # What a node writes without a model arrives with the next `values`.
        elif isinstance(message, AIMessageChunk) or (
            isinstance(message, AIMessage) and "ls_model_type" in metadata
        ):
            draft.blocks = draft.blocks or MessageEvents()
            for data in () if draft.blocks.finished else draft.blocks.add(message):
                yield _message_event(message_id, draft, data)

    def log(self, event: ProtocolEvent) -> None:
        # LangGraph sends a step's values and then its checkpoint. Clients pair them in the other order.
        method, params = event["method"], event["params"]
        if not (
            method == "checkpoints"
            and self._values
            and self._values["params"]["namespace"] == params["namespace"]
        ):
            self.flush()
        if method == "values":
            self._values = event
        else:
            self._log(event)
            self.flush()

    def flush(self) -> None:
        values, self._values = self._values, None
        if values is not None:
            self._log(values)

    def _log(self, event: ProtocolEvent) -> None:
        method, params = event["method"], event["params"]
        data, envelope = params["data"], Envelope(method, params["namespace"], params["timestamp"])
        if method == "messages":
            self._add(envelope._replace(node=data[1].get("langgraph_node")).name(), data[0])
        elif method == "values":
            self._add_packed(envelope.name(), data)
        elif method == "checkpoints":
            self._add(envelope.name(), _checkpoint(data))
        elif method == "tasks":
            self._log_task(envelope, data)
        elif method == "updates":
            self._log_update(envelope, data)
        elif method == "lifecycle" and data["event"] == "interrupted":
            self._hold(envelope.name(), data)
        elif method.startswith("custom"):
            channel, data = _custom(method, data)
            self._add(envelope._replace(channel=channel).name(), data)
        else:
            self._add(envelope.name(), data)

    def _log_task(self, envelope: Envelope, task: Json) -> None:
        # A task's input repeats the state, and its metadata the config.
        shown = {name: value for name, value in task.items() if name not in ("input", "metadata", "result")}
        if task.get("interrupts"):
            self._hold(envelope.name(), {**shown, "result": task["result"]})
        elif "result" in task:
            within = wire.as_plain(shown), "result"
            self._add_packed(envelope._replace(within=within).name(), task["result"])
        else:
            self._add(envelope.name(), shown)

    def _log_update(self, envelope: Envelope, update: Json) -> None:
        if INTERRUPT in update:
            self._hold(envelope.name(), update)
            return
        # A subgraph's update is its whole transcript, so these are packed too.
        for node, written in update.items():
            if node != "__metadata__":
                self._add_packed(envelope._replace(node=node, within=({}, node)).name(), written)


def _event(method: str, namespace: Namespace, data: Any) -> ProtocolEvent:
    timestamp = int(time.time() * 1000)
    return {
        "type": "event",
        "method": method,
        "params": {"namespace": list(namespace), "timestamp": timestamp, "data": data},
    }


def _message_event(message_id: str, draft: Draft, data: Json) -> ProtocolEvent:
    # Replies may interleave. The Python client tells them apart by `id`, the JS one by `run_id`.
    data = {**data, "id": message_id, "run_id": message_id}
    if data["event"] == "message-start":
        data["metadata"] = {"langgraph_node": draft.metadata.get("langgraph_node")}
    return _event("messages", draft.namespace, (data, {**draft.metadata, "run_id": message_id}))


def _remote_tool_event(data: Json) -> Json:
    """A RemoteGraph that is a node passes on the shape of the `tools` mode."""
    for event, (name, old, new) in TOOL_EVENTS.items():
        if name == data["event"]:
            call = {"tool_call_id": data.get("toolCallId"), "tool_name": data.get("name")}
            return {"event": event, **call, old: data.get(new)}
    return data


def _checkpoint(data: Json) -> Json:
    shown = {"id": data["config"]["configurable"]["checkpoint_id"]}
    if data["parent_config"]:
        shown["parent_id"] = data["parent_config"]["configurable"]["checkpoint_id"]
    return shown | {name: data["metadata"].get(name) for name in ("step", "source")}


def _custom(method: str, data: Any) -> tuple[str, Any]:
    if name := method.partition(":")[2]:
        return method, {"name": name, "payload": data}
    if not isinstance(data, dict):
        return method, {"payload": data}
    is_named = isinstance(data.get("name"), str) and "payload" in data
    return f"custom:{data['name']}" if is_named else method, data
