"""Procrastinate's job table. A job is one attempt at one task, and its row is that attempt's fence.

We use Procrastinate's schema, its deferring and its search for stalled jobs. We don't use its fetch, which
knows no users to be fair to. Nor do we use its worker, which can lose a wake-up, stops its heartbeat while
it drains, and stops when its listener does.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self, cast

import procrastinate
from procrastinate.exceptions import ConnectorException

from threadkeep.db import rows
from threadkeep.db.hub import Hub
from threadkeep.db.pool import Connection, Database
from threadkeep.db.rows import Change, Check, Rows
from threadkeep.errors import Superseded
from threadkeep.queue.fairness import FairOrder
from threadkeep.wire import Json

_QUEUE = "threadkeep"

NEW_JOB = "job:"
"""The topic that whoever adds a job tells the hub once that is committed."""
NEXT_ID = "nextval('procrastinate_jobs_id_seq')"

_HELD = Check(
    "held_job",
    {"id": "bigint"},
    key=("id",),
    # Deleting a job waits for this lock, so a write that passed the fence lands before any takeover.
    holds="EXISTS (SELECT FROM procrastinate_jobs AS job WHERE job.id = given.id FOR KEY SHARE)",
)
_SURELY_HELD = Check(
    "surely_held_job",
    {"id": "bigint"},
    key=("id",),
    # One look for all rows. Otherwise a run's end could pass just after its last checkpoint was refused.
    holds="""given.id = ANY(ARRAY(
        SELECT id FROM procrastinate_jobs WHERE id = ANY(ARRAY(SELECT id FROM {given}))
        FOR KEY SHARE SKIP LOCKED
    ))""",
)
_END = Change(
    "ended_job",
    {"id": "bigint"},
    key=("id",),
    table="procrastinate_jobs",
    sql="""ended_job AS (
        DELETE FROM procrastinate_jobs WHERE id = ANY(ARRAY(SELECT id FROM {given})) RETURNING id
    )""",
)


@dataclass(frozen=True)
class Job:
    id: int
    task: str
    args: Json


def require_held(batch: Rows, job_id: int, *, may_wait: bool) -> None:
    """The fence: nothing of the batch is written if the job has been taken over.

    Unless it `may_wait`, nor while a transaction is removing the job. That one may yet be rolled back.
    """
    batch.add(_HELD if may_wait else _SURELY_HELD, {"id": job_id})


async def hold(conn: Connection, job_id: int) -> None:
    """Keep the job from being taken over until this transaction ends. Raises Superseded if it has been."""
    require_held(batch := Rows(), job_id, may_wait=True)
    if not await rows.write(conn, batch):
        raise Superseded(f"job {job_id} is no longer this worker's")


def end_if_held(batch: Rows, job_id: int, *, may_wait: bool) -> None:
    require_held(batch, job_id, may_wait=may_wait)
    batch.add(_END, {"id": job_id})


async def remove(conn: Connection, job_id: int) -> bool:
    """End the job, and with it its holder's right to write. Returns whether it was still there."""
    return (await conn.execute("DELETE FROM procrastinate_jobs WHERE id = %s", [job_id])).rowcount == 1


def adding_sql(task: str, source: str) -> str:
    """Adds a job for each row of `source` that has a `job_id`, with its `job_args` and `worker_id`.

    With a worker, the job is that one's from the start, which spares a notification and a fetch.
    """
    return f"""
        INSERT INTO procrastinate_jobs (id, queue_name, task_name, args, worker_id, status)
        SELECT job_id, '{_QUEUE}', '{task}', job_args, worker_id,
            CASE WHEN worker_id IS NULL THEN 'todo' ELSE 'doing' END::procrastinate_job_status
        FROM {source} WHERE job_id IS NOT NULL
    """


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
        self._hub.on_topic(NEW_JOB.removesuffix(":"), lambda _: callback(), own_too=True)
        self._hub.on_connect(callback)

    async def add(self, conn: Connection, task: str, args: Json, *, delay: float = 0) -> int:
        """Offer a job to any worker, if the caller's transaction commits. See NEW_JOB."""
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
        found = await self._db.fetch_all(
            "SELECT id, task_name AS task, args FROM procrastinate_jobs "
            "WHERE worker_id = %s AND status = 'doing'",
            [worker_id],
        )
        return [Job(**row) for row in found]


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
