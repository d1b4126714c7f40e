"""`alone` and `after`: order among the calls of one reply, each of which is a separate task of the graph."""

import asyncio
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, Literal

from langchain_core.messages import ToolCall
from langgraph.errors import GraphInterrupt

from threadkeep.pacing import Gate
from threadkeep.settings.policies import Policy
from threadkeep.tools.ledger import Ledger
from threadkeep.tools.results import ToolResult, message_in
from threadkeep.tools.transcript import ModelReply

Ending = Literal["succeeded", "failed", "paused"]


class Schedule:
    """Lasts for one pass over the reply's calls: a resumed run starts a new one."""

    def __init__(self, calls: list[ToolCall], policies: list[Policy], step: str) -> None:
        self.gate = Gate(len(calls))
        self._step = step
        self._first = _predecessors(calls, policies)
        self._arrived = {call["id"]: _pending() for call in calls}
        self._ended = {call["id"]: _pending() for call in calls}

    def is_awaited(self, call: ToolCall) -> bool:
        return any(other["id"] == call["id"] for others in self._first.values() for other in others)

    @contextmanager
    def attending(self, call: ToolCall) -> Iterator[None]:
        self._tell(self._arrived, call, None)
        try:
            yield
        finally:
            self._tell(self._ended, call, "paused")

    def report(self, call: ToolCall, result: ToolResult) -> None:
        self._tell(self._ended, call, _ending(result, call))

    async def failed_predecessor(
        self, call: ToolCall, reply: ModelReply, ledger: Ledger, patience: float
    ) -> str | None:
        """Wait for the calls that come first, and name one that didn't succeed."""
        for other in self._first.get(call["id"], []):
            ending = await self._ending_of(other, reply, ledger, patience)
            if ending == "paused":
                # With no question of its own, this task is simply run again when the other is answered.
                raise GraphInterrupt(())
            if ending == "failed":
                return other["name"]
        return None

    async def _ending_of(self, call: ToolCall, reply: ModelReply, ledger: Ledger, patience: float) -> Ending:
        if message := reply.answered.get(call["id"] or ""):
            return _ending(message, call)
        if not self._arrived[call["id"]].done():
            # A task that finished before a pause or a crash isn't run again.
            entry = await ledger.find(reply.ref(call), self._step)
            if entry and entry.finished:
                return _ending(entry.result, call)
            try:
                await asyncio.wait_for(asyncio.wrap_future(self._arrived[call["id"]]), patience)
            except TimeoutError:
                # Another middleware answered it, so the guard never saw it.
                return "failed"
        ending: Ending = await asyncio.wrap_future(self._ended[call["id"]])
        return ending

    @staticmethod
    def _tell(signals: dict[str | None, Future[Any]], call: ToolCall, news: Ending | None) -> None:
        if (signal := signals.get(call["id"])) and not signal.done():
            signal.set_result(news)


_schedules: dict[tuple[int, str], Schedule] = {}
_lock = threading.Lock()


def schedule_for(reply: ModelReply, policies: list[Policy], step: str) -> Schedule | None:
    """None if the calls may all run at once."""
    if not any(policy.alone or policy.after for policy in policies):
        return None
    # The tasks of one pass share the message object, and the next pass loads a new one from the checkpoint.
    key = (id(reply.message), step)
    with _lock:
        if key not in _schedules:
            _schedules[key] = Schedule(reply.message.tool_calls, policies, step)
            weakref.finalize(reply.message, _schedules.pop, key)
        return _schedules[key]


def _pending() -> Future[Any]:
    signal: Future[Any] = Future()
    # So that one waiter's timeout can't cancel it for the others.
    signal.set_running_or_notify_cancel()
    return signal


def _ending(result: ToolResult, call: ToolCall) -> Ending:
    message = message_in(result, call["id"])
    return "failed" if message and message.status == "error" else "succeeded"


def _predecessors(calls: list[ToolCall], policies: list[Policy]) -> dict[str | None, list[ToolCall]]:
    """Where policies go round in a circle, the model's own order wins."""
    first: dict[str | None, list[ToolCall]] = {call["id"]: [] for call in calls}

    def waits_for(call: ToolCall, other: ToolCall) -> bool:
        seen, ahead = set(), [call]
        while ahead:
            if (current := ahead.pop()["id"]) not in seen:
                seen.add(current)
                ahead += first[current]
        return other["id"] in seen

    pairs = [
        (later, earlier)
        for later, policy in enumerate(policies)
        for earlier, call in enumerate(calls)
        if any(fnmatchcase(call["name"], pattern) for pattern in policy.after)
    ]
    for later, earlier in sorted(pairs, key=lambda pair: pair[0] < pair[1]):
        if not waits_for(calls[earlier], calls[later]):
            first[calls[later]["id"]].append(calls[earlier])
    return first
