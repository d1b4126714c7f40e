"""Runs a graph, and logs what it streams as the events of the run's stream modes."""

from collections.abc import Callable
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
from threadkeep.db import codec
from threadkeep.events.log import Event
from threadkeep.events.writer import EventWriter
from threadkeep.runs.records import Run
from threadkeep.secrets import scrubbed, without_secrets
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json
from threadkeep.worker.drafts import Draft, Drafts, Namespace

INTERRUPT = "__interrupt__"
_GRAPH_MODES: tuple[StreamMode, ...] = ("custom", "tasks", "checkpoints", "debug", "tools")
_REPEAT_THE_STATE = frozenset({"updates", "tasks", "checkpoints", "debug"})
_LARGE_EVENT = 8192
# LangGraph's tool events, as clients of the `tools` mode know them: the name, and a field's old and new key.
TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}


class Streamer:
    """Events that show an interrupt are held back until the run's outcome is stored with them."""

    def __init__(self, run: Run, events: EventWriter, saver: RunSaver) -> None:
        self._run = run
        self._events = events
        self._saver = saver
        self._sink = saver.sink
        self._wanted = frozenset(run.spec.stream_mode or ["values"])
        self._held: list[tuple[str, bytes]] = []
        self.drafts = Drafts()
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
        subgraphs = bool(self._run.spec.stream_subgraphs)
        stream: Any = graph.astream(
            given, config, stream_mode=self.graph_modes, subgraphs=subgraphs, **options
        )
        async with aclosing(stream):
            async for part in stream:
                self.add(part[0] if subgraphs else (), part[-2], shown_part(*part[-2:]))
                if self._events.full:
                    await self._sink.commit()

    def add(self, namespace: Namespace, mode: str, data: Any) -> None:
        suffix = _suffix(namespace)
        if mode == "messages":
            self._add_message(namespace, *data)
        elif mode == "values":
            self._add_values(suffix, data)
        else:
            shows_interrupt = _shows_interrupt(mode, data)
            self.paused |= shows_interrupt and mode == "updates" and not namespace
            if mode not in self._wanted:
                return
            encoded = wire.dumps(self._tool_event(data) if mode == "tools" else data)
            if shows_interrupt:
                self._held.append((mode + suffix, encoded))
            elif mode in _REPEAT_THE_STATE:
                self._add_in_parts(mode + suffix, encoded)
            else:
                self._events.add(mode + suffix, encoded)

    def _tool_event(self, data: Json) -> Json:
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
            self.settle_drafts(values)
        if "values" in self._wanted:
            self._add_packed(f"values{suffix}", values)

    def _add_packed(self, name: str, value: Any) -> None:
        self._events.add(name, *self._encode(*self._saver.pack_for_event(self._run.thread_id, value)))

    def _add_in_parts(self, name: str, text: bytes) -> None:
        """For JSON that mostly repeats what the checkpoints hold."""
        if len(text) >= _LARGE_EVENT and (data := codec.json_as_msgpack(text)):
            part_id = self._saver.store_parts(self._run.thread_id, data)
            self._events.add(
                name, *self._encode({"rest": None, "spans": {}, "parts": {"": part_id}}, {"": text})
            )
        else:
            self._events.add(name, text)

    def _encode(
        self, packed: Packed, large: dict[str, bytes]
    ) -> tuple[bytes, Callable[[], bytes] | None, int]:
        if not packed["spans"] and not large:
            return wire.dumps(packed["rest"]), None, 0
        data, table = wire.dumps(packed), self._saver.messages(self._run.thread_id)
        return data, partial(_unpacked, data, table, large), sum(map(len, large.values()))

    def _add_message(self, namespace: Namespace, message: BaseMessage, metadata: Json) -> None:
        is_new = (message.id or "") not in self.drafts
        draft = self.drafts.of(message.id or "", namespace, metadata)
        is_in_between = False
        if isinstance(message, AIMessageChunk):
            is_in_between = not is_new and message.chunk_position != "last"
            draft.is_open = (draft.is_open or is_new) and message.chunk_position != "last"
            draft.chunks.append(message)
        else:
            draft.is_open = False
            if isinstance(message, RemoveMessage):
                draft.chunks.clear()
        if "messages-tuple" in self._wanted:
            # Some clients keep a message's first metadata, and some its last.
            shown = draft.token_metadata.brief if is_in_between else draft.token_metadata.whole
            self._events.add(f"messages{_suffix(namespace)}", wire.dumps([message, shown]))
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

    def settle_drafts(self, values: Any) -> None:
        """End the messages that a failed try left half-streamed, by whether this state has them."""
        for message_id, draft, is_stored in self.drafts.end_step(values):
            self._end_draft(message_id, draft, is_stored)

    def settle_drafts_now(self, values: Any) -> None:
        """For outside the graph's stream, where no `values` event follows to carry the endings along."""
        self.settle_drafts(values)

    def _end_draft(self, message_id: str, draft: Draft, is_stored: bool) -> None:
        if message_id and draft.is_open and not is_stored and "messages-tuple" in self._wanted:
            self._events.add(
                f"messages{_suffix(draft.namespace)}", wire.dumps([RemoveMessage(message_id), draft.metadata])
            )

    def closing_events(self, state: Packed, interrupts: list[Json]) -> list[Event]:
        events = [self._events.number(name, data) for name, data in self._held]
        if interrupts and "values" in self._wanted:
            paused = with_interrupts(state, interrupts)
            events.append(
                self._events.number("values", wire.dumps(paused), packed=True)
                if "parts" in paused
                else self._events.number("values", *self._encode(paused, {}))
            )
        return events


def _suffix(namespace: Namespace) -> str:
    return "|" + "|".join(namespace) if namespace else ""


def _unpacked(data: bytes, table: MessageTable, large: dict[str, bytes]) -> bytes:
    fragments = {key: orjson.Fragment(text) for key, text in large.items()}
    return wire.dumps(unpack(orjson.loads(data), table.as_json, fragments))


def _shows_interrupt(mode: str, data: Any) -> bool:
    if mode == "updates":
        return isinstance(data, dict) and INTERRUPT in data
    task = data["payload"] if mode == "debug" else data if mode == "tasks" else {}
    return bool(task.get("interrupts"))


def shown_part(mode: str, data: Any) -> Any:
    """A part of the graph's stream as clients may see it.

    Those of tasks and checkpoints repeat the run's config, with any key that the caller put there.
    """
    if mode == "messages":
        # A RemoteGraph that is a node passes on its server's JSON.
        given = data[0]
        return (
            (messages_from_dict([{"type": given["type"], "data": given}])[0], data[1])
            if isinstance(given, dict)
            else data
        )
    if mode == "tools":
        return data | {
            key: scrubbed(data[key]) for key in ("message", "error") if isinstance(data.get(key), str)
        }
    if mode == "debug" and data["type"] != "checkpoint":
        return {**data, "payload": shown_part("tasks", data["payload"])}
    if mode == "debug":
        tasks = [
            {**task, "checkpoint": wire.checkpoint_of(task["state"]), "state": None}
            if task["state"]
            else task
            for task in data["payload"]["tasks"]
        ]
        return {**data, "payload": {**shown_part("checkpoints", data["payload"]), "tasks": tasks}}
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
