"""Finds what is new in the transcript and the state that a client sends whole with every request."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ag_ui import core

from threadkeep.api.ag_ui import message_forms
from threadkeep.api.ag_ui.run_input import AgUiInput
from threadkeep.approvals.dialects import in_javascript
from threadkeep.wire import Json


@dataclass(frozen=True)
class News:
    messages: list[Json]
    """In LangChain's form."""
    as_sent: list[core.Message]
    state: Json
    """The keys that the client has changed."""

    @property
    def has_results(self) -> bool:
        return any(message.role == "tool" for message in self.as_sent)


def news_in(body: AgUiInput, values: Any, taken: Collection[str] = ()) -> News:
    """`values` is the thread's state. `taken` are the ids of messages that other runs have been given."""
    stored = message_forms.transcript_in(values) or []
    known = {message["id"] for message in stored} | set(taken)
    waiting = message_forms.open_calls(stored)
    # A thread's first request may bring the history of a conversation that began elsewhere.
    start = _after_the_past(body.messages, known) if known or values else 0
    results: list[tuple[Json, core.Message]] = []
    others: dict[str, tuple[Json, core.Message]] = {}
    for place, message in enumerate(body.messages):
        if isinstance(message, core.ToolMessage):
            # Any other result would be a made-up one, of a call that the server runs.
            if (placeholder := waiting.pop(message.tool_call_id, None)) and placeholder["id"] not in taken:
                results.append((message_forms.result_in_place_of(placeholder, message), message))
        elif isinstance(message, core.ActivityMessage | core.ReasoningMessage):
            continue
        elif place >= start and message.id not in known and (message.content or message.role == "user"):
            others.setdefault(message.id, (message_forms.from_ag_ui(message), message))
    new = [*results, *others.values()]
    is_behind = bool(taken) or _has_missed_a_reply(body.messages, stored)
    state = {} if is_behind else _changed(body.state, values)
    return News([ours for ours, _ in new], [theirs for _, theirs in new], state)


def _after_the_past(messages: list[core.Message], known: set[str]) -> int:
    """Where new messages can begin. The graph may have dropped old ones, which the client still has."""
    first_known = next((place for place, one in enumerate(messages) if one.id in known), -1)
    dropped_replies = (
        place for place, one in enumerate(messages) if one.role == "assistant" and one.id not in known
    )
    return max([first_known, *dropped_replies]) + 1


def _has_missed_a_reply(messages: list[core.Message], stored: list[Json]) -> bool:
    """Then its state is an old one too, as when an approver has answered somewhere else."""
    sent = {message.id for message in messages}
    replies = [message["id"] for message in stored if message["type"] == "ai"]
    return any(reply in sent for reply in replies) and replies[-1] not in sent


def _changed(state: Any, values: Any) -> Json:
    stored = values if isinstance(values, dict) else {}
    given = message_forms.state_in(state) if isinstance(state, dict) else {}
    return {
        key: value
        for key, value in given.items()
        if key not in stored or (stored[key] != value and in_javascript(stored[key]) != in_javascript(value))
    }
