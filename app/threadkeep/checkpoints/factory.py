"""Makes savers. The stock one serialises its queries with a lock, so nothing shares one."""

from contextlib import nullcontext
from typing import Any
from uuid import UUID

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.checkpoints.saver import Saver
from threadkeep.db.pool import Connection, Database
from threadkeep.db.rows import DirectSink, Sink
from threadkeep.settings.project import SerdeConfig


class Checkpoints:
    def __init__(self, db: Database, config: SerdeConfig) -> None:
        self._db = db
        # None is strict: only LangGraph's safe types and the classes of a graph's own schema are revived.
        self._serde = JsonPlusSerializer(
            allowed_msgpack_modules=_allowed(config.allowed_msgpack_modules),
            allowed_json_modules=_allowed(config.allowed_json_modules),
        )

    def reader(self) -> Saver:
        return Saver(self._db.connection, self._serde)

    def in_transaction(self, conn: Connection) -> Saver:
        """The caller holds the thread's lock, and no run is active."""
        return Saver(lambda: nullcontext(conn), self._serde, DirectSink(conn))

    def for_run(self, sink: Sink, thread_id: UUID, run_id: UUID, last_number: int) -> RunSaver:
        return RunSaver(self._db.connection, self._serde, sink, thread_id, run_id, last_number)


def _allowed(setting: list[list[str]] | bool | None) -> Any:
    return [tuple(entry) for entry in setting] if isinstance(setting, list) else setting or None
