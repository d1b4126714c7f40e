"""Wakes the readers in this process when a thread has news."""

import asyncio
import weakref
from collections import deque
from uuid import UUID

from threadkeep.db.hub import Hub
from threadkeep.events.log import Event

TOPIC_KIND = "thread"
_MAX_BACKLOG_BYTES = 4 * 2**20
# A notification can be lost without its connection noticing. This bounds the harm.
_RECHECK_SECONDS = 20.0


def topic(thread_id: UUID) -> str:
    return f"{TOPIC_KIND}:{thread_id}"


class Watch:
    """One reader's view of a thread. It lasts for as long as the reader keeps a reference to it.

    What this process has just committed is handed over in memory. Everything else only sets `stale`,
    which tells the reader to look in the database. A slow reader therefore costs bounded memory.
    """

    def __init__(self) -> None:
        self.batches: deque[list[Event]] = deque()
        self.finished: deque[object] = deque(maxlen=16)
        self.stale = False
        self.closed = False
        self._backlog = 0
        self._news = asyncio.Event()

    def take(self) -> list[Event]:
        events = [event for batch in self.batches for event in batch]
        self.batches.clear()
        self._backlog = 0
        return events

    async def wait(self, seconds: float = _RECHECK_SECONDS) -> None:
        """Return when there is news. After `seconds` without any, the reader checks the database anyway."""
        if not self._news.is_set():
            timer = asyncio.get_running_loop().call_later(min(seconds, _RECHECK_SECONDS), self.poke)
            try:
                await self._news.wait()
            finally:
                timer.cancel()
        self._news.clear()

    def poke(self) -> None:
        self.stale = True
        self._news.set()

    def offer(self, events: list[Event], size: int, finished: object | None) -> None:
        self._backlog += size
        if self._backlog > _MAX_BACKLOG_BYTES:
            self.take()
            self.stale = True
        elif events:
            self.batches.append(events)
        if finished is not None:
            self.stale |= len(self.finished) == self.finished.maxlen
            self.finished.append(finished)
        self._news.set()


class Feed:
    def __init__(self, hub: Hub) -> None:
        self._watches: dict[UUID, set[weakref.ref[Watch]]] = {}
        self._closed = False
        hub.on_topic(TOPIC_KIND, lambda key: self.poke(UUID(key)))
        hub.on_connect(self._poke_all)

    def watch(self, thread_id: UUID) -> Watch:
        watch = Watch()
        watch.closed = self._closed
        loop = asyncio.get_running_loop()

        def collected(ref: weakref.ref[Watch]) -> None:
            # The collector may run on any thread, at any point.
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._forget, thread_id, ref)

        self._watches.setdefault(thread_id, set()).add(weakref.ref(watch, collected))
        return watch

    def publish(self, thread_id: UUID, events: list[Event], finished: object | None = None) -> None:
        """Hand over events that are already durable, and the record of a run that has just finished."""
        if watches := self._watching(thread_id):
            size = sum([len(event.data) + event.held_bytes + 200 for event in events])
            for watch in watches:
                watch.offer(events, size, finished)

    def poke(self, thread_id: UUID) -> None:
        for watch in self._watching(thread_id):
            watch.poke()

    def close(self) -> None:
        """Tell every reader that this process is going away."""
        self._closed = True
        for thread_id in self._watches:
            for watch in self._watching(thread_id):
                watch.closed = True
                watch.poke()

    def _poke_all(self) -> None:
        for thread_id in self._watches:
            self.poke(thread_id)

    def _watching(self, thread_id: UUID) -> list[Watch]:
        return [watch for ref in self._watches.get(thread_id, ()) if (watch := ref()) is not None]

    def _forget(self, thread_id: UUID, ref: weakref.ref[Watch]) -> None:
        self._watches[thread_id].discard(ref)
        if not self._watches[thread_id]:
            del self._watches[thread_id]
