"""Makes the savers for a reader, a run, or work between runs. None is shared: each has its own lock."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from uuid import UUID

from threadkeep.checkpoints import pruning, tables
from threadkeep.checkpoints.packing import Packed, all_spans
from threadkeep.checkpoints.recent import RecentMessages
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.checkpoints.saver import Saver
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database
from threadkeep.db.rows import DirectSink, Sink
from threadkeep.settings.project import SerdeConfig


@dataclass(frozen=True)
class Head:
    """Where a thread stands as an attempt begins."""

    checkpoint_id: str | None
    """As its last finished run or edit left it."""
    last_message: int
    is_empty: bool = False
    """Whether it is known to have no checkpoint, which spares looking for one."""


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
        """Reads every thread's checkpoints. The runs' messages and parts stay until the thread is pruned."""
        await tables.delete_runs(self._conn, run_ids)

    async def aprune(
        self, thread_ids: Sequence[str], *, strategy: str = "keep_latest", keep: Packed | None = None
    ) -> None:
        """`keep` is a state whose messages and parts something other than a checkpoint still needs."""
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f'The strategy must be "keep_latest" or "delete", not {strategy!r}.')
        for thread_id in map(str, thread_ids):
            if strategy == "delete":
                await self.adelete_thread(thread_id)
            else:
                await pruning.keep_latest(self._conn, thread_id, self._serializer.plain, keep)
                self._messages.pop(thread_id, None)


class Savers:
    def __init__(self, db: Database, config: SerdeConfig) -> None:
        self._db = db
        self._recent = RecentMessages()
        self._serde = codec.serializer(config.allowed_msgpack_modules, config.allowed_json_modules)

    def reader(self) -> Saver:
        return Saver(self._db.connection, self._serde)

    def in_transaction(self, conn: Connection) -> ThreadSaver:
        """The caller holds the thread's lock, and no run is active."""
        return ThreadSaver(conn, self._serde)

    def for_run(self, sink: Sink, thread_id: UUID, run_id: UUID, head: Head) -> RunSaver:
        messages = self._recent.take(str(thread_id), head.checkpoint_id, head.last_message)
        return RunSaver(self._db.connection, self._serde, sink, run_id, messages, head.is_empty)

    def keep_for_next_run(self, saver: RunSaver, thread_id: UUID, state: Packed) -> None:
        """Call this once the run's outcome is stored, and is there to stay."""
        self._recent.keep(saver.messages(thread_id).only(all_spans(state)), saver.checkpoint_id)
