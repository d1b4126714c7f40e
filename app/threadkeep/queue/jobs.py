"""Procrastinate's job table. A job is one attempt at one task, and its row is that attempt's fence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self, cast

import procrastinate
from procrastinate.exceptions import ConnectorException

from threadkeep.db import codec
from threadkeep.db.hub import Hub
from threadkeep.db.pool import Connection, Database, fetch_one
from threadkeep.errors import Superseded
from threadkeep.queue.fairness import FairOrder
from threadkeep.wire import Json

_QUEUE = "threadkeep"

# Deleting a job waits for these locks, so a write that passed the fence lands before any takeover.
HELD_JOBS = "SELECT id FROM procrastinate_jobs WHERE id = ANY(%(jobs)s::bigint[]) FOR KEY SHARE"


@dataclass(frozen=True)
class Job:
    id: int
    task: str
    args: Json


async def hold(conn: Connection, job_id: int) -> None:
    """Keep the job from being taken over until this transaction ends. Raises Superseded if it has been."""
    if await fetch_one(conn, HELD_JOBS, {"jobs": codec.as_array([job_id])}) is None:
        raise Superseded(f"job {job_id} is no longer this worker's")


async def remove(conn: Connection, job_id: int) -> bool:
    """End the job, and with it its holder's right to write. Returns whether it was still there."""
    return (await conn.execute("DELETE FROM procrastinate_jobs WHERE id = %s", [job_id])).rowcount == 1


async def add_taken(conn: Connection, task: str, args: Json, worker_id: int) -> int:
    """Add a job that this process will start itself, which spares a notification and a fetch."""
    row = await fetch_one(
        conn,
        """
        INSERT INTO procrastinate_jobs (queue_name, task_name, args, status, worker_id)
        VALUES (%s, %s, %s::jsonb, 'doing', %s) RETURNING id
        """,
        [_QUEUE, task, codec.as_text(args), worker_id],
    )
    assert row is not None
    return int(row["id"])


class Queue:
    def __init__(self, db: Database, hub: Hub) -> None:
        self._db = db
        self._hub = hub
        self._order = FairOrder(db, _QUEUE)
        self._app = procrastinate.App(connector=procrastinate.PsycopgConnector())

    async def __aenter__(self) -> Self:
        # It asks a pool only for `connection()`, and ours replaces those that have gone bad.
        await self._app.open_async(cast(Any, self._db))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._app.close_async()

    def on_new_job(self, callback: Callable[[], None]) -> None:
        self._hub.on_channel(f"procrastinate_queue_v1#{_QUEUE}", callback)
        self._hub.on_connect(callback)

    async def add(self, conn: Connection, task: str, args: Json, *, delay: float = 0) -> int:
        """Offer a job to any worker, if the caller's transaction commits."""
        start = datetime.now(UTC) + timedelta(seconds=delay) if delay else None
        deferrer = self._app.configure_task(task, queue=_QUEUE, schedule_at=start, connection=conn)
        with _driver_errors():
            return await deferrer.defer_async(**args)

    async def take(self, worker_id: int) -> Job | None:
        row = await self._order.take(worker_id)
        return Job(**row) if row else None

    async def stalled(self, lease_seconds: float) -> list[Job]:
        """Jobs whose worker has sent no heartbeat for this long."""
        with _driver_errors():
            jobs = await self._app.job_manager.get_stalled_jobs(seconds_since_heartbeat=lease_seconds)
        return [_ours(job) for job in jobs]

    async def taken_by(self, worker_id: int) -> list[Job]:
        rows = await self._db.fetch_all(
            "SELECT id, task_name AS task, args FROM procrastinate_jobs "
            "WHERE worker_id = %s AND status = 'doing'",
            [worker_id],
        )
        return [Job(**row) for row in rows]


def _ours(job: procrastinate.jobs.Job) -> Job:
    assert job.id is not None
    return Job(job.id, job.task_name, dict(job.task_kwargs))


@contextmanager
def _driver_errors() -> Iterator[None]:
    """Raise psycopg's own errors, by which our callers tell an outage from a bug."""
    try:
        yield
    except ConnectorException as error:
        raise error.__cause__ or error from None
