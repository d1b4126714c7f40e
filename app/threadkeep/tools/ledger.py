"""The effect ledger: what each guarded call was asked, whether it started, and its result.

It outlives a crash or a pause, which is how a side effect isn't repeated.
"""

import asyncio
import json
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NotRequired, TypedDict
from uuid import UUID, uuid5

from langgraph.runtime import ExecutionInfo

from threadkeep.db import codec, rows
from threadkeep.db.pool import Connection, fetch_all, fetch_one
from threadkeep.graphs.scope import RunScope, current_scope

_NAMESPACE = UUID("6f1d3c52-8a0b-4c57-9f43-2b7e5d9a1c08")
_REMEMBERED_WITHOUT_A_SERVER = 10_000


Row = dict[str, Any]
Work = Callable[[Connection], Awaitable[object]]
"""What must be written in the same transaction as an entry. Without a server it is left out."""


def digest(*parts: Any) -> UUID:
    return uuid5(_NAMESPACE, json.dumps(parts, sort_keys=True, default=str))


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


class Reason(TypedDict):
    """Why a call asks."""

    type: Literal["rule", "repeat", "unique", "total", "unclear"]
    text: str
    call: NotRequired[str]
    """Stands for the earlier call that this one repeats."""
    started_at: NotRequired[str]
    so_far: NotRequired[float]
    above: NotRequired[float]


class ApprovalRequest(TypedDict):
    """One request for approval, as it was shown."""

    args: dict[str, Any]
    facts: Any
    problem: str | None
    reasons: NotRequired[list[Reason]]


@dataclass
class Entry:
    key: UUID
    name: str
    step: str
    call_ref: UUID | None = None
    starts: int = 0
    finished: bool = False
    questions: list[ApprovalRequest] = field(default_factory=list)
    edited_args: dict[str, Any] | None = None
    result: Any = None
    fingerprints: list[UUID] = field(default_factory=list)
    """By these a later call finds that it equals this one. Empty unless this one may have had its effect."""
    started_at: datetime | None = None
    by_position: bool = True
    """Whether its questions go through `interrupt()`. See `tools.asking`."""
    in_flight: bool = False
    """Whether the tool's statistics have yet to hear how its last start ended."""

    # For a call that is guarded from outside its graph. See `tools.outside`.
    task: str | None = None
    place: str | None = None
    """Stands for its tool, and its position among the task's calls."""
    call_id: str | None = None
    root_step: str | None = None
    """Set if no transcript need show the call: the root graph's checkpoint when it was made."""
    numbers: dict[str, list[int]] = field(default_factory=dict)
    """What it has drawn from its task's counters."""
    runs_a_graph: bool = False
    returned: list[Any] = field(default_factory=list)
    """Holds the tool's own return value, where its caller wanted no message."""
    args: dict[str, Any] | None = None
    """With secrets hidden. Like the next two, they are kept only for `threadkeep replay`."""
    is_nested: bool = False
    """Whether another tool made the call."""
    error: str | None = None
    """What it last raised into the graph's code."""

    @classmethod
    def blank(cls, task: ExecutionInfo | None, name: str, *identity: Any, call_ref: UUID | None) -> "Entry":
        """A task's id survives a crash and a resume, and a fork gets new ones."""
        if task is None:
            raise RuntimeError(f"{name} was called outside a graph. Call it from a node of a running graph.")
        key = digest(task.checkpoint_id, task.task_id, name, *identity)
        return cls(key, name, task.checkpoint_id, call_ref, by_position=current_scope.get() is None)

    def as_row(self) -> Row:
        row = dict(vars(self))
        row["detail"] = codec.encode({name: row.pop(name) for name in _DETAIL})
        return row

    @classmethod
    def from_row(cls, row: Row) -> "Entry":
        columns = dict(row)
        detail = codec.decode(columns.pop("detail"), keep_classes=True)
        return cls(**columns, **detail)


_COLUMNS = {"key": "uuid", "name": "text", "step": "text", "call_ref": "uuid", "starts": "int"}
_COLUMNS |= {"finished": "boolean", "fingerprints": "uuid[]"}
_DETAIL = [name for name in Entry.__dataclass_fields__ if name not in _COLUMNS]
_SELECT = f"SELECT {', '.join(_COLUMNS)}, detail FROM effects WHERE thread_id = %(thread_id)s"

