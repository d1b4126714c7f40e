"""Limits how many calls of a tool run at once, and how often, across all threads of the process."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

from threadkeep.pacing import Gate, TokenBucket
from threadkeep.settings.policies import RateLimit
from threadkeep.telemetry.observer import waiting_for_tool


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

    async def take_place(self, hold: Hold, tool: str, places: int) -> None:
        gate = self._gates.get((tool, places)) or self._gates.setdefault((tool, places), Gate(places))
        with waiting_for_tool(tool, places) if gate.is_full else nullcontext():
            await hold.take(gate)

    async def wait_for_rate(self, tool: str, limit: RateLimit, patience: float) -> None:
        """Raises TimeoutError at once if the next call is further off than `patience` seconds."""
        fresh = TokenBucket(limit.burst or limit.calls, limit.calls / limit.per)
        if (wait := self._buckets.setdefault((tool, limit), fresh).reserve(patience)) > patience:
            raise TimeoutError(f"its rate limit allows the next call in {wait:.0f} s")
        await asyncio.sleep(wait)


per_tool = _PerTool()
