"""Calls per tool and minute, summed over all replicas. Counted in memory, and stored now and then."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import psycopg

from threadkeep.db import codec
from threadkeep.db.pool import Database
from threadkeep.secrets import scrubbed, without_url_details

_BUCKET_SECONDS = (60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
_MOST_BUCKETS = 72
_LONGEST_ERROR = 500
_LOST = "The call started and never reported back, so it may have had its effect."

_ADD = """
    INSERT INTO tool_stats AS stored
    SELECT to_timestamp(minute), tool, calls, failures, total_ms, max_ms, lost, last_error, last_error_at
    FROM json_to_recordset(%s) AS r(
        minute bigint, tool text, calls bigint, failures bigint, total_ms float8, max_ms float8,
        lost bigint, last_error text, last_error_at timestamptz
    )
    -- One order for all replicas, or two of them could deadlock.
    ORDER BY minute, tool
    ON CONFLICT (minute, tool) DO UPDATE
    SET calls = stored.calls + excluded.calls, failures = stored.failures + excluded.failures,
        total_ms = stored.total_ms + excluded.total_ms, max_ms = greatest(stored.max_ms, excluded.max_ms),
        lost = stored.lost + excluded.lost,
        last_error = CASE WHEN excluded.last_error_at >= coalesce(stored.last_error_at, '-infinity')
            THEN excluded.last_error ELSE stored.last_error END,
        last_error_at = greatest(stored.last_error_at, excluded.last_error_at)
"""
_READ = """
    SELECT tool, to_timestamp(floor(extract(epoch FROM minute) / %(seconds)s) * %(seconds)s) AS start,
           sum(calls)::bigint AS calls, sum(failures)::bigint AS failures,
           round(sum(total_ms)::numeric, 1)::float8 AS total_ms,
           round(max(max_ms)::numeric, 1)::float8 AS max_ms, sum(lost)::bigint AS lost,
           (array_agg(last_error ORDER BY last_error_at DESC NULLS LAST))[1] AS last_error,
           max(last_error_at) AS last_error_at
    FROM tool_stats WHERE minute >= to_timestamp(%(since)s)
    GROUP BY tool, start ORDER BY tool, start
"""


@dataclass(frozen=True)
class Period:
    tool: str
    start: datetime
    seconds: int
    calls: int
    failures: int
    total_ms: float
    max_ms: float
    lost: int
    """Of the failures, those that never reported back. They add no time."""
    last_error: str | None
    last_error_at: datetime | None


@dataclass
class _Sum:
    calls: int = 0
    failures: int = 0
    total_ms: float = 0
    max_ms: float = 0
    lost: int = 0
    last_error: str | None = None
    last_error_at: datetime | None = None

    def add(self, other: "_Sum") -> None:
        self.calls += other.calls
        self.failures += other.failures
        self.total_ms += other.total_ms
        self.max_ms = max(self.max_ms, other.max_ms)
        self.lost += other.lost
        if other.last_error_at and other.last_error_at >= (self.last_error_at or other.last_error_at):
            self.last_error, self.last_error_at = other.last_error, other.last_error_at


def _storable(error: str) -> str:
    """A text column takes no U+0000 and no half of a surrogate pair."""
    text = without_url_details(scrubbed(error)[:_LONGEST_ERROR])
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


class ToolStats:
    def __init__(self, db: Database, retention_seconds: float) -> None:
        self._db = db
        self._retention = retention_seconds
        self._unstored: dict[tuple[int, str], _Sum] = {}
        # Sync nodes call their tools on other threads.
        self._lock = threading.Lock()

    def count(self, tool: str, ms: float | None, failed: bool, error: str | None = None) -> None:
        """`ms` is None for a call that was lost. Call it in the run's context, which knows its secrets."""
        one = _Sum(1, failed, ms or 0, ms or 0, int(ms is None))
        if text := _LOST if ms is None else error:
            one.last_error, one.last_error_at = _storable(text), datetime.now(UTC)
        self._add((int(time.time()) // 60 * 60, tool), one)

    def _add(self, key: tuple[int, str], more: _Sum) -> None:
        with self._lock:
            self._unstored.setdefault(key, _Sum()).add(more)

    async def flush(self) -> None:
        """Makes no query if nothing was counted."""
        with self._lock:
            sums, self._unstored = self._unstored, {}
        if not sums:
            return
        rows = [{"minute": minute, "tool": tool, **vars(total)} for (minute, tool), total in sums.items()]
        try:
            await self._db.execute(_ADD, [codec.as_json(rows)])
        except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction):
            for key, total in sums.items():
                self._add(key, total)
            raise
        await self._db.execute(
            "DELETE FROM tool_stats WHERE minute < to_timestamp(%s)", [time.time() - self._retention]
        )

    async def flush_if_possible(self) -> None:
        """For a process that is stopping, which these figures mustn't hold up."""
        with suppress(psycopg.Error, TimeoutError):
            await asyncio.wait_for(self.flush(), 1)

    async def read(self, hours: float) -> list[Period]:
        """The longer the period, the longer the buckets. Those without a call are left out."""
        await self.flush()
        period = hours * 3600
        seconds = next((size for size in _BUCKET_SECONDS if period / size <= _MOST_BUCKETS), 86400)
        since = (time.time() - period) // seconds * seconds
        rows = await self._db.fetch_all(_READ, {"seconds": seconds, "since": since})
        return [Period(**row, seconds=seconds) for row in rows]
