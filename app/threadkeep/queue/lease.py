"""A worker's heartbeat. While it beats, no other worker takes that worker's runs."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import structlog

from threadkeep.db.pool import Database
from threadkeep.db.silence import connect_briefly
from threadkeep.queue import stand_in
from threadkeep.tasks import start_thread

log = structlog.get_logger(__name__)

_BEATS_PER_LEASE = 5
# As it was before the project's folders were added, whose files may have the names of libraries.
_IMPORT_PATH = [*sys.path, str(Path(__file__).parents[2])]


class Lease:
    """Beats from a thread with its own connection, so that a node which blocks the event loop, or a busy
    pool, doesn't cost a healthy worker its runs. After `max_blocked` seconds of that it stops on purpose.

    A process stands in for the thread while a node holds the GIL.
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
        self._loop_seen = self._last_beat = self._steady_since = time.monotonic()
        beating = asyncio.wrap_future(start_thread(self._beat_until_stopped))
        try:
            while not (await asyncio.wait([beating], timeout=self.interval))[0]:
                self._note_loop_is_alive()
            beating.result()
        finally:
            self.stop()

    def stop(self) -> None:
        self._stop.set()

    def _beat_until_stopped(self) -> None:
        with self._stand_in() as show_life:

            def is_due() -> bool:
                show_life()
                return not self._stop.wait(self.interval)

            while is_due():
                try:
                    # Soon enough that a new connection can beat before the lease runs out.
                    with connect_briefly(self._url, self.interval * 1.5) as conn:
                        self._beat(conn)
                        while is_due():
                            self._beat(conn)
                except psycopg.Error as error:
                    log.debug("heartbeat failed", error=str(error))

    @contextmanager
    def _stand_in(self) -> Iterator[Callable[[], None]]:
        orders = {
            "path": _IMPORT_PATH,
            "pid": os.getpid(),
            "url": self._url,
            "worker_id": self.worker_id,
            "interval": self.interval,
            "max_blocked": self._max_blocked,
        }
        command = [sys.executable, "-I", "-S", stand_in.__file__]
        # In a session of its own, out of reach of the terminal's Ctrl-C: the worker still has to drain.
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as process:
            pipe = process.stdin
            assert pipe is not None

            def tell(data: bytes = b".") -> None:
                # Without its stand-in the heartbeat still serves.
                with suppress(OSError):
                    pipe.write(data)

            tell(json.dumps(orders).encode() + b"\n")
            os.set_blocking(pipe.fileno(), False)
            try:
                yield tell
            finally:
                process.kill()

    def _beat(self, conn: psycopg.Connection) -> None:
        if (blocked := time.monotonic() - self._loop_seen) > self._max_blocked:
            log.error("the event loop is blocked, so other workers may take its runs", seconds=round(blocked))
            return
        conn.execute(stand_in.BEAT, [self.worker_id])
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
