"""Choosing what the model sees, so that a request fits.

A request extends the one before for as long as that fits. Then it begins anew, without the earlier notes,
and room is made in this order: the dynamic prompt shrinks to a fifth of the room; older exchanges move
into the summary; the dynamic prompt goes; the longest of the remaining messages are cut.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
from pydantic import BaseModel, Field, ValidationError

from threadkeep.agent import additions, summary, tokens
from threadkeep.agent.additions import Addition, Earlier, Opening
from threadkeep.agent.omissions import Omissions
from threadkeep.agent.pairing import Exchange, alternating

SUMMARY_HEADING = "[Summary of earlier messages, which are no longer shown]\n"

# For the system message's frame and for the messages that `alternating` adds at either end.
_RESERVE = 60
# For the message that it adds between a tool's result and the user.
_BRIDGE = 25


class Memory(BaseModel, frozen=True):
    """What a thread keeps, in private state, about its own trimming."""

    summary: str = ""
    through: str | None = None
    """The id of the first message of the last exchange that the summary covers."""
    limits: dict[str, int] = {}
    """Request sizes learned from overflow errors."""
    omissions: dict[str, Omissions] = Field({}, exclude_if=lambda known: not known)
    """What each model has refused."""

    @classmethod
    def read(cls, stored: object) -> "Memory":
        try:
            return cls.model_validate(stored or {})
        except ValidationError:
            return cls()


@dataclass(frozen=True)
class Prompt:
    fixed: SystemMessage | None
    dynamic: str | None
    """None if it couldn't be fetched."""
    notes: Sequence[str]
    """For the model to read now."""
    tool_tokens: int
    outages: Sequence[str] = ()
    earlier: Earlier | None = None


@dataclass(frozen=True)
class View:
    system: SystemMessage | None
    messages: list[AnyMessage]
    size: int
    memory: Memory
    pinned: list[str | None]
    """Ids of the messages that were sent though the summary has passed them."""
    recent_from: str | None
    cut_to: int | None
    added: Addition
    earlier_notes: Mapping[str | None, str]


class NoRoom(Exception):
    def __init__(self, needed: int) -> None:
        self.needed = needed


