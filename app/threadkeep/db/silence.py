"""Tells a slow statement from a connection that has become a black hole, by asking on a new connection.

TCP can't tell: a proxy or a failed-over address may acknowledge every packet and pass none on.

Behind a pooler the question goes to the direct URL, whose role must be the same or have `pg_read_all_stats`
to see the statement. A silent session can't be ended there, so its locks last until its idle timeout.
"""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, TypeVar

import psycopg
from psycopg.rows import tuple_row

from threadkeep.db.url import connect_options

T = TypeVar("T")
Steps = Generator[Any, Any, T]
"""How psycopg waits: it yields what it needs of the socket, and is sent what is ready, or 0."""

ASK_EVERY_SECONDS = 2
_PROBE_SECONDS = 3
_LOST_AFTER_DENIALS = 3
_LOST_AFTER_UNANSWERED_SECONDS = 30

WHO_AM_I = """
    SELECT pid, backend_start, usesysid, pg_postmaster_start_time(),
        current_setting('transaction_read_only')::bool, current_setting('default_transaction_isolation')
    FROM pg_stat_activity WHERE pid = pg_backend_pid()
"""
# Behind a pooler the backend is unknown, so any that has been at work for about as long will do.
_IS_AT_WORK = """
    SELECT CASE
    WHEN %(pid)s::int IS NOT NULL AND pg_postmaster_start_time() <> %(server_started)s THEN false
    WHEN pg_has_role(%(role)s::oid, 'USAGE') OR pg_has_role('pg_read_all_stats', 'USAGE') THEN
        EXISTS (
            SELECT FROM pg_stat_activity
            WHERE datname = current_database() AND usesysid = %(role)s::oid AND pid <> pg_backend_pid()
              AND wait_event_type IS DISTINCT FROM 'Client' AND backend_type = 'client backend'
              AND CASE WHEN %(pid)s::int IS NOT NULL THEN pid = %(pid)s AND backend_start = %(started)s ELSE
                  query_start > now() - (%(waited)s + 1) * interval '1 s'
                  AND xact_start < now() - %(silent)s * interval '0.5 s'
              END
        )
    END
"""
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"


@dataclass(frozen=True)
class Session:
    """The server's end of a connection."""

    pid: int | None
    """None behind a pooler, where it changes from one transaction to the next."""
    started: datetime
    role: int
    server_started: datetime
    is_read_only: bool
    isolation: str

    @classmethod
    def of(cls, conn: psycopg.BaseConnection[Any], who_am_i: Any) -> Self:
        pid, *rest = who_am_i
        return cls(pid if pid == conn.info.backend_pid else None, *rest)


@dataclass
class Silence:
    """A stretch in which nothing has moved on a connection that waits for a reply."""

    session: Session | None
    asked_at: float
    since: float
    denials: int = 0
    """How many times in a row the server has known of no such statement, or couldn't be reached."""
    unanswered: int = 0
    """How many times in a row it wouldn't say, as when it has no connection to spare."""

    @property
    def is_lost(self) -> bool:
        return (
            self.denials >= _LOST_AFTER_DENIALS
            or self.unanswered * ASK_EVERY_SECONDS >= _LOST_AFTER_UNANSWERED_SECONDS
        )


def ask_about(url: str, silences: Sequence[Silence]) -> None:
    """Add the server's word to each one's count. It blocks."""
    try:
        with connect_briefly(url, _PROBE_SECONDS) as conn:
            verdicts = [_is_at_work(conn, silence) for silence in silences]
    except psycopg.errors.ConnectionTimeout:
        # That took as long as two questions, and says more than one.
        for silence in silences:
            silence.denials += 2
        return
    except psycopg.Error:
        verdicts = [None] * len(silences)
    for silence, verdict in zip(silences, verdicts, strict=True):
        silence.denials = silence.denials + 1 if verdict is False else 0
        silence.unanswered = silence.unanswered + 1 if verdict is None else 0


def _is_at_work(conn: psycopg.Connection, silence: Silence) -> bool | None:
    if silence.session is None:
        return False
    now = time.monotonic()
    params = {**vars(silence.session), "waited": now - silence.asked_at, "silent": now - silence.since}
    [(verdict,)] = conn.execute(_IS_AT_WORK, params)
    return None if verdict is None else bool(verdict)


def end_sessions(url: str, sessions: Sequence[Session | None]) -> None:
    """Free their locks and their places: the server may never learn that we have left. It blocks."""
    if known := [(session.pid, session.started) for session in sessions if session and session.pid]:
        try:
            with connect_briefly(url, _PROBE_SECONDS) as conn:
                conn.cursor().executemany(_END, known)
        except psycopg.Error:
            return  # idle_in_transaction_session_timeout frees the locks too, but later.


def noting_progress(steps: Steps[T], note: Callable[[bool], None]) -> Steps[T]:
    """`note` is told whether anything has moved, each time that psycopg looks at the socket."""
    try:
        wanted = next(steps)
        while True:
            ready = yield wanted
            note(bool(ready))
            wanted = steps.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


class _BlockingConnection(psycopg.Connection):
    patience: float
    is_lost: Callable[[Silence], bool]
    """Called after each `patience` seconds of silence."""
    session: Session | None = None

    def wait(self, gen: Steps[T], *args: Any, **kwargs: Any) -> T:
        asked_at = checked_at = time.monotonic()
        silence = Silence(self.session, asked_at, asked_at)

        def note(has_moved: bool) -> None:
            nonlocal silence, checked_at
            now = time.monotonic()
            if has_moved:
                silence, checked_at = Silence(self.session, asked_at, now), now
            elif now - checked_at >= self.patience:
                if self.is_lost(silence):
                    self.close()
                    raise psycopg.errors.ConnectionTimeout("the database has stopped answering")
                checked_at = time.monotonic()

        return super().wait(noting_progress(gen, note), *args, **kwargs)


def connect_briefly(url: str, seconds: float) -> psycopg.Connection:
    """A blocking connection for quick statements. It gives up on one after `seconds` of silence."""
    conn = _BlockingConnection.connect(**connect_options(url), prepare_threshold=None)
    conn.patience, conn.is_lost = seconds, lambda _: True
    return conn


def connect_patiently(url: str) -> psycopg.Connection:
    """A blocking connection that waits for as long as the server is at work on its statement."""

    def is_lost(silence: Silence) -> bool:
        ask_about(url, [silence])
        if silence.is_lost:
            end_sessions(url, [silence.session])
        return silence.is_lost

    conn = _BlockingConnection.connect(**connect_options(url))
    conn.patience, conn.is_lost = ASK_EVERY_SECONDS, is_lost
    conn.session = Session.of(conn, conn.cursor(row_factory=tuple_row).execute(WHO_AM_I).fetchone())
    return conn
