"""Cuts a thread's checkpoints into turns, along the branch that leads to its present state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from threadkeep.replay.record import Turn
from threadkeep.replay.turn_reader import TurnReader
from threadkeep.replay.writes import identity, messages_in, tasks_of
from threadkeep.tools.ledger import Entry
from threadkeep.upstream.pregel import NULL_TASK_ID
from threadkeep.upstream.stored_steps import INTERRUPT, RESUME, has_work_left


class Branch:
    def __init__(
        self,
        checkpoints: Iterable[CheckpointTuple],
        head: str | None,
        entries: Sequence[Entry],
        task_paths: Mapping[str, str],
    ) -> None:
        """`checkpoints` are those of all namespaces. Without a `head`, the latest is taken."""
        self._entries, self._task_paths = entries, task_paths
        self._inner: dict[str, list[CheckpointTuple]] = defaultdict(list)
        self._completed: set[str | None] = set()
        roots: dict[str | None, CheckpointTuple] = {}
        for one in sorted(checkpoints, key=_id):
            if _source(one) == "loop":
                self._completed.add(_parent(one))
            if not one.config["configurable"]["checkpoint_ns"]:
                roots[_id(one)] = one
            elif around := one.metadata.get("parents"):
                self._inner[around[max(around, key=len)]].append(one)
        self.steps: list[CheckpointTuple] = []
        step = roots.pop(head or next(reversed(roots), None), None)
        while step is not None:
            self.steps.append(step)
            step = roots.pop(_parent(step), None)
        self.steps.reverse()

    def ids(self) -> dict[str, list[str]]:
        """Of each step, in order: its own checkpoint's, and those of its subgraphs."""
        return {_id(step): [*map(_id, self._with_inner(step))] for step in self.steps}

    def _with_inner(self, step: CheckpointTuple) -> Iterator[CheckpointTuple]:
        yield step
        for inner in self._inner[_id(step)]:
            yield from self._with_inner(inner)

    def turns(self, asked: Sequence[tuple[str | None, Any]]) -> list[Turn]:
        """`asked` are questions that the checkpoints may have lost, each with its root graph's checkpoint."""
        readers: list[TurnReader] = []

        def begin(step: CheckpointTuple, start: CheckpointTuple | None, given: Any) -> TurnReader:
            at = datetime.fromisoformat(step.checkpoint["ts"])
            turn = Turn(start and _id(start), given, at, dict(step.metadata), _id(step))
            readers.append(TurnReader(turn, self._entries, self._task_paths))
            if given is None:
                readers[-1].take_open_calls(_steered_transcript(step))
            return readers[-1]

        reader: TurnReader | None = None
        for (before, step), (_, after) in pairwise(pairwise([None, *self.steps, None])):
            assert step is not None
            goes_on = after is not None and _source(after) == "loop" and not _is_gap(step, after)
            if _source(step) == "input":
                reader = begin(step, before, step.checkpoint["channel_values"].get(START))
            elif _source(step) == "update":
                reader = None
            elif _is_gap(before, step):
                known = set(map(identity, _transcript(before)))
                new = [one for one in _transcript(step) if identity(one) not in known]
                for position, (message, following) in enumerate(pairwise([*new, None]), 1):
                    if isinstance(message, HumanMessage) and not isinstance(following, HumanMessage):
                        reader = begin(step, before, {"messages": new[:position]})
                    elif reader and message:
                        reader.take_message(message)
                    if reader:
                        reader.turn.has_steps = False

            # Its tasks belong to a branch that was left, or a copy of it has run them again.
            is_left = not goes_on and _id(step) in self._completed
            if after and (is_left or _source(after) == "fork") and not _is_gap(step, after):
                if reader:
                    reader.turn.is_whole = not has_work_left(step.checkpoint)
                continue
            is_edited = after is not None and _source(after) == "update"
            if goes_on and _was_steered(step):
                if reader:
                    reader.take_step(step, is_over=False, only_questions=True)
                    reader.turn.is_whole = not has_work_left(step.checkpoint)
                reader = None
            if reader is None and (goes_on or _has_asked(step)):
                reader = begin(step, step, None)
            if reader:
                here, earlier = [value for at, value in asked if at == _id(step)], len(reader.turn.questions)
                self._read(reader, step, only_questions=is_edited)
                reader.take_approvals(here)
                reader.take_questions(here, earlier)
                reader.turn.steps += 1
                reader.turn.is_whole = not has_work_left(step.checkpoint)
        return [reader.finish() for reader in readers]

    def as_replay_of(self, recorded: Turn, asked: Iterable[Any]) -> Turn:
        """For a branch that holds one replayed turn, after the checkpoint that it started from."""
        turn = replace(recorded, calls=[], questions=[], replies=[], steps=0)
        reader = TurnReader(turn, self._entries, self._task_paths)
        if turn.input is None:
            reader.take_open_calls(_steered_transcript(self.steps[0]))
        for step in self.steps:
            if turn.input is None or _id(step) != turn.start:
                self._read(reader, step)
                turn.steps += 1
        reader.take_approvals(asked)
        return reader.finish()

    def _read(self, reader: TurnReader, step: CheckpointTuple, *, only_questions: bool = False) -> None:
        reader.enter_step(step)
        for inner in self._inner[_id(step)]:
            self._read(reader, inner)
        reader.take_step(step, is_over=_id(step) in self._completed, only_questions=only_questions)


def _id(step: CheckpointTuple) -> str:
    return step.checkpoint["id"]


def _parent(step: CheckpointTuple) -> str | None:
    return step.parent_config["configurable"].get("checkpoint_id") if step.parent_config else None


def _source(step: CheckpointTuple) -> str | None:
    return step.metadata.get("source")


def _is_gap(before: CheckpointTuple | None, step: CheckpointTuple) -> bool:
    """Whether the steps that led to it were pruned, or never stored, as with `durability="exit"`."""
    is_next = before is not None and step.metadata.get("step") == before.metadata.get("step", 0) + 1
    return _source(step) == "loop" and not is_next


def _transcript(step: CheckpointTuple | None) -> list[BaseMessage]:
    return list(messages_in(step.checkpoint["channel_values"].get("messages"))) if step else []


def _steered_transcript(step: CheckpointTuple) -> list[BaseMessage]:
    """With the messages that a Command's `update` has added."""
    added = [one[2] for one in step.pending_writes or () if one[:2] == (NULL_TASK_ID, "messages")]
    return [*_transcript(step), *messages_in(added)]


def _was_steered(step: CheckpointTuple) -> bool:
    """Whether a run began here with a Command's `update` or `goto`."""
    return any(task == NULL_TASK_ID and channel != RESUME for task, channel, _ in step.pending_writes or ())


def _has_asked(step: CheckpointTuple) -> bool:
    return any(INTERRUPT in writes for writes in tasks_of(step).values())
