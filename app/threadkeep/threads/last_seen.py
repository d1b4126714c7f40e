"""A cache of thread rows as this process last wrote them. It spares the next change a read."""

from collections import OrderedDict
from uuid import UUID

from threadkeep.db.hub import Hub
from threadkeep.events.feed import TOPIC_KIND
from threadkeep.threads.writing import Seen

_MAX_BYTES = 4 * 2**20
"""As JSON. Python's objects take several times that."""
_BYTES_PER_ROW = 500


class LastSeen:
    """A row may be out of date. A change that was drafted on such a row is refused, and made again."""

    def __init__(self, hub: Hub) -> None:
        self._rows: OrderedDict[UUID, Seen] = OrderedDict()
        self._bytes = 0
        hub.on_topic(TOPIC_KIND, self._forget)

    def take(self, thread_id: UUID) -> Seen | None:
        if seen := self._rows.pop(thread_id, None):
            self._bytes -= seen.size + _BYTES_PER_ROW
        return seen

    def keep(self, seen: Seen) -> None:
        self.take(seen.thread.thread_id)
        self._rows[seen.thread.thread_id] = seen
        self._bytes += seen.size + _BYTES_PER_ROW
        while self._bytes > _MAX_BYTES:
            self.take(next(iter(self._rows)))

    def _forget(self, thread_id: str) -> None:
        self.take(UUID(thread_id))
