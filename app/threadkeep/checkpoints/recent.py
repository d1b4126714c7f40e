"""A cache of the decoded messages of threads that ran here lately. Decoding is most of a long turn."""

from collections import OrderedDict

from threadkeep.checkpoints.messages import MessageTable

_MAX_BYTES = 32 * 2**20
_MIN_MESSAGES = 16
# What Python's objects add to a message's text, which is held decoded, stored and as JSON.
_BYTES_PER_MESSAGE = 3000
_COPIES = 3


class RecentMessages:
    """Nothing here is trusted unless the thread is still at the checkpoint at which it was left."""

    def __init__(self) -> None:
        self._tables: OrderedDict[str, tuple[str | None, MessageTable, int]] = OrderedDict()
        self._bytes = 0

    def take(self, thread_id: str, checkpoint_id: str | None, last_number: int) -> MessageTable:
        if thread_id in self._tables:
            left_at, table, size = self._tables.pop(thread_id)
            self._bytes -= size
            if (left_at, table.last_number) == (checkpoint_id, last_number):
                return table
        return MessageTable(thread_id, last_number)

    def keep(self, table: MessageTable, checkpoint_id: str | None) -> None:
        """`table` holds only messages of that checkpoint's state, which pruning leaves alone."""
        size = table.size * _COPIES + len(table) * _BYTES_PER_MESSAGE
        if len(table) < _MIN_MESSAGES or size > _MAX_BYTES or table.thread_id in self._tables:
            return
        self._tables[table.thread_id] = checkpoint_id, table, size
        self._bytes += size
        while self._bytes > _MAX_BYTES:
            self._bytes -= self._tables.popitem(last=False)[1][2]
