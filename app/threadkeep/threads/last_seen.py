"""A cache of thread rows as this process last wrote them. It spares the next change a read."""

from uuid import UUID

from cachetools import LRUCache

from threadkeep.db.hub import Hub
from threadkeep.events.feed import TOPIC_KIND
from threadkeep.threads.writing import Seen

_MAX_BYTES = 4 * 2**20
"""As JSON. Python's objects take several times that."""
_BYTES_PER_ROW = 500


class LastSeen:
    """A row may be out of date. A change that was drafted on such a row is refused, and made again."""

    def __init__(self, hub: Hub) -> None:
        self._rows = LRUCache[UUID, Seen](_MAX_BYTES, _size)
        hub.on_topic(TOPIC_KIND, self._forget)

    def take(self, thread_id: UUID) -> Seen | None:
        return self._rows.pop(thread_id, None)

    def keep(self, seen: Seen) -> None:
        self.take(seen.thread.thread_id)
        if _size(seen) <= _MAX_BYTES:
            self._rows[seen.thread.thread_id] = seen

    def _forget(self, thread_id: str) -> None:
        self.take(UUID(thread_id))


def _size(seen: Seen) -> int:
    return seen.size + _BYTES_PER_ROW
