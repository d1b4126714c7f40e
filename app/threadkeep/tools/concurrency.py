"""Limits how many calls of a tool run at once, and how often, across all threads of the process."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from threadkeep.pacing import TokenBucket
from threadkeep.settings.policies import RateLimit


class Gate:
    """A first-come, first-served semaphore, of which a caller may take several places."""

    def __init__(self, places: int) -> None:
        self.places = places
        self._free = places
        self._waiting: deque[tuple[int, Future[None]]] = deque()
        self._lock = threading.Lock()

    async def take(self, places: int) -> None:
        with self._lock:
            if not self._waiting and places <= self._free:
                self._free -= places
                return
            turn: Future[None] = Future()
            self._waiting.append((places, turn))
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            # Its turn may have come in the same instant. If not, those behind it may now fit.
            self.give_back(0 if turn.cancel() else places)
            raise

    def give_back(self, places: int) -> None:
        with self._lock:
            self._free += places
            while self._waiting and (self._waiting[0][0] <= self._free or self._waiting[0][1].cancelled()):
                wanted, turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    self._free -= wanted
                    turn.set_result(None)


class Hold:
    """The places that one call has taken. They go back when the last of its work has really ended.

    That can be long after a timeout, and a tool that isn't thread-safe must not be entered until then.
    """

    def __init__(self) -> None:
        self._taken: list[tuple[Gate, int]] = []
        self._users = 1
        self._lock = threading.Lock()

    async def take(self, gate: Gate, places: int = 1) -> None:
        await gate.take(places)
        self._taken.append((gate, places))

    def keep_until(self, work: Future[Any] | asyncio.Future[Any]) -> None:
        with self._lock:
            self._users += 1
        work.add_done_callback(self.release)

    def release(self, _: object = None) -> None:
        with self._lock:
            self._users -= 1
            while not self._users and self._taken:
                gate, places = self._taken.pop()
                gate.give_back(places)


class _PerTool:
    """By name, not by guard: two agents, or a graph built anew for each run, may share one tool."""

    def __init__(self) -> None:
        self._gates: dict[tuple[str, int], Gate] = {}
        self._buckets: dict[tuple[str, RateLimit], TokenBucket] = {}

    def gate(self, tool: str, places: int) -> Gate:
        return self._gates.get((tool, places)) or self._gates.setdefault((tool, places), Gate(places))

    async def wait_for_rate(self, tool: str, limit: RateLimit, patience: float) -> None:
        """Raises TimeoutError at once if the next call is further off than `patience` seconds."""
        fresh = TokenBucket(limit.burst or limit.calls, limit.calls / limit.per)
        if (wait := self._buckets.setdefault((tool, limit), fresh).reserve(patience)) > patience:
            raise TimeoutError(f"its rate limit allows the next call in {wait:.0f} s")
        await asyncio.sleep(wait)


per_tool = _PerTool()
