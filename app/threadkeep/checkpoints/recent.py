"""A cache of the decoded messages of threads that ran here lately. Decoding is most of a long turn."""

from cachetools import LRUCache

from threadkeep.checkpoints.messages import MessageTable

_MAX_BYTES = 32 * 2**20
_MIN_MESSAGES = 16
# What Python's objects add to a message's text, which is held decoded, stored and as JSON.
_BYTES_PER_MESSAGE = 3000
_COPIES = 3


class RecentMessages:
    """Nothing here is trusted unless the thread is still at the checkpoint at which it was left."""

    def __init__(self) -> None:
        self._tables = LRUCache[str, tuple[str | None, MessageTable]](_MAX_BYTES, lambda kept: _size(kept[1]))

    def take(self, thread_id: str, checkpoint_id: str | None, last_number: int) -> MessageTable:
        if thread_id in self._tables:
            left_at, table = self._tables.pop(thread_id)
            if (left_at, table.last_number) == (checkpoint_id, last_number):
                return table
        return MessageTable(thread_id, last_number)

    def keep(self, table: MessageTable, checkpoint_id: str | None) -> None:
        """`table` holds only messages of that checkpoint's state, which pruning leaves alone."""
        if len(table) >= _MIN_MESSAGES and _size(table) <= _MAX_BYTES:
            self._tables.setdefault(table.thread_id, (checkpoint_id, table))


def _size(table: MessageTable) -> int:
    return table.size * _COPIES + len(table) * _BYTES_PER_MESSAGE
