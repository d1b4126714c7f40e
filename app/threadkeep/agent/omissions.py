"""What is left out of requests because a provider refused it. The thread itself keeps everything.

Providers seldom say which part of a request is at fault, so the smallest omissions are tried first. The
model always hears that something is missing, and which calls ran, or it might make a payment again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from threadkeep.agent import attachments, reasoning
from threadkeep.agent.pairing import turn_start
from threadkeep.agent.request_note import record_of

_LEFT_OUT = "[This message is left out, because your provider refused it.]"
_RESULT_LEFT_OUT = "[This call {}. Its result is left out, because your provider refused it. {}]"
_TURNS_LEFT_OUT = "[System note: Earlier messages are left out, because your provider refused them.{}]"
_NO_REPEAT = "Don't repeat an action without asking the user."


class Omissions(BaseModel, frozen=True):
    """Messages are named by their ids."""

    reasoning_through: str | None = None
    """Replies up to this one are sent as their text and calls alone."""
    attachments: list[str | None] = []
    contents: list[str | None] = []
    all_before: str | None = None

    def applied_to(self, transcript: Sequence[AnyMessage]) -> list[AnyMessage]:
        if self == _NONE:
            return list(transcript)
        places = {message.id: place for place, message in enumerate(transcript) if message.id}
        first = places.get(self.all_before or "", 0)
        last_plain = places.get(self.reasoning_through or "", -1)
        kept = []
        for place, message in enumerate(transcript):
            if place < first and not isinstance(message, SystemMessage):
                continue
            if isinstance(message, AIMessage):
                message = reasoning.plain(message) if place <= last_plain else message
            elif message.id in self.contents:
                message = message.model_copy(update={"content": _in_place_of(message)})
            elif message.id in self.attachments:
                message = attachments.left_out(message)
            if first and place == first:
                message = _after_a_gap(message, transcript[:first])
            kept.append(message)
        return kept

    def to_try_again(self, transcript: Sequence[AnyMessage]) -> "Omissions | None":
        """With the earlier turns back, at the start of the 1st, 2nd, 4th, 8th… turn since they were left out.

        The cause may have been mended. Not at every turn, since a try may cost a summary.
        """
        if self.all_before is None or not isinstance(transcript[-1], HumanMessage):
            return None
        asked = [message.id for message in reversed(transcript) if isinstance(message, HumanMessage)]
        turns = asked.index(self.all_before) if self.all_before in asked else 0
        return self.model_copy(update={"all_before": None}) if turns.bit_count() == 1 else None

    def wider(
        self, transcript: Sequence[AnyMessage], *, blames_reasoning: bool, spare_this_turn: bool
    ) -> Iterator[tuple[str, "Omissions"]]:
        """Omissions to try after a request was rejected, each with a word for what it adds."""
        sent = self.applied_to(transcript)
        turn, unseen = turn_start(sent), _first_unaccepted(sent)
        attached = {
            message.id: place
            for place, message in enumerate(sent[:turn] if spare_this_turn else sent)
            if not isinstance(message, AIMessage) and attachments.has_any(message)
        }
        new = [key for key, place in attached.items() if place >= unseen]
        old = [key for key, place in attached.items() if place < unseen]
        signed = [m.id for m in sent if isinstance(m, AIMessage) and reasoning.has_more_than_text(m)]
        unsigned = self.model_copy(update={"reasoning_through": signed[-1]}) if signed else self

        steps = [("attachments", self._without(ids)) for ids in (new, old, new + old)]
        steps.insert(0 if blames_reasoning else len(steps), ("reasoning", unsigned))
        steps.append(("attachments", unsigned._without(new + old)))
        tried = [self]
        for what, step in steps:
            if step not in tried:
                tried.append(step)
                yield what, step
        yield from self.without_failed_turns(transcript)

    def without_failed_turns(self, transcript: Sequence[AnyMessage]) -> Iterator[tuple[str, "Omissions"]]:
        """Nothing unless the turn before this one failed too, which shows that the thread is stuck."""
        sent = self.applied_to(transcript)
        turn = turn_start(sent)
        unaccepted = sent[_first_unaccepted(sent) : turn]
        if failed := [m.id for m in unaccepted if not isinstance(m, AIMessage | SystemMessage)]:
            yield "failed_messages", self.model_copy(update={"contents": [*self.contents, *failed]})
            if any(isinstance(message, AIMessage) for message in sent[: _first_unaccepted(sent)]):
                yield "earlier_turns", self.model_copy(update={"all_before": sent[turn].id})

    def _without(self, ids: list[str | None]) -> "Omissions":
        return self.model_copy(update={"attachments": [*self.attachments, *ids]})


_NONE = Omissions()


def _in_place_of(message: AnyMessage) -> str:
    if not isinstance(message, ToolMessage):
        return _LEFT_OUT
    outcome = (
        "ran and succeeded" if message.status == "success" else "gave an error, but may have had effects"
    )
    return _RESULT_LEFT_OUT.format(outcome, _NO_REPEAT)


def _after_a_gap(message: AnyMessage, gone: Sequence[AnyMessage]) -> AnyMessage:
    """Only the calls' names are given, as their arguments or results may be what was refused."""
    made = [call for one in gone if isinstance(one, AIMessage) for call in one.tool_calls]
    done = Counter(one.name for one in gone if isinstance(one, ToolMessage) and one.status == "success")
    names = [f"{name} ({done[name]} succeeded)" for name in dict.fromkeys(call["name"] for call in made)]
    note = _TURNS_LEFT_OUT.format(f" In them you called {', '.join(names)}. {_NO_REPEAT}" if names else "")
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{note}\n\n{message.content}"})
    return message.model_copy(update={"content": [{"type": "text", "text": note}, *message.content]})


def _first_unaccepted(messages: Sequence[AnyMessage]) -> int:
    """Where the messages begin that no reply has yet followed, other than a refusal."""
    replies = (
        place + 1
        for place, message in enumerate(messages)
        if isinstance(message, AIMessage) and record_of(message).get("stop_reason") != "refused"
    )
    return max(replies, default=0)
