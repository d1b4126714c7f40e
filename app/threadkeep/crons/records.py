"""The `crons` table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

import psycopg
from psycopg.rows import DictRow

from threadkeep.auth.caller import Caller, Grant, user_of
from threadkeep.crons.schedule import next_time
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database, fetch_one
from threadkeep.db.search import Search
from threadkeep.errors import NotFound
from threadkeep.runs.spec import RunSpec, Strategy
from threadkeep.wire import Json, Shown


@dataclass(frozen=True, kw_only=True)
class ShownCron(Shown):
    cron_id: UUID
    assistant_id: UUID
    thread_id: UUID | None
    """None gives each run a thread of its own."""
    schedule: str
    timezone: str | None
    end_time: datetime | None
    enabled: bool
    on_run_completed: Literal["delete", "keep"]
    metadata: Json
    next_run_date: datetime | None = None
    """None once `end_time` leaves no more."""
    last_error: str | None = None
    """Why the last firing started no run."""
    # The database sets these.
    created_at: datetime = datetime.min
    updated_at: datetime = datetime.min


@dataclass(frozen=True, kw_only=True)
class Cron(ShownCron):
    owner: str | None
    acting_for: Json | None
    """The user whom its runs are for, as they were when they last set it up."""
    roles: list[str]
    by_api_key: bool
    """Whether that user has been among the project file's API keys, and so has to stay there."""
    stored_assistant_id: UUID | None
    multitask_strategy: Strategy
    spec: RunSpec

    @property
    def caller(self) -> Caller:
        return Caller(user_of(self.acting_for), frozenset(self.roles))

    def due_after(self, now: datetime) -> datetime | None:
        due = next_time(self.schedule, self.timezone, now)
        return None if self.end_time and due > self.end_time else due

    def public(self) -> Json:
        payload = {"assistant_id": self.assistant_id, "multitask_strategy": self.multitask_strategy}
        return {**ShownCron.of(self), "user_id": self.owner, "payload": {**payload, **self.spec.public()}}

    @classmethod
    def from_row(cls, row: DictRow) -> Self:
        return cls(spec=RunSpec.from_stored(row.pop("kwargs")), **row)


_WRITTEN = [
    "kwargs",
    *(name for name in Cron.__dataclass_fields__ if name not in ("spec", "created_at", "updated_at")),
]
_COLUMNS, _VALUES = ", ".join(_WRITTEN), ", ".join(f"%({name})s" for name in _WRITTEN)
# 2 for a schedule that fires several times in a minute, 1 in an hour, and otherwise 0.
_FREQUENCY = r"""
    CASE WHEN schedule ~ '^\s*\d+(\s+\S+){4}\s*$|^\s*\d+\s+\d+(\s+\S+){4}\s*$|^\s*@' THEN 0
        WHEN schedule ~ '^\s*(\d+\s+)?\S+(\s+\S+){4}\s*$' THEN 1 ELSE 2 END
"""


def _params(cron: Cron) -> Json:
    wrapped = {"acting_for": codec.as_json(cron.acting_for), "kwargs": codec.as_json(cron.spec.stored())}
    return {**vars(cron), **wrapped, "metadata": codec.as_jsonb(cron.metadata)}


async def _now(conn: Connection) -> datetime:
    """The database's clock, which all replicas share."""
    row = await fetch_one(conn, "SELECT clock_timestamp() AS now")
    assert row is not None and isinstance(row["now"], datetime)
    return row["now"]


async def insert(db: Database, cron: Cron) -> Cron:
    async with db.read_committed() as conn:
        cron = replace(cron, next_run_date=cron.due_after(await _now(conn)))
        try:
            row = await fetch_one(
                conn, f"INSERT INTO crons ({_COLUMNS}) VALUES ({_VALUES}) RETURNING *", _params(cron)
            )
        except psycopg.errors.ForeignKeyViolation:
            raise NotFound("The cron's thread or assistant has just been deleted.") from None
    assert row is not None
    return Cron.from_row(row)


async def get(db: Database, cron_id: UUID, grant: Grant) -> Cron:
    async with db.connection() as conn:
        return await _granted(conn, cron_id, grant, "")


