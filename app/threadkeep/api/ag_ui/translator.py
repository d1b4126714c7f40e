"""Turns the events of a run's log into AG-UI's. Whatever it opens, it closes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from ag_ui import core

from threadkeep.api.ag_ui import message_forms
from threadkeep.api.plain_text import text_of
from threadkeep.wire import Json

Events = Iterator[core.BaseEvent]

_UNSET = object()


@dataclass
class _OpenReply:
    is_reasoning: bool = False
    has_text: bool = False
    calls: dict[Any, str] = field(default_factory=dict)
    """Their ids, by the index that their later pieces carry."""


class Translator:
    def __init__(self, had: Iterable[core.Message]) -> None:
        """`had`: the client's messages. It would add to them whatever it is told of them again."""
        self.has_replied = False
        self._told: dict[str, None] = {}
        """The ids of the messages that the client has or had, in its order."""
        self._told_calls: set[str] = set()
        self._started_calls: set[str] = set()
        self._open: dict[str, _OpenReply] = {}
        self._steps = Counter[str]()
        self._state: Any = _UNSET
        self._transcript: list[Json] | None = None
        self._know(had)

    def wants(self, name: str) -> bool:
        return name in ("metadata", "values", "tasks") or name.partition("|")[0] in ("messages", "custom")

    def translate(self, name: str, data: Any) -> Events:
        match name.partition("|")[0]:
            case "metadata":  # A new attempt, after a crash.
                yield from self.close_all()
            case "values":
                yield from self._values(data)
            case "tasks":
                yield from self._step(data)
            case "messages":
                yield from self._streamed(data[0])
            case "custom":
                kind = data.get("type") if isinstance(data, dict) else None
                yield core.CustomEvent(name=kind if isinstance(kind, str) else "custom", value=data)

    def close_all(self) -> Events:
        for message_id in list(self._open):
            yield from self._close(message_id)
        yield from (core.StepFinishedEvent(step_name=name) for name in +self._steps)
        self._steps.clear()

    def snapshots(self, values: Any, unsent: Iterable[core.Message] = ()) -> Events:
        """A client drops the messages that a snapshot lacks, so those still to be sent are added."""
        yield from self._state_if_changed(values)
        if (transcript := message_forms.transcript_in(values)) is not None:
            yield from self._replace_with([*message_forms.to_ag_ui(transcript), *unsent])

    def announce(self, transcript: list[Json], call_ids: Iterable[str]) -> Events:
        """Clients run only the calls that this stream has started. Opening one again adds nothing to it."""
        missing = set(call_ids) - self._started_calls
        for message in transcript if missing else ():
            for call in message_forms.calls_of(message):
                if call.id in missing:
                    yield self._start_call(call.id, call.function.name, message["id"])
                    yield core.ToolCallEndEvent(tool_call_id=call.id)

    def whole(self, message: Json) -> Events:
        """What hasn't been told of a finished message."""
        message_id = message["id"]
        yield from self._close(message_id)
        is_new = message_id not in self._told
        if message["type"] == "tool" and is_new and not message_forms.waits_for_the_client(message):
            self._told[message_id] = None
            yield core.ToolCallResultEvent(
                message_id=message_id,
                tool_call_id=str(message.get("tool_call_id")),
                content=message_forms.content_of(message),
                role="tool",
            )
        elif message["type"] == "ai":
            if is_new:
                yield from self._piece({**message, "tool_call_chunks": []})
                yield from self._close(message_id)
            for call in message_forms.calls_of(message):
                if call.id not in self._told_calls:
                    yield self._start_call(call.id, call.function.name, message_id)
                    yield core.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments)
                    yield core.ToolCallEndEvent(tool_call_id=call.id)

    def _replace_with(self, messages: list[core.Message]) -> Events:
        """A client keeps its own order, and appends what it lacks. So it must drop what is early."""
        ids = [message.id for message in messages if message.role not in ("reasoning", "tool")]
        wanted = set(ids)
        held = [message_id for message_id in self._told if message_id in wanted]
        if misplaced := next((ours for ours, theirs in zip(ids, held, strict=False) if ours != theirs), None):
            yield core.MessagesSnapshotEvent(
                messages=list(takewhile(lambda one: one.id != misplaced, messages))
            )
        self._know(messages)
        yield core.MessagesSnapshotEvent(messages=messages)

    def _know(self, messages: Iterable[core.Message]) -> None:
        for message in messages:
            self._told.pop(message.id, None)
            self._told[message.id] = None
            if isinstance(message, core.AssistantMessage):
                self._told_calls.update(call.id for call in message.tool_calls or ())

    def _values(self, values: Any) -> Events:
        for message_id in list(self._open):
            yield from self._close(message_id)
        transcript = message_forms.transcript_in(values)
        if self._transcript is None and transcript:
            # The first is what the run started from. A client that lacks part of it must get that first.
            shown = list(message_forms.to_ag_ui(transcript))
            if any(message.id not in self._told for message in shown if message.role != "tool"):
                yield from self._replace_with(shown)
            self._know(shown)
        else:
            earlier = {message["id"] for message in self._transcript or ()}
            for message in transcript or ():
                if message["id"] not in earlier:
                    yield from self.whole(message)
        self._transcript = transcript or []
        yield from self._state_if_changed(values)

    def _state_if_changed(self, values: Any) -> Events:
        if (state := message_forms.state_in(values)) != self._state:
            self._state = state
            yield core.StateSnapshotEvent(snapshot=state)

    def _step(self, task: Json) -> Events:
        """Tasks of one node that run side by side are one step, as a step is known only by its name."""
        name, was = task["name"], self._steps[task["name"]]
        self._steps[name] = max(was + (1 if "input" in task else -1), 0)
        if self._steps[name] and not was:
            yield core.StepStartedEvent(step_name=name)
        elif was and not self._steps[name]:
            yield core.StepFinishedEvent(step_name=name)

    def _streamed(self, given: Json) -> Events:
        if given["type"] == "remove":
            yield from self._retract(given["id"])
        elif given.get("id") and (message := message_forms.normal(given, "")):
            if given["type"] != "AIMessageChunk":
                yield from self.whole(message)
            elif message["id"] in self._open or message["id"] not in self._told:
                yield from self._piece(message)
                if given.get("chunk_position") == "last":
                    yield from self._close(message["id"])

    def _retract(self, message_id: str) -> Events:
        """Only a snapshot can take a message back. It would take others that are under way with it."""
        yield from self._close(message_id)
        if message_id in self._told and self._transcript and not self._open:
            yield core.MessagesSnapshotEvent(messages=list(message_forms.to_ag_ui(self._transcript)))

    def _piece(self, chunk: Json) -> Events:
        message_id = chunk["id"]
        reply = self._open.setdefault(message_id, _OpenReply())
        self._told[message_id] = None
        if reasoning := message_forms.reasoning_of(chunk):
            span_id = message_forms.reasoning_id(message_id)
            if not reply.is_reasoning:
                reply.is_reasoning = True
                yield core.ReasoningStartEvent(message_id=span_id)
                yield core.ReasoningMessageStartEvent(message_id=span_id, role="reasoning")
            yield core.ReasoningMessageContentEvent(message_id=span_id, delta=reasoning)
        text, calls = text_of(chunk), chunk.get("tool_call_chunks") or ()
        if text or calls:
            yield from _end_reasoning(message_id, reply)
        if text:
            if not reply.has_text:
                reply.has_text = self.has_replied = True
                yield core.TextMessageStartEvent(message_id=message_id, role="assistant")
            yield core.TextMessageContentEvent(message_id=message_id, delta=text)
        for call in calls:
            # One that lacks an id or repeats an old one is told when it is stored, under the id it gets then.
            key = call["id"] if call.get("index") is None else call["index"]
            if key not in reply.calls and call["id"] and call["name"] and call["id"] not in self._told_calls:
                reply.calls[key] = call["id"]
                yield self._start_call(call["id"], call["name"], message_id)
            if key in reply.calls and call["args"]:
                yield core.ToolCallArgsEvent(tool_call_id=reply.calls[key], delta=call["args"])

    def _start_call(self, call_id: str, name: str, message_id: str) -> core.BaseEvent:
        self._told_calls.add(call_id)
        self._started_calls.add(call_id)
        return core.ToolCallStartEvent(
            tool_call_id=call_id, tool_call_name=name, parent_message_id=message_id
        )

    def _close(self, message_id: str) -> Events:
        if reply := self._open.pop(message_id, None):
            yield from _end_reasoning(message_id, reply)
            if reply.has_text:
                yield core.TextMessageEndEvent(message_id=message_id)
            yield from (core.ToolCallEndEvent(tool_call_id=call_id) for call_id in reply.calls.values())


def _end_reasoning(message_id: str, reply: _OpenReply) -> Events:
    if reply.is_reasoning:
        reply.is_reasoning = False
        yield core.ReasoningMessageEndEvent(message_id=message_forms.reasoning_id(message_id))
        yield core.ReasoningEndEvent(message_id=message_forms.reasoning_id(message_id))
