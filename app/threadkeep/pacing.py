"""How long to wait: between retries, for a place, under a rate limit, or under a pausable timeout.

Retries of models, tools and MCP servers use `backoff` in loops of their own, not tenacity's, because they
change their request or their state between tries.
"""

import asyncio
import random
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

_JITTER = 1.25


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks its client to wait. 0 if it doesn't say."""
    seconds = 0.0
    with suppress(KeyError, ValueError):
        seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    with suppress(KeyError, ValueError):
        seconds = float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        seconds = float(headers["retry-after-ms"]) / 1000
    return seconds if seconds > 0 else 0


def backoff(retries_made: int, first: float, longest: float) -> float:
    """Seconds before the next retry. They double each time, and the jitter keeps replicas out of step."""
    return min(first * 2.0 ** min(retries_made, 30), longest / _JITTER) * random.uniform(1, _JITTER)


class Gate:
    """A first-come, first-served semaphore, of which a caller may take several places."""

    def __init__(self, places: int) -> None:
        self.places = places
        self._free = places
        self._waiting: deque[tuple[int, Future[None]]] = deque()
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        return not self._free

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


class TokenBucket:
    """A rate limit that allows `burst` at once, and then `per_second`. Any thread may use it."""

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._tokens = burst
        self._per_second = per_second
        self._filled_at = time.monotonic()
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        with self._lock:
            return self._fill() >= self._burst

    def reserve(self, patience: float = 0) -> float:
        """Seconds until a token is free. It is taken only if that is no longer than `patience`."""
        with self._lock:
            wait = max((1 - self._fill()) / self._per_second, 0)
            if wait <= patience:
                # Going below zero reserves a token that is still to come.
                self._tokens -= 1
        return wait

    def take_up_to(self, wanted: int) -> int:
        with self._lock:
            granted = min(wanted, int(self._fill()))
            self._tokens -= granted
        return granted

    def _fill(self) -> float:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._filled_at) * self._per_second)
        self._filled_at = now
        return self._tokens


class PausableTimeout:
    """As `asyncio.timeout`, but the time that is spent waiting for a person needn't count."""

    def __init__(self, seconds: float | None) -> None:
        self._timeout = asyncio.timeout(seconds)
        self._is_running = False
        self._left: float | None = None
        self.pauses = 0

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._is_running = True

    async def __aexit__(self, *exc_info: Any) -> None:
        self._is_running = False
        await self._timeout.__aexit__(*exc_info)

    @contextmanager
    def paused(self) -> Iterator[None]:
        now, timeout = asyncio.get_running_loop().time, self._timeout
        if self._is_running and not timeout.expired() and (deadline := timeout.when()) is not None:
            self._left = deadline - now()
            timeout.reschedule(None)
        self.pauses += 1
        try:
            yield
        finally:
            self.pauses -= 1
            if self._is_running and self._left is not None and not self.pauses:
                timeout.reschedule(now() + self._left)
                self._left = None
