"""Repeats a piece of background work on a timer, or sooner when it is woken."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from threadkeep.db.pool import is_transient

log = structlog.get_logger(__name__)


class Chore:
    def __init__(self, work: Callable[[], Awaitable[object]], *, every: float) -> None:
        self._work = work
        self._seconds = every
        self._due = asyncio.Event()

    def wake(self) -> None:
        self._due.set()

    async def repeat(self) -> None:
        while True:
            # Cleared first, so that a wake-up during the work isn't lost.
            self._due.clear()
            try:
                await self._work()
            # Whatever went wrong, the next round must come.
            except Exception as error:
                if not is_transient(error):
                    log.exception("background work failed")
            timer = asyncio.get_running_loop().call_later(self._seconds, self._due.set)
            await self._due.wait()
            timer.cancel()
