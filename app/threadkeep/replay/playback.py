"""Answers, from one recorded turn, all that its replay asks for: results, decisions, answers and replies.

It notes what it has given out and what it could not give, from which the comparison then works.
"""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from difflib import SequenceMatcher
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from threadkeep.approvals.kinds import TOOL_APPROVAL
from threadkeep.replay.asked_calls import AskedCall, calls_asked_about
from threadkeep.replay.record import Call, Place, Question, Reply, Turn, hidden_like
from threadkeep.replay.subagents import calls_made_by
from threadkeep.tools.outside.frames import Unwind
from threadkeep.tools.rules import Rules
from threadkeep.wire import Json, as_plain

_END = "the record has nothing to go on with"
_MOST_STOPS = 100
_MOST_ASKS_OF_A_CALL = 3


@dataclass(frozen=True)
class RecordedAnswer:
    """An answer to an interrupt, and when it was given if that is known."""

    answer: Any
    at: datetime | None = None


@dataclass
class Playback:
    turn: Turn
    rules: dict[str, Rules] = field(default_factory=dict)
    """Today's, of each tool that has been called."""
    answered: list[Call] = field(default_factory=list)
    """The recorded calls whose results have been given out."""
    missed: list[tuple[str, Json]] = field(default_factory=list)
    """The calls that would have run, and that the record has no result for."""
    asked: list[Any] = field(default_factory=list)
    """Today's requests for approval."""
    questions: list[tuple[Question | None, Any]] = field(default_factory=list)
    """Today's other interrupts, each with the recorded one that it was taken for."""
    unfit: list[tuple[Any, str]] = field(default_factory=list)
    """Each recorded answer that is no longer taken, with the reason."""
    replied: list[Reply] = field(default_factory=list)
    lacks_a_reply_at: Place | None = None
    has_raised: bool = False
    """Whether a tool's recorded exception has gone into the graph's code."""
    is_cut_short: bool = False
    _hidden_tasks: set[str | None] = field(default_factory=set)
    _decided: list[tuple[str, Call]] = field(default_factory=list)
    _subagents: dict[str, tuple[Call, list[Call]]] = field(default_factory=dict)
    _stops: int = 0

    @property
    def calls(self) -> list[Call]:
        """The recorded ones that a replay can make."""
        return [call for call in self.turn.calls if not self.is_inside_a_tool(call)]

    def are_the_same(self, name: str, args: Json | None, other: tuple[str, Json | None]) -> bool:
        """As the tool would take them: 100 is 100.0, and a default may be spelt out or not."""
        if name != other[0] or args is None or other[1] is None:
            return name == other[0]
        rules, args = self.rules.get(name), hidden_like(other[1], args)
        return rules.contract.mean_the_same(args, other[1]) if rules else bool(args == other[1])

    def is_inside_a_tool(self, recorded: Call | Question | Reply) -> bool:
        """Whether it came from the body of a tool, which a replay doesn't run, and isn't made again."""
        if isinstance(recorded, Question) and recorded.task_id in self._hidden_tasks:
            return True
        if any(recorded in calls for _, calls in self._subagents.values()):
            return False
        entered = [*self.answered, *(host for host, _ in self._subagents.values())]
        return any(call in entered or self._was_stopped_at(call) for call in recorded.within)

    def subagents_calls(self, call: ToolCall, tools: Mapping[str, BaseTool]) -> list[Call]:
        """Those that were made inside this call. They are the same each time that it comes up."""
        label = f"{call['name']} {call['id']}"
        if label not in self._subagents:
            taken = [one for host, calls in self._subagents.values() for one in (host, *calls)]
            hosts = [host for host, _ in self._subagents.values()]
            for host in self.calls:
                if host not in [*hosts, *self.answered] and self.are_the_same(
                    call["name"], call["args"], host.as_run
                ):
                    left = [one for one in self.turn.calls if one not in taken]
                    if inside := calls_made_by(host, left, tools):
                        self._subagents[label] = host, inside
                    break
        return self._subagents[label][1] if label in self._subagents else []

    def _was_stopped_at(self, call: Call) -> bool:
        return any(self.are_the_same(name, args, call.as_run) for name, args in self.missed)

    def take_call(self, name: str, args: Json, *, by_a_node: bool) -> Call:
        """Pauses the graph for good if the record can't answer it."""
        for call in self.calls:
            if call not in self.answered and call.has_a_result and self.are_the_same(name, args, call.as_run):
                self.answered.append(call)
                if not by_a_node:
                    self._hidden_tasks.add(call.task_id)
                return call
        if (name, args) not in self.missed:
            self.missed.append((name, args))
        self._stop()

    def take_reply(self, place: Place, cue: str | None, *, takes_any_text: bool) -> AIMessage:
        """The next one that a model gave in this node. Pauses the graph for good if there is none."""
        left = [
            reply
            for reply in self.turn.replies
            if reply not in self.replied and not self.is_inside_a_tool(reply)
            if reply.place == place[: len(reply.place)]
            and (not reply.is_a_guess or (takes_any_text and reply.place == place))
        ]
        if not left:
            self.lacks_a_reply_at = self.lacks_a_reply_at or place
            self._stop()
        # One node may run several times at once, each time on another message.
        side_by_side = [
            one for one in left if one.round == left[0].round or one.namespace != left[0].namespace
        ]
        reply = min(side_by_side, key=lambda one: (one.is_a_guess, one.cue != cue))
        self.replied.append(reply)
        return reply.message.model_copy(deep=True)

    def take_back_replies(self, now: Turn) -> None:
        """A node that has paused runs again from its start, and asks its model for the same again."""
        stored = Counter(_content_of(reply) for reply in now.replies)
        kept = []
        for reply in self.replied:
            stored[_content_of(reply)] -= 1
            kept += [reply] if stored[_content_of(reply)] >= 0 else []
        self.replied = kept

    def answer_to(self, interrupt_id: str, value: Any) -> RecordedAnswer | None:
        """None if the record has none, which ends the replay of whatever waits for it."""
        if value == _END:
            return None
        if not (about := calls_asked_about(value)):
            return self._own_answer(value)
        self.asked.append(value)
        decided = [self._decision(f"{interrupt_id} {n}", one, value) for n, one in enumerate(about)]
        if not all(decided):
            return None
        given = [one for one in decided if one]
        is_alone = value.get("type") == TOOL_APPROVAL
        return given[0] if is_alone else RecordedAnswer({"decisions": [one.answer for one in given]})

    def _decision(self, label: str, asked: AskedCall, value: Json) -> RecordedAnswer | None:
        label = f"{asked.name} {asked.call_id}" if asked.is_the_guards else label
        fitting = [
            call
            for call in self.calls
            if call not in self.answered
            if any(
                self.are_the_same(asked.name, asked.args, one)
                for one in [(call.name, call.args), call.as_run]
            )
        ]
        earlier = [call for by, call in self._decided if by == label and call in fitting]
        taken = [call for _, call in self._decided]
        # Of two equal calls, the second is the one that `unique` asked about.
        new = sorted((call for call in fitting if call not in taken), key=lambda call: call.review is None)
        if (call := next(iter(earlier or new), None)) is None or len(earlier) >= _MOST_ASKS_OF_A_CALL:
            return None
        # Nobody was asked then. To approve it lets the rest of the turn be judged.
        decision = call.review.decision if call.review else {"type": "approve"} if call.has_a_result else None
        if earlier and str(value.get("problem")).startswith("The edited arguments were refused"):
            self.unfit.append((decision, value["problem"]))
            return None
        self._decided.append((label, call))
        return RecordedAnswer(decision, call.entry.started_at if call.entry else None) if decision else None

    def _own_answer(self, value: Any) -> RecordedAnswer | None:
        taken = [question for question, _ in self.questions]
        next_of_each_task: dict[str, Question] = {}
        for question in self.turn.questions:
            if question not in taken and not self.is_inside_a_tool(question):
                next_of_each_task.setdefault(question.task_id, question)
        found = max(next_of_each_task.values(), key=lambda one: _likeness(one, value), default=None)
        self.questions.append((found, value))
        return RecordedAnswer(as_plain(found.answer)) if found and found.is_answered else None

    def _stop(self) -> NoReturn:
        self.is_cut_short, self._stops = True, self._stops + 1
        if self._stops > _MOST_STOPS:
            raise Unwind
        raise GraphInterrupt((Interrupt(_END, f"{self._stops:032x}"),))


def _content_of(reply: Reply) -> tuple[str, ...]:
    return reply.message.text, *(call["name"] for call in reply.message.tool_calls)


def _likeness(question: Question, value: Any) -> float:
    if not question.is_known:
        return 0.9  # It gives way only to a question that is all but the same.
    was, now = [json.dumps(one, sort_keys=True)[:1000] for one in (as_plain(question.value), value)]
    return SequenceMatcher(None, was, now).ratio()