# Writes whole values, never increments: `fenced` may run it twice.
_EFFECTS = rows.Table(
    "effects",
    {"thread_id": "uuid", **_COLUMNS},
    key=("thread_id", "key"),
    blob_column="detail",
    on_conflict="""
        DO UPDATE SET step = excluded.step, starts = excluded.starts, finished = excluded.finished,
            fingerprints = excluded.fingerprints, detail = excluded.detail, updated_at = clock_timestamp()
    """,
    replaces=lambda row: True,
)


def _add(batch: rows.Rows, thread_id: UUID, entry: Entry) -> None:
    row = entry.as_row()
    detail = row.pop("detail")
    batch.add(_EFFECTS, {**row, "thread_id": thread_id}, detail)


async def write(conn: Connection, thread_id: UUID, entry: Entry) -> None:
    _add(batch := rows.Rows(), thread_id, entry)
    await rows.write(conn, batch)


async def equal_calls(conn: Connection, thread_id: UUID, entry: Entry, fingerprint: UUID) -> list[Entry]:
    """The thread's latest other calls with this fingerprint, newest first."""
    query = (
        f"{_SELECT} AND %(wanted)s = ANY(fingerprints) AND key <> %(key)s ORDER BY updated_at DESC LIMIT 50"
    )
    found = await fetch_all(conn, query, {"thread_id": thread_id, "wanted": fingerprint, "key": entry.key})
    return [Entry.from_row(row) for row in found]


async def entries_of(conn: Connection, thread_id: UUID) -> list[Entry]:
    """In the order in which they last changed."""
    found = await fetch_all(conn, f"{_SELECT} ORDER BY updated_at", {"thread_id": thread_id})
    return [Entry.from_row(row) for row in found]


class _PostgresLedger:
    def __init__(self, scope: RunScope) -> None:
        self._scope = scope
        self._tasks: set[tuple[str, str]] = set()
        self._turns: dict[UUID, asyncio.Lock] = {}

    def is_known(self, key: UUID) -> bool:
        """Whether this attempt has had a turn at the entry, and so may have changed it."""
        return key in self._turns

    def turn_at(self, key: UUID) -> AbstractAsyncContextManager[object]:
        """One call can be in several tasks at once. The fence keeps other attempts out, and this the rest."""
        return self._turns.setdefault(key, asyncio.Lock())

    async def load(self, blank: Entry) -> Entry:
        """The stored entry with the same key, or else `blank`."""
        return blank if self._is_new(blank) else await self._one("key = %(key)s", key=blank.key) or blank

    async def load_on_any_branch(self, blank: Entry) -> Entry:
        """As `load`, but before `blank` comes the latest entry in which the same call started."""
        best = """
            (key = %(key)s OR call_ref = %(ref)s AND starts > 0)
            ORDER BY key = %(key)s DESC, updated_at DESC LIMIT 1
        """
        return (
            blank
            if self._is_new(blank)
            else await self._one(best, key=blank.key, ref=blank.call_ref) or blank
        )

    def _is_new(self, blank: Entry) -> bool:
        """Spares most calls a query. Not those of `once`, which take no turn and so are never known."""
        is_a_tool_call = blank.call_ref is not None or blank.task is not None
        return is_a_tool_call and self._scope.is_fresh(blank.step) and not self.is_known(blank.key)

    async def of_task(self, step: str, task: str) -> list[Entry]:
        """What earlier passes through the task have stored."""
        if self._scope.is_fresh(step) and (step, task) not in self._tasks:
            self._tasks.add((step, task))
            return []
        params = {"thread_id": self._scope.thread_id, "step": step}
        found = await self._scope.read(lambda conn: fetch_all(conn, f"{_SELECT} AND step = %(step)s", params))
        return [entry for entry in map(Entry.from_row, found) if entry.task == task]

    async def find(self, call_ref: UUID, step: str | None = None) -> Entry | None:
        """The latest entry for a call of the transcript, and if it has started anywhere, one that says so."""
        latest = """
            call_ref = %(ref)s AND step = coalesce(%(step)s, step)
            ORDER BY starts > 0 DESC, updated_at DESC LIMIT 1
        """
        return await self._one(latest, ref=call_ref, step=step)

    async def save(self, entry: Entry, also: Work | None = None) -> None:
        async def both(conn: Connection) -> None:
            await write(conn, self._scope.thread_id, entry)
            assert also is not None
            await also(conn)

        if also is None:
            self.save_soon(entry)
            await self._scope.sink.commit()
        else:
            await self._scope.fenced(both)

    def save_soon(self, entry: Entry) -> None:
        """With the run's next commit."""
        _add(self._scope.sink.rows, self._scope.thread_id, entry)
        self._scope.sink.commit_soon()

    async def _one(self, condition: str, **params: Any) -> Entry | None:
        params["thread_id"] = self._scope.thread_id
        row = await self._scope.read(lambda conn: fetch_one(conn, f"{_SELECT} AND {condition}", params))
        return Entry.from_row(row) if row else None


