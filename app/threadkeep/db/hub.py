"""One LISTEN connection per process, shared by everything that waits for news."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import psycopg
import structlog
from psycopg import sql

from threadkeep.db.pool import Database
from threadkeep.db.url import connect_options
from threadkeep.db.watchdog import WatchedConnection
from threadkeep.errors import StartupError

log = structlog.get_logger(__name__)

CHANNEL = "threadkeep"
_TOPICS_PER_PAYLOAD = 150  # A payload holds 8,000 bytes.
_PING_SECONDS = 5


class Hub:
    """Carries topics, written `kind:key`, to the other processes.

    A notification is only a hint to look at the tables. Those sent while the connection is down are lost,
    so listeners also get a call each time that it is made.
    """

    def __init__(self, db: Database, url: str) -> None:
        self._db = db
        self._url = url
        self._origin = secrets.token_hex(8)
        self._by_kind: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)
        self._by_channel: dict[str, Callable[[], None]] = {}
        self._on_connect: list[Callable[[], None]] = []
        self._connected = asyncio.Event()

    def on_topic(self, kind: str, callback: Callable[[str], None]) -> None:
        self._by_kind[kind].append(callback)

    def on_channel(self, channel: str, callback: Callable[[], None]) -> None:
        """Listen to a channel that isn't ours. Call this before it starts to listen."""
        self._by_channel[channel] = callback

    def on_connect(self, callback: Callable[[], None]) -> None:
        self._on_connect.append(callback)

    def payloads(self, topics: Iterable[str]) -> list[str]:
        """What to pass to `pg_notify(CHANNEL, …)`. The sending process doesn't hear its own topics."""
        topics = list(topics)
        starts = range(0, len(topics), _TOPICS_PER_PAYLOAD)
        return [" ".join([self._origin, *topics[start : start + _TOPICS_PER_PAYLOAD]]) for start in starts]

    async def require_working(self) -> None:
        """Call it once `listen_for_ever` runs. Raises StartupError."""
        heard = asyncio.Event()
        self.on_topic("probe", lambda key: heard.set() if key == self._origin else None)
        try:
            async with asyncio.timeout(10):
                await self._connected.wait()
                async with self._db.connection() as conn:
                    probe = [CHANNEL, f"- probe:{self._origin}"]
                    await conn.execute("SELECT pg_notify(%s, %s)", probe, prepare=False)
                await heard.wait()
        except TimeoutError:
            raise StartupError(
                "PostgreSQL's notifications don't arrive, as happens behind PgBouncer in transaction mode. "
                "Set THREADKEEP_DIRECT_DATABASE_URL to a URL that reaches the same database directly."
            ) from None

    async def listen_for_ever(self) -> None:
        told = None
        while True:
            try:
                await self._listen()
            except psycopg.Error as error:
                cause = str(error).partition("\n")[0]
                if self._connected.is_set() or cause != told:
                    log.warning("lost the database; reconnecting", error=(told := cause))
            self._connected.clear()
            await asyncio.sleep(0.25)

    async def _listen(self) -> None:
        async with await WatchedConnection.connect(**connect_options(self._url)) as conn:
            await self._db.watchdog.adopt(conn)
            for channel in (CHANNEL, *self._by_channel):
                await conn.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
            self._connected.set()
            for callback in self._on_connect:
                callback()
            # Like a pool's idle ones, it is cut when others go silent.
            conn.is_lent = False
            while not conn.is_retired:
                # Not one long `notifies()`, which wakes ten times a second.
                async for notice in conn.notifies(timeout=0.05):
                    self._deliver(notice)
                if not await _becomes_readable(conn.fileno(), _PING_SECONDS):
                    await conn.execute("SELECT 1", prepare=False)

    def _deliver(self, notice: psycopg.Notify) -> None:
        if notice.channel != CHANNEL:
            self._by_channel[notice.channel]()
        elif not notice.payload.startswith(self._origin):
            for topic in notice.payload.split()[1:]:
                kind, _, key = topic.partition(":")
                for callback in self._by_kind.get(kind, ()):
                    callback(key)


async def _becomes_readable(descriptor: int, seconds: float) -> bool:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    return readable.is_set()
