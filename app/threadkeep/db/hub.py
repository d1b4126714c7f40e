"""One LISTEN connection per process, shared by everything that waits for news."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import psycopg
import structlog

from threadkeep.db.pool import Database, until_available
from threadkeep.db.url import connect_options
from threadkeep.db.watchdog import WatchedConnection
from threadkeep.errors import StartupError

log = structlog.get_logger(__name__)

CHANNEL = "threadkeep"
_TOPICS_PER_PAYLOAD = 150  # A payload holds 8,000 bytes.
_PING_SECONDS = 5
_GATHERING_SECONDS = 0.025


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
        self._own_too: dict[str, Callable[[str], None]] = {}
        self._untold: set[str] = set()
        self._has_news = asyncio.Event()
        self._on_connect: list[Callable[[], None]] = []
        self._connected = asyncio.Event()

    def on_topic(self, kind: str, callback: Callable[[str], None], *, own_too: bool = False) -> None:
        """`own_too`: it is also called for what this process tells."""
        self._by_kind[kind].append(callback)
        if own_too:
            self._own_too[kind] = callback

    def on_connect(self, callback: Callable[[], None]) -> None:
        self._on_connect.append(callback)

    def tell(self, topics: Iterable[str]) -> None:
        """Call it after the commit that the topics are about."""
        for topic in topics:
            self._untold.add(topic)
            self._has_news.set()
            kind, _, key = topic.partition(":")
            if kind in self._own_too:
                self._own_too[kind](key)

    async def tell_for_ever(self) -> None:
        """In transactions of their own, which needn't reach the disk.

        PostgreSQL commits those that notify one at a time, so any that has to would hold up every process.
        """
        while True:
            await self._has_news.wait()
            await until_available(self._flush)
            await asyncio.sleep(_GATHERING_SECONDS)

    async def flush_if_possible(self) -> None:
        with suppress(TimeoutError, psycopg.Error):
            async with asyncio.timeout(1):
                await self._flush()

    async def _flush(self) -> None:
        self._has_news.clear()
        topics, self._untold = list(self._untold), set()
        starts = range(0, len(topics), _TOPICS_PER_PAYLOAD)
        payloads = [" ".join([self._origin, *topics[at : at + _TOPICS_PER_PAYLOAD]]) for at in starts]
        try:
            for payload in payloads:
                await self._db.execute(f"SELECT pg_notify('{CHANNEL}', %s)", [payload])
        except BaseException:
            self._untold.update(topics)
            raise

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
            await conn.execute(f"LISTEN {CHANNEL}")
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
        if not notice.payload.startswith(self._origin):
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
