"""Gathers one turn's calls, approvals, questions and model replies, from its steps and the ledger.

It reads what each task wrote, not the final transcript, which may have been summarised or trimmed since.
"""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START
from langgraph.types import Interrupt

from threadkeep.approvals import dialects
from threadkeep.approvals.decisions import KINDS
from threadkeep.approvals.kinds import OUTCOME_UNKNOWN, kind_of
from threadkeep.replay.asked_calls import AskedCall, calls_asked_about
from threadkeep.replay.record import Call, Place, Question, Reply, Review, TaskWrites, Turn, hidden_like
from threadkeep.replay.writes import Writes, identity, messages_in, tasks_of
from threadkeep.tools.ledger import Entry
from threadkeep.tools.paging import read_result
from threadkeep.tools.results import message_in, outcome_in, reason_for_rejection
from threadkeep.tools.transcript import ModelReply, with_usable_calls
from threadkeep.upstream.stored_steps import (
    ERROR,
    INTERRUPT,
    RESUME,
    TASKS,
    is_state_key,
    node_of,
    nodes_in,
    targets_of,
)
from threadkeep.wire import Json, as_plain


class TurnReader:
    def __init__(self, turn: Turn, entries: Sequence[Entry], task_paths: Mapping[str, str]) -> None:
        self.turn = turn
        self._entries, self._task_paths = entries, task_paths
        self._seen: set[Hashable] = set()
        self._interrupts: set[str] = set()
        self._steps: set[str] = set()
        self._refs: dict[Call, object] = {}
        self._latest: dict[str, list[Call]] = {}
        """By namespace: the calls of the model's latest reply, and tools that are running a graph."""
        self._round = 0

    def take_open_calls(self, transcript: Sequence[BaseMessage]) -> None:
        """For a turn that begins between a reply and its results."""
        if reply := ModelReply.latest(transcript):
            self._take_calls(reply.message, "", but=reply.answered)

    def take_message(self, message: BaseMessage) -> None:
        """For one whose step is no longer there."""
        self._round += 1
        # Such a result came with the next message, for a call that this turn had left waiting.
        if isinstance(message, ToolMessage) and outcome_in(message) == "not_run":
            self.turn.is_whole = False
        else:
            self._take(message, "", (), None)

    def enter_step(self, step: CheckpointTuple) -> None:
        """Before the steps of its subgraphs."""
        namespace, step_id = step.config["configurable"]["checkpoint_ns"], step.checkpoint["id"]
        self._round += 1
        self._steps.add(step_id)
        for value in step.checkpoint["channel_values"].values():
            self._seen.update(map(identity, messages_in(value)))
        known = set(self._refs.values())
        own = [one for one in self._entries if one.step == step_id and one.call_ref not in known]
        beside: list[Call] = []
        for entry in sorted(own, key=lambda one: one.is_nested):
            beside += self._take_entry(entry, namespace, beside)

    def take_step(self, step: CheckpointTuple, *, is_over: bool, only_questions: bool = False) -> None:
        """`only_questions` is for a step that was paused, and then changed by hand."""
        namespace, values = step.config["configurable"]["checkpoint_ns"], step.checkpoint["channel_values"]
        cue = next((one.text for one in reversed([*messages_in(values.get("messages"))])), None)
        tasks = tasks_of(step)
        for task_id in sorted(tasks, key=lambda one: self._task_paths.get(one, "")):
            writes, node = tasks[task_id], node_of(self._task_paths.get(task_id, ""), step.checkpoint)
            # The first task of a StateGraph only copies the input.
            if node == START:
                continue
            if not only_questions:
                place = (*nodes_in(namespace), *filter(None, [node]))
                self._take_writes(task_id, writes, namespace, place, cue)
            has_ended = is_over or bool(writes.keys() - {INTERRUPT, RESUME})
            self._take_questions(task_id, writes, namespace, has_ended, not only_questions or not is_over)

    def take_approvals(self, values: Iterable[Any]) -> None:
        for value in values:
            for asked in calls_asked_about(value):
                self._review(asked)

    def take_questions(self, values: Sequence[Any], first: int) -> None:
        """All that one step asked, in order. They fill in those of its questions that are known by answer."""
        questions = self.turn.questions[first:]
        known = [as_plain(one.value) for one in questions if one.is_known]
        lost = [one for one in values if not (one in known or calls_asked_about(one) or _is_of_a_crash(one))]
        unknown = [one for one in questions if not one.is_known]
        for question, value in zip(unknown, lost, strict=True) if len(unknown) == len(lost) else ():
            question.value, question.is_known = value, True

    def finish(self) -> Turn:
        for call in self.turn.calls:
            if call.entry is None:
                call.entry = self._entry_of(call)
            if call.entry and call.entry.finished and not call.is_effect:
                call.message = call.message or message_in(
                    call.entry.result, call.entry.call_id or call.call_id
                )
            if call.entry and call.entry.questions:
                call.review = call.review or Review()
                call.review.reasons = call.entry.questions[-1].get("reasons", [])
            if call.review and call.review.decision is None:
                call.review.decision = _decision_behind(call)
        return self.turn

    def _entry_of(self, call: Call) -> Entry | None:
        found = [one for one in self._entries if one.call_ref and one.call_ref == self._refs.get(call)]
        # The same reply may have been carried out on several branches.
        own = [one for one in found if one.step in self._steps]
        return next(reversed(own or (found if call.message else [])), None)

    def _within(self, namespace: str, *, also_its_own: bool = False) -> list[Call]:
        return [
            call
            for outer, calls in self._latest.items()
            if namespace.startswith(outer) and (also_its_own or outer != namespace)
            for call in calls
            if call.message is None
        ]

    def _take_writes(
        self, task_id: str, writes: Writes, namespace: str, place: Place, cue: str | None
    ) -> None:
        data = {
            name: values for name, values in writes.items() if name not in (INTERRUPT, RESUME, ERROR, TASKS)
        }
        written = [message for values in data.values() for message in messages_in(values)]
        answered = [call for message in written if (call := self._take(message, namespace, place, cue))]
        update = {name: values[-1] for name, values in data.items() if is_state_key(name)}
        for call in answered:
            call.task_id = task_id
        if answered:
            is_the_parents = answered[0].namespace != namespace and answered[0].namespace.startswith(
                namespace
            )
            answered[0].writes = TaskWrites(update, targets_of(writes), is_the_parents)
        texts = [value for value in update.values() if isinstance(value, str)]
        if len(texts) == 1 and not any(isinstance(message, AIMessage) for message in written):
            guess = Reply(
                AIMessage(texts[0]), namespace, self._round, place, cue, self._within(namespace), True
            )
            self.turn.replies.append(guess)

    def _take(self, message: BaseMessage, namespace: str, place: Place, cue: str | None) -> Call | None:
        """Returns the call that the message is the result of."""
        if isinstance(message, ToolMessage):
            # Models reuse call ids from one reply to the next.
            named = (one for one in reversed(self.turn.calls) if one.call_id == message.tool_call_id)
            call = next(named, None)
            if call is None or call.message is not None or (message.id and message.id in self._seen):
                return None
            call.message = message
            return call
        if isinstance(message, AIMessage) and identity(message) not in self._seen:
            self._seen.add(identity(message))
            self.turn.replies.append(
                Reply(message, namespace, self._round, place, cue, self._within(namespace))
            )
            self._take_calls(message, namespace)
        return None

    def _take_calls(self, message: AIMessage, namespace: str, but: Container[str | None] = ()) -> None:
        reply = ModelReply(with_usable_calls(message), 0, {})
        within, self._latest[namespace] = self._within(namespace), []
        for made in reply.message.tool_calls:
            # It only reads the transcript, so it is no decision.
            if made["name"] == read_result.name or made["id"] in but:
                continue
            # A node that asks its model and calls the tools itself has its entries read first.
            call = next(
                (one for one in self.turn.calls if self._may_be(one, made["name"], made["args"])), None
            )
            if call is None:
                call = Call(made["name"], made["args"], made["id"], namespace, self._round, within)
                self.turn.calls.append(call)
            call.args, call.call_id, self._refs[call] = made["args"], made["id"], reply.ref(made)
            self._latest[namespace].append(call)

    def _may_be(self, call: Call, name: str, args: Json) -> bool:
        is_from_the_ledger = call not in self._refs and call.entry is not None and not call.entry.is_nested
        is_alike = call.name == name and call.args in (None, hidden_like(call.args, args))
        return is_from_the_ledger and call.round == self._round and is_alike

    def _take_entry(self, entry: Entry, namespace: str, beside: list[Call]) -> list[Call]:
        """For an entry that names no call of a reply that has been stored so far."""
        for call in self._within(namespace, also_its_own=True) if not entry.is_nested else ():
            # A middleware may have edited the call on its way to the guard.
            is_alike = entry.args in (None, hidden_like(entry.args, call.as_run[1]))
            if call.entry is None and call.name == entry.name and (is_alike or entry.call_id == call.call_id):
                call.entry = entry
                return [call]
        # A graph without checkpoints has its entries under the task around it, which may be a tool's.
        is_deeper = entry.is_nested or (entry.task or "").startswith("in ")
        within = self._within(namespace, also_its_own=is_deeper) + (beside if entry.is_nested else [])
        is_effect = (
            entry.task is None and entry.call_ref is None and not isinstance(entry.result, ToolMessage)
        )
        args = {} if is_effect else entry.questions[0]["args"] if entry.questions else entry.args
        call = Call(entry.name, args, entry.call_id, namespace, self._round, within, is_effect=is_effect)
        call.entry = entry
        self.turn.calls.append(call)
        if entry.runs_a_graph:
            self._latest.setdefault(namespace, []).append(call)
        return [call]

    def _take_questions(
        self, task_id: str, writes: Writes, namespace: str, has_ended: bool, with_answers: bool
    ) -> None:
        raised = [one for value in writes.get(INTERRUPT, ()) for one in _listed(value)]
        # Each graph around a subgraph stores its interrupts again.
        values = [
            one.value for one in raised if isinstance(one, Interrupt) and one.id not in self._interrupts
        ]
        self._interrupts.update(one.id for one in raised if isinstance(one, Interrupt))
        answers = _listed(writes[RESUME][-1]) if RESUME in writes and with_answers else []
        within = self._within(namespace)
        asked = [Question(task_id, within, answer=answer, is_answered=True) for answer in answers]
        for value in values:
            about = calls_asked_about(value)
            if any(one.is_the_guards for one in about) or _is_of_a_crash(value):
                self.take_approvals([value])
                continue
            if not (has_ended and asked and not asked[-1].is_known):
                asked.append(Question(task_id, within))
            asked[-1].value, asked[-1].is_known = value, True
            if about:
                answer = asked.pop().answer
                decisions = dialects.decisions_in(answer, value) or [answer]
                for position, one in enumerate(about):
                    self._review(one, decisions[position] if position < len(decisions) else None)
                # The first release asked by position too, so a call that it asked about twice has more.
                asked = [one for one in asked if kind_of(one.answer) not in KINDS]
        self.turn.questions += asked

    def _review(self, asked: AskedCall, decision: Any = None) -> None:
        named = [call for call in reversed(self.turn.calls) if call.name == asked.name]
        fitting = [call for call in named if asked.call_id and call.call_id == asked.call_id]
        fitting = fitting or [call for call in reversed(named) if call.args == asked.args and not call.review]
        if fitting:
            review = fitting[0].review = fitting[0].review or Review()
            review.terms, review.reasons = asked.terms, asked.reasons
            review.decision = decision if isinstance(decision, dict) else review.decision


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_of_a_crash(question: Any) -> bool:
    return bool(kind_of(question) == OUTCOME_UNKNOWN)


def _decision_behind(call: Call) -> Json | None:
    """The guard's decisions are in no checkpoint, but each leaves its mark on the call's result."""
    message, entry = call.message, call.entry
    edited = (entry and entry.edited_args) or (message and message.response_metadata.get("edited_args"))
    if message and not (entry and entry.starts):
        if outcome_in(message) == "rejected":
            reason = reason_for_rejection(message)
            return {"type": "reject", **({"message": reason} if reason else {})}
        if outcome_in(message) == "responded":
            return {"type": "respond", "message": message.text}
    if edited:
        return {"type": "edit", "edited_action": {"name": call.name, "args": edited}}
    return {"type": "approve"} if message or (entry and (entry.starts or entry.error)) else None
