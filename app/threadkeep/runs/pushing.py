"""Tells the URLs that callers have named for a task of each state that it reaches, through the outbox."""

from dataclasses import dataclass, field
from datetime import UTC
from uuid import UUID, uuid4

from threadkeep import wire
from threadkeep.db.hub import Hub
from threadkeep.db.pool import Database, fetch_all, until_available
from threadkeep.errors import Invalid
from threadkeep.queue.jobs import NEW_JOB
from threadkeep.runs.chains import SUMMARIES, TaskSummary
from threadkeep.webhooks.outbox import Outbox
from threadkeep.wire import Json

TASK = "push"
_MOST_FOR_A_TASK = 10
_TARGET = "target_id, url, token, scheme, credentials"
# As in the index, which leaves out the targets of tasks that are over.
_OPEN = "(told_state IS NULL OR told_state IN ('submitted', 'working', 'input_required'))"


@dataclass(frozen=True)
class PushTarget:
    target_id: str
    url: str = field(repr=False)
    token: str | None = field(repr=False)
    scheme: str | None
    credentials: str | None = field(repr=False)


def status_of(task: TaskSummary) -> Json:
    """As A2A writes it."""
    timestamp = task.updated_at.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    return {"state": f"TASK_STATE_{task.state.upper()}", "timestamp": timestamp}


@dataclass(frozen=True)
class Pushes:
    db: Database
    hub: Hub
    outbox: Outbox

    def __post_init__(self) -> None:
        self.outbox.deliver_with(TASK, self._send)

    async def put(self, task_id: UUID, target: PushTarget) -> None:
        """Replaces the one with that id. Raises Invalid."""
        stored = await self.db.fetch_one(
            f"""
            INSERT INTO push_targets (task_id, {_TARGET})
            SELECT run_id, %(target_id)s, %(url)s, %(token)s, %(scheme)s, %(credentials)s FROM runs
            WHERE run_id = %(task_id)s AND %(most)s > (
                SELECT count(*) FROM push_targets WHERE task_id = %(task_id)s AND target_id <> %(target_id)s
            )
            FOR KEY SHARE
            ON CONFLICT (task_id, target_id) DO UPDATE
            SET url = excluded.url, token = excluded.token, scheme = excluded.scheme,
                credentials = excluded.credentials,
                told_state = CASE WHEN push_targets.url = excluded.url THEN push_targets.told_state END
            RETURNING target_id
            """,
            {**vars(target), "task_id": task_id, "most": _MOST_FOR_A_TASK},
        )
        if stored is None:
            raise Invalid(f"A task may have {_MOST_FOR_A_TASK} push configurations. Delete one first.")

    async def targets(self, task_id: UUID) -> list[PushTarget]:
        query = f"SELECT {_TARGET} FROM push_targets WHERE task_id = %s ORDER BY target_id"
        return [PushTarget(**row) for row in await self.db.fetch_all(query, [task_id])]

    async def delete(self, task_id: UUID, target_id: str) -> None:
        query = "DELETE FROM push_targets WHERE task_id = %s AND target_id = %s"
        await self.db.execute(query, [task_id, target_id])

    async def queue_changes(self) -> None:
        """By looking, it finds every way in which a task changes, and adds nothing to a run's commits."""
        if not self.outbox.takes_own_urls:
            return
        async with self.db.transaction() as conn:
            rows = await fetch_all(
                conn,
                f"""
                WITH changed AS (
                    SELECT target_id, task_id, thread_id, assistant_id, context_id, state, updated_at
                    FROM push_targets JOIN {SUMMARIES} USING (task_id)
                    WHERE {_OPEN} AND (
                        told_state IS DISTINCT FROM state
                        OR state = 'input_required' AND told_at <> updated_at
                    )
                    LIMIT 500 FOR UPDATE OF push_targets SKIP LOCKED
                )
                UPDATE push_targets SET told_state = state, told_at = updated_at FROM changed
                WHERE (push_targets.task_id, push_targets.target_id) = (changed.task_id, changed.target_id)
                RETURNING changed.*
                """,
            )
            for row in rows:
                target_id, task = row.pop("target_id"), TaskSummary(**row)
                update = {"taskId": task.task_id, "contextId": task.context_id, "status": status_of(task)}
                body = wire.dumps({"statusUpdate": update}).decode()
                names = {"task_id": str(task.task_id), "target_id": target_id, "id": f"msg_{uuid4().hex}"}
                await self.outbox.add(conn, TASK, {**names, "body": body})
        if rows:
            self.hub.tell({NEW_JOB})

    async def _send(self, args: Json) -> str | None:
        """The target is read now, so that no job holds its credentials and a deleted one hears no more."""
        for target in await until_available(lambda: self.targets(UUID(args["task_id"]))):
            if target.target_id == args["target_id"]:
                headers = {"x-a2a-notification-token": target.token} if target.token else {}
                if target.scheme and target.credentials:
                    headers["authorization"] = f"{target.scheme} {target.credentials}"
                return await self.outbox.post_signed(target.url, args["id"], args["body"], headers)
        return None
