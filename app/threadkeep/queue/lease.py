"""A worker's heartbeat. While it beats, no other worker takes that worker's runs."""

import asyncio
import threading
import time

import psycopg
import structlog

from threadkeep.db.pool import Database
from threadkeep.db.url import connect_options
from threadkeep.tasks import start_thread

log = structlog.get_logger(__name__)

_BEATS_PER_LEASE = 5

# An upsert, because a process that was frozen for long may find its row pruned.
_BEAT = """
    INSERT INTO procrastinate_workers (id) OVERRIDING SYSTEM VALUE VALUES (%s)
    ON CONFLICT (id) DO UPDATE SET last_heartbeat = now()
"""


class Lease:
    """Beats from a thread with its own connection, so that a node which blocks the event loop, or a busy
    pool, doesn't cost a healthy worker its runs. After `max_blocked` seconds of that it stops on purpose.
    """

    def __init__(self, db: Database, url: str, seconds: float, max_blocked: float) -> None:
        self._db = db
        self._url = url
        self.seconds = seconds
        self.interval = seconds / _BEATS_PER_LEASE
        self._max_blocked = max_blocked
        self._stop = threading.Event()
        self._loop_seen = self._last_beat = self._steady_since = time.monotonic()

    @property
    def steady(self) -> bool:
        """Whether this worker has beaten for a whole lease without a break.

        Until then it mustn't judge others: after an outage of the database, every heartbeat looks stale.
        """
        now = time.monotonic()
        return now - self._steady_since >= self.seconds and now - self._last_beat < self.seconds / 2

    async def register(self) -> None:
        await self._db.execute("SELECT procrastinate_prune_stalled_workers_v1(86400)")
        row = await self._db.fetch_one("SELECT worker_id FROM procrastinate_register_worker_v1()")
        assert row is not None
        self.worker_id: int = row["worker_id"]

    async def beat_until_stopped(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop_seen = self._last_beat = self._steady_since = time.monotonic()
        try:
            await asyncio.wrap_future(start_thread(self._beat_until_stopped))
        finally:
            self.stop()

    def stop(self) -> None:
        self._stop.set()

    def _beat_until_stopped(self) -> None:
        while not self._stop.wait(self.interval):
            try:
                with psycopg.connect(**connect_options(self._url), prepare_threshold=None) as conn:
                    self._beat(conn)
                    while not self._stop.wait(self.interval):
                        self._beat(conn)
            except psycopg.Error as error:
                log.debug("heartbeat failed", error=str(error))

    def _beat(self, conn: psycopg.Connection) -> None:
        self._loop.call_soon_threadsafe(self._note_loop_is_alive)
        if (blocked := time.monotonic() - self._loop_seen) > self._max_blocked:
            log.error("the event loop is blocked, so other workers may take its runs", seconds=round(blocked))
            return
        conn.execute(_BEAT, [self.worker_id])
        now = time.monotonic()
        if now - self._last_beat >= self.seconds / 2:
            self._steady_since = now
        self._last_beat = now

    def _note_loop_is_alive(self) -> None:
        now = time.monotonic()
        if (blocked := now - self._loop_seen - self.interval) > 1:
            log.warning(
                "the event loop was blocked; use sync nodes for blocking work", seconds=round(blocked)
            )
        self._loop_seen = now
