"""Turns what a graph streams into the events that clients expect."""

from contextlib import aclosing
from functools import partial
from typing import Any

import orjson
from langchain_core.messages import (
    AIMessageChunk,
    BaseMessage,
    RemoveMessage,
    message_chunk_to_message,
    messages_from_dict,
)
from langchain_core.runnables import RunnableConfig
from langgraph.types import StreamMode

from threadkeep import wire
from threadkeep.checkpoints.messages import MessageTable
from threadkeep.checkpoints.packing import Packed, unpack, with_interrupts
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.db.rows import Sink
from threadkeep.events.log import Event
from threadkeep.events.writer import EventWriter
from threadkeep.runs.records import Run
from threadkeep.secrets import without_secrets
from threadkeep.upstream.pregel import Graph

INTERRUPT = "__interrupt__"
_GRAPH_MODES: tuple[StreamMode, ...] = ("custom", "tasks", "checkpoints", "debug", "tools")
# LangGraph's tool events, as clients of the `tools` mode know them: the name, and a field's old and new key.
TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}


class _Draft:
    """A message that is being streamed."""

    def __init__(self, suffix: str, metadata: dict[str, Any]) -> None:
        self.suffix = suffix
        self.metadata = metadata
        self.chunks: list[AIMessageChunk] = []
        self.whole = False


