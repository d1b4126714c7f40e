"""The last things that were said on a thread before it asked for a decision."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from langchain_core.messages import convert_to_messages
from typing_extensions import TypedDict

from threadkeep import wire
from threadkeep.approvals.records import Approval
from threadkeep.auth.caller import Caller
from threadkeep.errors import RequestError
from threadkeep.service.state import StateService
from threadkeep.service.threads import ThreadService

_MOST = 3
_LONGEST = 400
# Reading a message takes the loop's time, and a requester can send thousands with none from a user.
_LOOK_BACK = 200


class Utterance(TypedDict):
    role: Literal["user", "assistant"]
    text: str
    """Its start, if it is long."""


@dataclass(frozen=True)
class LeadUps:
    threads: ThreadService
    state: StateService

    async def of(self, caller: Caller, approval: Approval) -> list[Utterance] | None:
        """For a pending approval. None unless the caller may read its thread."""
        try:
            if approval.live:  # The thread's record is only brought up to date when the run ends.
                values = (await self.state.read(caller, approval.thread_id, {})).values
            else:
                values = await self.threads.values_of(await self.threads.get(caller, approval.thread_id))
        except RequestError:
            return None
        messages = values.get("messages") if isinstance(values, dict) else None
        if isinstance(messages, orjson.Fragment):
            messages = wire.as_plain(messages)
        return _last_said(messages) if isinstance(messages, list) else []


def _last_said(messages: list[Any]) -> list[Utterance]:
    """The user's last words are among them, even if the agent has said much since."""
    said: list[Utterance] = []
    for one in filter(None, map(_utterance, reversed(messages[-_LOOK_BACK:]))):
        if len(said) < _MOST - 1 or "user" in {one["role"], *(later["role"] for later in said)}:
            said.append(one)
        if len(said) == _MOST:
            break
    return said[::-1]


def _utterance(stored: Any) -> Utterance | None:
    # A graph may keep anything under `messages`.
    with suppress(ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
        [message] = convert_to_messages([wire.as_plain(stored)])
        if message.type in ("human", "ai") and (text := message.text.strip()):
            clipped = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
            return Utterance(role="user" if message.type == "human" else "assistant", text=clipped)
    return None
