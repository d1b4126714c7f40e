"""The saver for work between runs, which can also copy, prune and delete."""

from collections.abc import Sequence
from contextlib import nullcontext

from threadkeep.checkpoints import pruning, tables
from threadkeep.checkpoints.messages import Spans
from threadkeep.checkpoints.saver import Saver
from threadkeep.db import codec
from threadkeep.db.pool import Connection
from threadkeep.db.rows import DirectSink


class ThreadSaver(Saver):
    """Works in the caller's transaction."""

    def __init__(self, conn: Connection, serde: codec.Serializer) -> None:
        super().__init__(lambda: nullcontext(conn), serde, DirectSink(conn))
        self._conn = conn

    async def adelete_thread(self, thread_id: str) -> None:
        await tables.delete_thread(self._conn, thread_id)
        self._messages.pop(str(thread_id), None)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The target must have no checkpoints."""
        await tables.copy_thread(self._conn, source_thread_id, target_thread_id)
        self._messages.pop(str(target_thread_id), None)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Reads every thread's checkpoints. The runs' messages stay until the thread is pruned."""
        await tables.delete_runs(self._conn, run_ids)

    async def aprune(
        self, thread_ids: Sequence[str], *, strategy: str = "keep_latest", keep_messages: Spans | None = None
    ) -> None:
        """`keep_messages` are those that something other than a checkpoint still needs."""
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f'The strategy must be "keep_latest" or "delete", not {strategy!r}.')
        for thread_id in map(str, thread_ids):
            if strategy == "delete":
                await self.adelete_thread(thread_id)
            else:
                await pruning.keep_latest(self._conn, thread_id, self._serializer.plain, keep_messages or [])
                self._messages.pop(thread_id, None)