class Streamer:
    """Events that show an interrupt are held back until the run's outcome is stored with them."""

    def __init__(self, run: Run, events: EventWriter, saver: RunSaver, sink: Sink) -> None:
        self._run = run
        self._events = events
        self._saver = saver
        self._sink = sink
        self._wanted = frozenset(run.kwargs.get("stream_mode") or ["values"])
        self._held: list[tuple[str, bytes]] = []
        self._drafts: dict[str | None, _Draft] = {}
        self._recalled: dict[str, tuple[str, dict[str, Any]]] = {}
        self._tool_names: dict[str, str] = {}
        self._has_sent_text = False
        self.values: Any = None
        self.paused = False

    @property
    def graph_modes(self) -> list[StreamMode]:
        """We always need `values` for the result, and `updates` to notice a breakpoint."""
        modes: list[StreamMode] = [
            "values",
            "updates",
            *(mode for mode in _GRAPH_MODES if mode in self._wanted),
        ]
        return [*modes, "messages"] if self._wanted & {"messages", "messages-tuple"} else modes

    async def follow(self, graph: Graph, given: Any, config: RunnableConfig, **options: Any) -> None:
        """Run the graph, and log what it streams."""
        subgraphs = bool(self._run.kwargs.get("stream_subgraphs"))
        stream: Any = graph.astream(
            given, config, stream_mode=self.graph_modes, subgraphs=subgraphs, **options
        )
        async with aclosing(stream):
            async for part in stream:
                self.add(*part) if subgraphs else self.add((), *part)
                if self._events.full:
                    await self._sink.commit()

    def add(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        suffix = "".join([f"|{part}" for part in namespace])
        if mode == "messages":
            self._add_message(suffix, *data)
        elif mode == "values":
            self._add_values(suffix, data)
        else:
            shows_interrupt = _shows_interrupt(mode, data)
            self.paused |= shows_interrupt and mode == "updates" and not namespace
            if mode not in self._wanted:
                return
            encoded = wire.dumps(self._tool_event(data) if mode == "tools" else _without_secrets(mode, data))
            if shows_interrupt:
                self._held.append((mode + suffix, encoded))
            else:
                self._events.add(mode + suffix, encoded)

    def _tool_event(self, data: dict[str, Any]) -> dict[str, Any]:
        if data["event"] not in TOOL_EVENTS:
            return data  # From a RemoteGraph, whose server has renamed it.
        event, old, new = TOOL_EVENTS[data["event"]]
        call_id = data["tool_call_id"]
        if "tool_name" in data:
            self._tool_names[call_id] = data["tool_name"]
        return {
            "event": event,
            "toolCallId": call_id,
            "name": self._tool_names.get(call_id),
            new: data.get(old),
        }

    def _add_values(self, suffix: str, values: Any) -> None:
        if isinstance(values, dict) and INTERRUPT in values:
            if suffix and "values" in self._wanted:
                self._held.append((f"values{suffix}", wire.dumps(values)))
            return
        if not suffix:
            self.values = values
            self._retract_drafts()
        if "values" in self._wanted:
            self._events.add(f"values{suffix}", *self._encode(self._saver.pack(self._run.thread_id, values)))

    def _encode(self, packed: Packed) -> tuple[bytes, Any]:
        if not packed["spans"]:
            return wire.dumps(packed["rest"]), None
        data = wire.dumps(packed)
        return data, partial(_unpacked, data, self._saver.messages(self._run.thread_id))

    def _add_message(self, suffix: str, message: BaseMessage, metadata: dict[str, Any]) -> None:
        try:
            draft = self._drafts.get(message.id)
        except AttributeError:
            message = as_message(message)
            draft = self._drafts.get(message.id)
        is_new = draft is None
        if draft is None:
            draft = self._drafts[message.id] = _Draft(suffix, without_secrets(metadata))
        if isinstance(message, AIMessageChunk):
            draft.chunks.append(message)
            draft.whole |= message.chunk_position == "last"
        else:
            draft.whole = True
            if isinstance(message, RemoveMessage):
                draft.chunks.clear()
        if "messages-tuple" in self._wanted:
            self._events.add(f"messages{suffix}", wire.dumps([message, draft.metadata]))
        if "messages" in self._wanted:
            if is_new:
                self._events.add("messages/metadata", wire.dumps({message.id: {"metadata": draft.metadata}}))
            if isinstance(message, AIMessageChunk):
                draft.chunks = [draft.chunks[0] + draft.chunks[1:]]
                so_far = message_chunk_to_message(draft.chunks[0])
                self._events.add("messages/partial", wire.dumps([so_far]))
            else:
                self._events.add("messages/complete", wire.dumps([message]))
        if not self._has_sent_text and message.content:
            self._has_sent_text = True
            self._sink.commit_soon(urgent=True)

    def recall(self, event: Event) -> None:
        """Hear of an event that an earlier attempt logged."""
        if event.name.partition("|")[0] == "messages":
            message, metadata = orjson.loads(event.data)
            self._recalled[message["id"]] = event.name, metadata

    def retract_recalled(self, values: Any) -> None:
        """Take back the messages that earlier attempts streamed and didn't get to store."""
        recalled, self._recalled = self._recalled, {}
        for message_id in recalled.keys() - stored_ids(values):
            self._retract(recalled[message_id][0], message_id, recalled[message_id][1])

    def cut_short(self, values: Any) -> None:
        self.values = values
        self._retract_drafts()

    def _retract_drafts(self) -> None:
        """At a step's end, take back what a failed try left half-streamed."""
        drafts, self._drafts = self._drafts, {}
        if unfinished := {key: draft for key, draft in drafts.items() if key and not draft.whole}:
            kept = stored_ids(self.values)
            for message_id, draft in unfinished.items():
                if message_id not in kept:
                    self._retract(f"messages{draft.suffix}", message_id, draft.metadata)

    def _retract(self, name: str, message_id: str, metadata: dict[str, Any]) -> None:
        if "messages-tuple" in self._wanted:
            self._events.add(name, wire.dumps([RemoveMessage(message_id), metadata]))

    def unfinished_text(self, node: str) -> tuple[str | None, str] | None:
        """The id and text of the message that a node of the root graph was streaming last."""
        for message_id, draft in reversed(self._drafts.items()):
            if not draft.suffix and draft.metadata.get("langgraph_node") == node and draft.chunks:
                text = "".join(chunk.text for chunk in draft.chunks)
                return (message_id, text) if text else None
        return None

    def closing_events(self, state: Packed, interrupts: list[dict[str, Any]]) -> list[Event]:
        events = [self._events.number(name, data) for name, data in self._held]
        if interrupts and "values" in self._wanted:
            events.append(self._events.number("values", *self._encode(with_interrupts(state, interrupts))))
        return events


def as_message(given: Any) -> BaseMessage:
    """A RemoteGraph that is a node passes on its server's JSON."""
    return (
        messages_from_dict([{"type": given["type"], "data": given}])[0] if isinstance(given, dict) else given
    )


def stored_ids(values: Any) -> set[str | None]:
    lists = values.values() if isinstance(values, dict) else [values]
    return {
        item.id
        for items in lists
        if isinstance(items, list)
        for item in items
        if isinstance(item, BaseMessage)
    }


def _unpacked(data: bytes, table: MessageTable) -> bytes:
    return wire.dumps(unpack(orjson.loads(data), table.as_json))


def _shows_interrupt(mode: str, data: Any) -> bool:
    if mode == "updates":
        return isinstance(data, dict) and INTERRUPT in data
    task = data["payload"] if mode == "debug" else data if mode == "tasks" else {}
    return bool(task.get("interrupts"))


def _without_secrets(mode: str, data: Any) -> Any:
    """The events of tasks and checkpoints repeat the run's config, with any key that the caller put there."""
    if mode == "debug" and data["type"] != "checkpoint":
        return {**data, "payload": _without_secrets("tasks", data["payload"])}
    if mode == "debug":
        tasks = [
            {**task, "checkpoint": wire.checkpoint_of(task["state"]), "state": None}
            if task["state"]
            else task
            for task in data["payload"]["tasks"]
        ]
        return {**data, "payload": {**_without_secrets("checkpoints", data["payload"]), "tasks": tasks}}
    if mode not in ("tasks", "checkpoints") or not data.get("metadata"):
        return data
    cleaned = {**data, "metadata": without_secrets(data["metadata"])}
    if mode == "tasks":
        return cleaned
    for key, name in (("config", "checkpoint"), ("parent_config", "parent_checkpoint")):
        config = data.get(key)
        cleaned[key] = config and {"configurable": without_secrets(config["configurable"])}
        cleaned[name] = wire.checkpoint_of(config)
    return cleaned