class _MemoryLedger:
    def __init__(self) -> None:
        self._rows: OrderedDict[UUID, Row] = OrderedDict()
        self._lock = threading.Lock()

    async def of_task(self, step: str, task: str) -> list[Entry]:
        with self._lock:
            found = [Entry.from_row(row) for row in self._rows.values() if row["step"] == step]
        return [entry for entry in found if entry.task == task]

    def is_known(self, key: UUID) -> bool:
        return False

    def turn_at(self, key: UUID) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def load(self, blank: Entry) -> Entry:
        row = self._rows.get(blank.key)
        return Entry.from_row(row) if row else blank

    # These rows are not kept by thread, so the same reply in two threads would look like one call.
    load_on_any_branch = load

    async def find(self, call_ref: UUID, step: str | None = None) -> Entry | None:
        with self._lock:
            for row in reversed(self._rows.values()):
                if row["call_ref"] == call_ref and step in (None, row["step"]):
                    return Entry.from_row(row)
        return None

    async def save(self, entry: Entry, also: Work | None = None) -> None:
        self.save_soon(entry)

    def save_soon(self, entry: Entry) -> None:
        row = entry.as_row()
        with self._lock:
            self._rows[entry.key] = row
            self._rows.move_to_end(entry.key)
            if len(self._rows) > _REMEMBERED_WITHOUT_A_SERVER:
                self._rows.popitem(last=False)


Ledger = _PostgresLedger | _MemoryLedger
_in_memory = _MemoryLedger()
_current: ContextVar[Ledger] = ContextVar("threadkeep_ledger", default=_in_memory)


def open_ledger(scope: RunScope) -> None:
    """For the rest of this attempt's context."""
    _current.set(_PostgresLedger(scope))


def current_ledger() -> Ledger:
    """PostgreSQL inside a server. Outside one, memory, which serves a resume but not a crash."""
    return _current.get()


async def started_past_the_last_checkpoint(conn: Connection, thread_id: UUID, since: datetime) -> list[str]:
    """The names of effects whose step was never stored, so that no later attempt can find their entries."""
    # Checkpoint ids sort by time.
    cursor = await conn.execute(
        """
        SELECT DISTINCT name FROM effects
        WHERE thread_id = %(thread_id)s AND starts > 0 AND updated_at >= %(since)s AND step > (
            SELECT coalesce(max(checkpoint_id), '') FROM checkpoints
            WHERE thread_id = %(as_text)s AND checkpoint_ns = ''
        )
        ORDER BY name
        """,
        {"thread_id": thread_id, "as_text": str(thread_id), "since": since},
    )
    return [row["name"] for row in await cursor.fetchall()]


async def copy_entries(conn: Connection, source: UUID, target: UUID) -> None:
    """Without them, a call that was half done would start again in a thread's copy as if it never had."""
    await conn.execute(
        """
        INSERT INTO effects
        SELECT copied.*
        FROM effects, jsonb_populate_record(effects, jsonb_build_object('thread_id', %s::uuid)) AS copied
        WHERE effects.thread_id = %s
        """,
        [target, source],
    )
