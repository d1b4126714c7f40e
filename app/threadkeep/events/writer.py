"""Numbers one attempt's events and gathers them into batches."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from threadkeep.db.rows import Rows, Sink
from threadkeep.events import log
from threadkeep.events.feed import Feed
from threadkeep.events.log import Event

_MAX_BATCH_BYTES = 256 * 1024
_ONE_LINE = str.maketrans("\t\r\n\0", "    ")


class EventWriter:
    """Readers see an event only once it is durable, so an id never comes to mean something else."""

    def __init__(self, feed: Feed, sink: Sink, thread_id: UUID, run_id: UUID, last_id: int) -> None:
        self._feed = feed
        self._sink = sink
        self._thread_id = thread_id
        self._run_id = run_id
        self._events: list[Event] = []
        self._size = 0
        self.last_id = self.last_stored_id = last_id

    @property
    def full(self) -> bool:
        """Whether the caller should wait for a commit before it adds more."""
        return self._size > _MAX_BATCH_BYTES

    def add(
        self, name: str, data: bytes, unpack: Callable[[], bytes] | None = None, held_bytes: int = 0
    ) -> None:
        self._events.append(self.number(name, data, unpack, held_bytes))
        self._size += len(data) + held_bytes
        self._sink.commit_soon()

    def number(
        self,
        name: str,
        data: bytes,
        unpack: Callable[[], bytes] | None = None,
        held_bytes: int = 0,
        *,
        packed: bool = False,
    ) -> Event:
        """An event with the next id, for a caller that stores it itself."""
        self.last_id += 1
        if not name.isprintable():
            name = name.translate(_ONE_LINE)
        return Event(self.last_id, self._run_id, name, data, packed or unpack is not None, unpack, held_bytes)

    def seal(self, rows: Rows) -> Callable[[], None] | None:
        events, self._events, self._size = self._events, [], 0
        if not events:
            return None
        log.add_batch(rows, self._thread_id, events)
        return partial(self._announce, events)

    def _announce(self, events: list[Event]) -> None:
        self.last_stored_id = events[-1].id
        self._feed.publish(self._thread_id, events)
