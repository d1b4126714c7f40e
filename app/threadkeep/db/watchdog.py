"""Puts a deadline on every wait of a process's async connections, with one timer for them all."""

import asyncio
import math
import os
import socket
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet

import psycopg
import structlog
from psycopg.pq import TransactionStatus
from psycopg.rows import DictRow, tuple_row

from threadkeep.db import silence
from threadkeep.db.silence import Session, Silence, Steps
from threadkeep.tasks import start_thread

log = structlog.get_logger(__name__)

T = TypeVar("T")

# While the database is read-only every connection is to be replaced, but not for each statement.
_SHORTEST_LIFE_SECONDS = 1


class WatchedConnection(psycopg.AsyncConnection[DictRow]):
    session: Session | None = None
    is_lent = True
    """False while it lies in a pool."""
    opened_at = asked_at = moved_at = 0.0
    retires_at = math.inf

    def wait(self, gen: Steps[T], *args: Any, **kwargs: Any) -> Coroutine[Any, Any, T]:
        self.asked_at = self.moved_at = time.monotonic()
        return super().wait(silence.noting_progress(gen, self._note), *args, **kwargs)

    def _note(self, has_moved: bool) -> None:
        if has_moved:
            self.moved_at = time.monotonic()

    @property
    def is_retired(self) -> bool:
        return time.monotonic() >= self.retires_at

    def retire(self) -> None:
        """Have it replaced before its next use."""
        self.retires_at = self.opened_at + _SHORTEST_LIFE_SECONDS

    def cut(self) -> None:
        """Whoever waits on it gets an OperationalError. Closing the descriptor wouldn't wake them."""
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as end:
            end.shutdown(socket.SHUT_RDWR)


class Watchdog:
    def __init__(self, direct_url: str) -> None:
        self._url = direct_url
        self._connections: WeakSet[WatchedConnection] = WeakSet()
        self._silences: dict[WatchedConnection, Silence] = {}

    @property
    def has_doubts(self) -> bool:
        """Whether something waits for a reply that the server isn't working on."""
        return any(one.denials and _is_still(conn, one) for conn, one in self._silences.items())

    async def adopt(self, conn: WatchedConnection) -> None:
        conn.opened_at = time.monotonic()
        self._connections.add(conn)
        found = await conn.cursor(row_factory=tuple_row).execute(silence.WHO_AM_I, prepare=False)
        conn.session = Session.of(conn, await found.fetchone())
        if conn.session.is_read_only:
            # A session can stay so after the database has ceased to be.
            conn.retire()

    def retire_all(self) -> None:
        for conn in self._connections:
            conn.retire()

    async def watch_for_ever(self) -> None:
        began = time.monotonic()
        while True:
            period = silence.ASK_EVERY_SECONDS if self._silences else 1
            # Never no time at all: replies that came while the loop was blocked must be read first.
            await asyncio.sleep(max(began + period - time.monotonic(), 0.1))
            began = time.monotonic()
            self._note_silences()
            if self._silences:
                await asyncio.wrap_future(
                    start_thread(silence.ask_about, self._url, list(self._silences.values()))
                )
            if lost := [conn for conn, one in self._silences.items() if one.is_lost and _is_still(conn, one)]:
                await self._give_up_on(lost)

    def _note_silences(self) -> None:
        earlier, self._silences = self._silences, {}
        for conn in self._connections:
            known = earlier.get(conn)
            if known and _is_still(conn, known):
                self._silences[conn] = known
            elif _is_waiting(conn) and time.monotonic() - conn.moved_at >= silence.ASK_EVERY_SECONDS:
                self._silences[conn] = Silence(conn.session, conn.asked_at, conn.moved_at)

    async def _give_up_on(self, lost: list[WatchedConnection]) -> None:
        log.warning("the database has gone silent on open connections; replacing them", silent=len(lost))
        # The rest have most likely met the same fate, and finding out one by one would take minutes.
        self.retire_all()
        doubted = [conn for conn, one in self._silences.items() if one.denials and _is_still(conn, one)]
        idle = [conn for conn in self._connections if not conn.is_lent and not conn.closed]
        gone = {*lost, *doubted, *idle}
        for conn in gone:
            conn.cut()
        await asyncio.wrap_future(
            start_thread(silence.end_sessions, self._url, [conn.session for conn in gone])
        )


def _is_waiting(conn: WatchedConnection) -> bool:
    return conn.pgconn.transaction_status == TransactionStatus.ACTIVE


def _is_still(conn: WatchedConnection, known: Silence) -> bool:
    return conn.moved_at == known.since and _is_waiting(conn)
