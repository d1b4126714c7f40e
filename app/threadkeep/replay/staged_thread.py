"""One exported thread in the throw-away database, where it can be put back to the start of any turn.

So each turn is replayed on the recorded history before it, whatever became of the replay of the last.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any
from uuid import UUID

import psycopg

from threadkeep.auth.caller import Caller
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.errors import Invalid
from threadkeep.replay.branch import Branch
from threadkeep.replay.record import Turn
from threadkeep.secrets import described
from threadkeep.service.facade import Service
from threadkeep.threads import archive
from threadkeep.threads.archive import Archive
from threadkeep.tools import ledger
from threadkeep.upstream.pregel import NULL_TASK_ID
from threadkeep.upstream.stored_steps import RESUME

_OF_TURNS = ("checkpoints", "checkpoint_writes", "effects")
_LONGEST_LOCK_SECONDS = 600


class StagedThread:
    def __init__(self, service: Service, exported: Archive) -> None:
        self._service, self._exported = service, exported
        self._locks = service.threads.access.locks
        self.thread_id: UUID = exported.thread.thread_id
        self._ids: dict[str, list[str]] = {}

    async def set_up(self) -> list[Turn]:
        """Store the export, and read its turns. Raises Invalid."""
        exported = self._exported
        await self._service.threads.create(
            Caller(), self.thread_id, exported.thread.metadata, "raise", None, []
        )
        try:
            async with self._locks.thread(self.thread_id, idle_seconds=_LONGEST_LOCK_SECONDS) as locked:
                await archive.insert_rows(locked.conn, self.thread_id, exported)
                branch = await self._branch(locked.conn, "", exported.thread.checkpoint_id)
            asked = [*exported.closed_questions, *exported.questions]
            turns = branch.turns([(one.checkpoint_id, one.value) for one in asked])
        except (
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            RecursionError,
            psycopg.DataError,
        ) as error:
            raise Invalid(
                f"This export's state can't be read ({described(error)}). Export it again."
            ) from None
        self._ids = branch.ids()
        return turns

    async def rewind_to(self, turn: Turn) -> None:
        earlier = takewhile(lambda step: step != turn.start, self._ids) if turn.start else ()
        exported, kept = self._exported, {turn.start, *(one for step in earlier for one in self._ids[step])}
        checkpoints = [row for row in exported.checkpoints if row.checkpoint_id in kept]
        # At the start itself, tasks have yet to run. A Command's `update` and `goto` belong to no task.
        writes = [
            row
            for row in exported.checkpoint_writes
            if row.checkpoint_id in kept
            and (row.checkpoint_id != turn.start or (row.task_id == NULL_TASK_ID and row.channel != RESUME))
        ]
        rows: dict[str, Any] = {table: [] for table in archive.TABLES}
        rows |= {"checkpoints": checkpoints, "checkpoint_writes": writes}
        async with self._locks.thread(self.thread_id, idle_seconds=_LONGEST_LOCK_SECONDS) as locked:
            await self._service.transfer.approvals.supersede(locked, None)
            for table in _OF_TURNS:
                await locked.conn.execute(f"DELETE FROM {table} WHERE thread_id = %s", [str(self.thread_id)])
            await archive.insert_rows(locked.conn, self.thread_id, exported.model_copy(update=rows))
            thread = locked.thread
            thread.checkpoint_id, thread.state, thread.cut_short, thread.rest_status = (
                turn.start,
                None,
                False,
                "idle",
            )
            thread.graph_id, thread.graph_version = exported.thread.graph_id, exported.thread.graph_version

    async def replayed(self, turn: Turn, asked: Iterable[Any]) -> Turn:
        """What has happened since the thread was put back to this turn's start."""
        async with self._service.threads.db.connection() as conn:
            return (await self._branch(conn, turn.start or "", None)).as_replay_of(turn, asked)

    async def _branch(self, conn: Connection, since: str, head: str | None) -> Branch:
        place = [str(self.thread_id), since]
        # Checkpoint ids sort by time, and are listed newest first.
        where = "WHERE thread_id = %s AND checkpoint_id >= %s"
        [found] = await fetch_all(conn, f"SELECT count(*) FROM checkpoints {where}", place)
        tasks = await fetch_all(
            conn, f"SELECT DISTINCT task_id, task_path FROM checkpoint_writes {where}", place
        )
        saver = self._service.transfer.savers.in_transaction(conn)
        listed = saver.alist({"configurable": {"thread_id": str(self.thread_id)}}, limit=found["count"])
        return Branch(
            [one async for one in listed],
            head,
            await ledger.entries_of(conn, self.thread_id),
            {row["task_id"]: row["task_path"] for row in tasks},
        )