async def _granted(conn: Connection, cron_id: UUID, grant: Grant, locking: str) -> Cron:
    row = await fetch_one(conn, f"SELECT * FROM crons WHERE cron_id = %s {locking}", [cron_id])
    if row is None or not grant.allows(row["owner"], row["metadata"]):
        raise NotFound(f"Cron {cron_id} was not found.")
    return Cron.from_row(row)


async def update(db: Database, cron_id: UUID, grant: Grant, change: Callable[[Cron], Cron]) -> Cron:
    async with db.transaction() as conn:
        old = await _granted(conn, cron_id, grant, "FOR UPDATE")
        new = change(old)
        # Otherwise the time stands, so that an edit can't swallow a firing that is due.
        if any(
            vars(new)[name] != vars(old)[name] for name in ("schedule", "timezone", "end_time", "enabled")
        ):
            new = replace(new, next_run_date=new.due_after(await _now(conn)))
        row = await fetch_one(
            conn,
            f"UPDATE crons SET ({_COLUMNS}) = ({_VALUES}), updated_at = now() "
            "WHERE cron_id = %(cron_id)s RETURNING *",
            _params(new),
        )
    assert row is not None
    return Cron.from_row(row)


async def delete(db: Database, cron_id: UUID, grant: Grant) -> None:
    async with db.transaction() as conn:
        await _granted(conn, cron_id, grant, "FOR UPDATE")
        await conn.execute("DELETE FROM crons WHERE cron_id = %s", [cron_id])


async def note_key_holders(db: Database, users: Collection[str]) -> None:
    await db.execute(
        "UPDATE crons SET by_api_key = true "
        "WHERE NOT by_api_key AND acting_for->>'identity' = ANY(%s::text[])",
        [list(users)],
    )


@dataclass(frozen=True)
class Due:
    cron_id: UUID
    owner: str | None
    frequent_in_line: int
    """How many crons are due in its line. 0 if that is the line of those which fire hourly at most."""


async def next_due(db: Database, most_of_a_line: int, *, with_frequent: bool) -> list[Due]:
    """The most overdue of each line, in turns. An owner has a line for each degree of `frequency`."""
    rows = await db.fetch_all(
        f"""
        SELECT cron_id, owner, CASE WHEN frequency > 0 THEN in_line ELSE 0 END AS frequent_in_line FROM (
            SELECT cron_id, owner, next_run_date, frequency, count(*) OVER line AS in_line,
                row_number() OVER (line ORDER BY next_run_date) AS turn
            FROM crons, LATERAL (SELECT {_FREQUENCY} AS frequency) kind
            WHERE enabled AND next_run_date <= now() AND (frequency = 0 OR %s)
            WINDOW line AS (PARTITION BY owner, frequency)
        ) due WHERE turn <= %s ORDER BY turn, next_run_date
        """,
        [with_frequent, most_of_a_line],
    )
    return [Due(**row) for row in rows]


async def if_still_due(db: Database, cron_id: UUID) -> tuple[Cron, datetime] | None:
    """With the time now."""
    row = await db.fetch_one(
        "SELECT *, now() FROM crons WHERE cron_id = %s AND enabled AND next_run_date <= now()", [cron_id]
    )
    if row is None:
        return None
    now = row.pop("now")
    return Cron.from_row(row), now


async def advance_if_unchanged(db: Database, cron: Cron, to: datetime | None, error: str | None) -> None:
    await db.execute(
        "UPDATE crons SET next_run_date = %s, last_error = %s WHERE cron_id = %s AND next_run_date = %s",
        [to, error, cron.cron_id, cron.next_run_date],
    )


@dataclass(frozen=True)
class CronFilter:
    assistant_id: UUID | str | None
    """The service turns a name into an id."""
    thread_id: UUID | None
    enabled: bool | None
    metadata: Json

    def within(self, db: Database, grant: Grant) -> Search[Cron]:
        params = {**vars(self), "metadata": codec.as_jsonb(self.metadata)}
        given = [name for name in ("assistant_id", "thread_id", "enabled") if params[name] is not None]
        conditions = [
            grant.sql(params, "crons"),
            "metadata @> %(metadata)s",
            *(f"{name} = %({name})s" for name in given),
        ]
        return Search(db, f"crons WHERE {' AND '.join(conditions)}", params, Cron.from_row, "cron_id")
