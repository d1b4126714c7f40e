"""Makes savers. The stock one serialises its queries with a lock, so nothing shares one."""

from dataclasses import dataclass
from uuid import UUID

from threadkeep.checkpoints.packing import Packed, all_spans
from threadkeep.checkpoints.recent import RecentMessages
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.checkpoints.saver import Saver
from threadkeep.checkpoints.thread_saver import ThreadSaver
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database
from threadkeep.db.rows import Sink
from threadkeep.settings.project import SerdeConfig


@dataclass(frozen=True)
class Head:
    """Where a thread stands as an attempt begins."""

    checkpoint_id: str | None
    """As its last finished run or edit left it."""
    last_message: int
    is_empty: bool = False
    """Whether it is known to have no checkpoint, which spares looking for one."""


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