async def fit(
    history: list[Exchange], prompt: Prompt, memory: Memory, limit: int, ask: summary.Summarizer
) -> View:
    """Raises NoRoom if what must be sent exceeds `limit` however it is cut."""
    users = [index for index, exchange in enumerate(history) if isinstance(exchange.head, HumanMessage)]
    pinned = {*users[:1], *users[-1:]}
    pinned.update(i for i in range(users[0] if users else 0) if isinstance(history[i].head, SystemMessage))
    start = next((i + 1 for i, e in enumerate(history) if memory.through and e.head.id == memory.through), 0)
    if not start:
        # The messages that it summarized have been edited away.
        memory = memory.model_copy(update={"summary": "", "through": None})

    room = limit - prompt.tool_tokens - tokens.of_text(prompt.fixed.text if prompt.fixed else "") - _RESERVE
    size = _size(_kept(history, pinned, start)) + _summary_size(memory.summary)
    headroom = 0
    if (earlier := prompt.earlier) and not earlier.is_first:
        added = earlier.extended(prompt.dynamic, prompt.outages, prompt.notes)
        ours = additions.size_of(*earlier.opening.parts, *earlier.notes.values(), added.note)
        if size + ours <= room:
            view = _assemble(history, pinned, start, memory, room - ours, limit)
            system = _system(prompt, view, earlier.opening)
            return replace(view, system=system, added=added, earlier_notes=earlier.notes)
        # The cache is lost now anyway. A summary that is nearly due would soon lose it again.
        headroom = room // 8

    dynamic = prompt.dynamic or ""
    room -= additions.size_of(*prompt.outages, *prompt.notes)
    if (least := sum(_least(history[index]) for index in pinned)) > room:
        raise NoRoom(limit - room + least)

    dynamic_floor = min(tokens.of_text(dynamic), room // 5)
    if size > room - dynamic_floor - headroom:
        summary_size = min(room // 5, 2000)
        cut = _cut_point(history, pinned, start, room - dynamic_floor - summary_size, room - least)
        if not pinned.issuperset(range(start, cut)):
            # The turn's question is summarized too: it stays pinned only until the next one.
            moved = [i for i in range(start, cut) if i not in pinned or i in users[1:]]
            dropped = [message for index in moved for message in history[index].messages]
            topic = history[users[0]].head.text if users else ""
            text = await summary.extend(
                memory.summary, dropped, topic=topic, size=summary_size, limit=limit, ask=ask
            )
            memory = memory.model_copy(update={"summary": text, "through": history[cut - 1].head.id})
            start = cut
    view = _assemble(history, pinned, start, memory, room, limit)
    opening = _opening(dynamic, prompt.outages, 0 if view.cut_to else limit - view.size, dynamic_floor)
    return replace(
        view,
        system=_system(prompt, view, opening),
        size=view.size + tokens.of_text(opening.dynamic),
        added=Addition.anew(opening, prompt.notes),
    )


def _system(prompt: Prompt, view: View, opening: Opening) -> SystemMessage | None:
    return extended(prompt.fixed, [view.system.text if view.system else "", *opening.parts])


def _opening(dynamic: str, outages: Sequence[str], spare: int, floor: int) -> Opening:
    if tokens.of_text(dynamic) <= spare:
        return Opening(dynamic=dynamic, outages=tuple(outages))
    # Not all that is spare, or the very next step would have to begin anew.
    size = min(max(floor, spare * 3 // 4), spare)
    return Opening(dynamic=tokens.cut_text(dynamic, size, tail=0), cut_to=size, outages=tuple(outages))


def _kept(history: list[Exchange], pinned: set[int], start: int) -> list[Exchange]:
    return [history[index] for index in sorted(pinned) if index < start] + history[start:]


def _bridges(kept: list[Exchange]) -> int:
    pairs = pairwise(kept)
    return _BRIDGE * sum(len(a.messages) > 1 and not isinstance(b.head, AIMessage) for a, b in pairs)


def _size(kept: list[Exchange]) -> int:
    return sum(exchange.size for exchange in kept) + _bridges(kept)


def _summary_size(text: str) -> int:
    return tokens.of_message(AIMessage(SUMMARY_HEADING + text)) if text else 0


def _least(exchange: Exchange) -> int:
    if exchange.size <= tokens.SHORTEST:
        return exchange.size
    return sum(tokens.of_message(tokens.cut_message(m, tokens.SHORTEST)) for m in exchange.messages)


def _cut_point(history: list[Exchange], pinned: set[int], start: int, room: int, spare: int) -> int:
    """Where the recent exchanges begin. They get half the room, so that summaries are made seldom."""
    left = (room - sum(history[index].size for index in pinned)) // 2
    cut = len(history)
    while cut > start:
        exchange = history[cut - 1]
        left -= 0 if cut - 1 in pinned else exchange.size + _BRIDGE
        # The newest results are what the model is waiting for: better cut than summarized.
        newest = cut == len(history) and (cut - 1 in pinned or _least(exchange) <= spare)
        if left < 0 and not newest:
            break
        cut -= 1
    # An answer is of little use without its question.
    while start < cut <= max(pinned, default=0) and not isinstance(history[cut].head, HumanMessage):
        cut += 1
    return cut


def _assemble(
    history: list[Exchange], pinned: set[int], start: int, memory: Memory, room: int, limit: int
) -> View:
    """The conversation's part of the request. Its system message is only what the transcript has."""
    kept = _kept(history, pinned, start)
    messages = [message for exchange in kept for message in exchange.messages]
    summarized, cut_to = memory.summary, None
    size = _size(kept) + _summary_size(summarized)
    whole = messages
    while size > room:
        if cut_to == tokens.SHORTEST:
            if not summarized:
                raise NoRoom(limit - room + size)
            summarized = ""
        cut_to = max(int((cut_to or room) * 0.85), tokens.SHORTEST)
        messages = [tokens.cut_message(message, cut_to) for message in whole]
        summarized = tokens.cut_text(summarized, cut_to)
        size = sum(map(tokens.of_message, messages)) + _bridges(kept) + _summary_size(summarized)

    instructions = [message.text for message in messages if isinstance(message, SystemMessage)]
    talk = [message for message in messages if not isinstance(message, SystemMessage)]
    if summarized:
        # Not in the system message: it is made of what users and tools said, and deserves no more trust.
        first = next((i + 1 for i, message in enumerate(talk) if isinstance(message, HumanMessage)), 0)
        if first < len(talk) and isinstance(talk[first], HumanMessage):
            talk.insert(first, AIMessage(SUMMARY_HEADING + summarized))
        else:
            talk.insert(first, HumanMessage(SUMMARY_HEADING + summarized))
    return View(
        system=extended(None, [*dict.fromkeys(instructions)]),
        messages=alternating(talk),
        size=limit - room + size,
        memory=memory,
        pinned=[history[index].head.id for index in sorted(pinned) if index < start],
        recent_from=history[start].head.id if start < len(history) else None,
        cut_to=cut_to,
        added=Addition(),
        earlier_notes={},
    )


def extended(fixed: SystemMessage | None, parts: list[str]) -> SystemMessage | None:
    """One system message: many chat templates allow no second."""
    added = "\n\n".join(part for part in parts if part.strip())
    if fixed is None or not fixed.text.strip():
        return SystemMessage(added) if added else None
    if not added:
        return fixed
    if isinstance(fixed.content, str):
        return SystemMessage(f"{fixed.content}\n\n{added}")
    # Blocks can carry a provider's cache marks.
    blocks: list[Any] = [*fixed.content, {"type": "text", "text": f"\n\n{added}"}]
    return SystemMessage(blocks)
