"""The connection pool, and how callers wait out a database that is down."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import psycopg
import structlog
import tenacity
from psycopg.rows import DictRow, dict_row
from psycopg_pool import AsyncConnectionPool

from threadkeep.db import codec
from threadkeep.db.url import connect_options
from threadkeep.db.watchdog import Watchdog, WatchedConnection
from threadkeep.pacing import TokenBucket, backoff
from threadkeep.tasks import Tasks

log = structlog.get_logger(__name__)

T = TypeVar("T")
Connection = psycopg.AsyncConnection[DictRow]
Connect = Callable[[], AbstractAsyncContextManager[Connection]]
Params = Mapping[str, Any] | Sequence[Any] | None

TRANSACTION_ID = "SELECT pg_current_xact_id()::text AS id"

_CHECKOUT_SECONDS = 5
_ROWS_PER_PURGE = 1000
# The classes of SQLSTATE for a full disk, too little memory and failed I/O.
_WANTS_AN_OPERATOR = ("53", "58")
# A pooler would hand the session out for as long as it lives, so only its own end can replace it.
_END_READ_ONLY_SESSION = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = pg_backend_pid() AND current_setting('transaction_read_only')::bool
"""


def is_transient(error: BaseException) -> bool:
    """Whether the same statement may succeed later."""
    if isinstance(
        error, psycopg.errors.IdleInTransactionSessionTimeout | psycopg.errors.ReadOnlySqlTransaction
    ):
        return True
    # Class 54 is a limit of the program: the statement itself is too large.
    return isinstance(error, psycopg.OperationalError) and not (error.sqlstate or "").startswith("54")


def is_timeout(error: BaseException) -> bool:
    """Whether the statement passed `statement_timeout` or `lock_timeout`, or an operator cancelled it."""
    return isinstance(error, psycopg.errors.QueryCanceled | psycopg.errors.LockNotAvailable)


async def until_available(
    work: Callable[[], Awaitable[T]], may_pass: Callable[[BaseException], bool] = is_transient
) -> T:
    """Run `work`, and again for as long as the database is away."""
    # The first try by hand: a turn makes many, and tenacity's setup would be felt.
    try:
        return await work()
    except psycopg.Error as error:
        if not may_pass(error):
            raise
        log.debug("waiting for the database", error=str(error))
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=lambda state: backoff(state.attempt_number - 1, 0.02, 1),
    )
    async for attempt in retrying:
        with attempt:
            result = await work()
    return result


async def fetch_all(conn: Connection, query: str, params: Params = None) -> list[DictRow]:
    return await (await conn.execute(query, params, binary=True)).fetchall()


async def fetch_one(conn: Connection, query: str, params: Params = None) -> DictRow | None:
    return await (await conn.execute(query, params, binary=True)).fetchone()


def begin(idle_seconds: int = 5) -> tuple[str, str]:
    """The statements that start a transaction.

    PostgreSQL ends it after `idle_seconds` of silence, so that a frozen process keeps no locks. Whoever has
    waited for a lock must see what its holder wrote, whatever the database's default isolation is.
    """
    return (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        f"SET LOCAL idle_in_transaction_session_timeout = '{idle_seconds:d}s'",
    )


class Database:
    def __init__(
        self,
        url: str,
        size: int,
        *,
        direct_url: str | None = None,
        beside: "Database | None" = None,
        session: str = "",
    ) -> None:
        """`direct_url` is the way past a pooler. `beside` is the process's main pool, if this is another.

        `session` sets up each connection, unless it is a pooler's.
        """
        self._session = session
        self.watchdog: Watchdog = beside.watchdog if beside else Watchdog(direct_url or url)
        self._owns_watchdog = beside is None
        self._has_strict_default = False
        self._tasks = Tasks()
        self._log_limits: defaultdict[object, TokenBucket] = defaultdict(lambda: TokenBucket(1, 1 / 10))
        self.pool: AsyncConnectionPool[WatchedConnection] = AsyncConnectionPool(
            connection_class=WatchedConnection,
            kwargs={
                **connect_options(url),
                "row_factory": dict_row,
                # A pooler may not know prepared statements.
                "prepare_threshold": 1 if direct_url in (None, url) else None,
            },
            configure=self._configure,
            min_size=1,
            max_size=size,
            timeout=_CHECKOUT_SECONDS,
            # The pool's own retries back off without a cap. Better that the next caller starts afresh.
            reconnect_timeout=1,
            open=False,
        )

    async def __aenter__(self) -> "Database":
        if self._owns_watchdog:
            self._tasks.spawn(self.watchdog.watch_for_ever())
        try:
            await self.pool.open(wait=True)
        except BaseException:
            await self._tasks.cancel()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.pool.close(timeout=1)
        await self._tasks.cancel()

    async def _configure(self, conn: WatchedConnection) -> None:
        codec.use_on(conn)
        await self.watchdog.adopt(conn)
        if conn.session and conn.session.isolation != "read committed":
            if conn.session.pid:
                await conn.execute("SET default_transaction_isolation = 'read committed'")
            else:
                # Behind a pooler, the setting would reach some other client's session.
                self._has_strict_default = True
        if conn.session and conn.session.pid and self._session:
            await conn.execute(self._session)
        conn.is_lent = False

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[WatchedConnection]:
        """A connection on which each statement commits by itself.

        A wait on it raises OperationalError soon after the server is found not to be working on it.
        """
        # Starlette cancels a stream whose client has left at every await, which would break off the
        # query and the connection's return too. asyncio's own cancels still get through.
        with anyio.CancelScope(shield=True):
            while (conn := await self.pool.getconn()).is_retired or _was_dropped(conn):
                await conn.close()
                await self.pool.putconn(conn)
            conn.is_lent, conn.asked_at = True, time.monotonic()
            conn.moved_at = conn.asked_at
            try:
                yield conn
            except psycopg.Error as error:
                await self._learn_from(error, conn)
                raise
            finally:
                conn.is_lent = False
                await self.pool.putconn(conn)

    async def _learn_from(self, error: psycopg.Error, conn: WatchedConnection) -> None:
        # These are waited out, or become a 503, so nothing else would tell the operator.
        if error.sqlstate and is_transient(error) and self._log_limits[type(error)].take_up_to(1):
            say = log.error if error.sqlstate.startswith(_WANTS_AN_OPERATOR) else log.warning
            say("the database refused a statement", error=error.diag.message_primary, code=error.sqlstate)
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            # New connections may reach the new primary, or get the setting as it is by then.
            self.watchdog.retire_all()
            if conn.session and conn.session.pid is None:
                with suppress(psycopg.Error):
                    await conn.execute(_END_READ_ONLY_SESSION, prepare=False)

    @asynccontextmanager
    async def transaction(self, *, idle_seconds: int = 5) -> AsyncIterator[Connection]:
        """If the reply to its commit is lost, it asks the server what came of it. See also `begin`."""
        async with self.connection() as conn:
            try:
                opened = await conn.execute("; ".join([*begin(idle_seconds), TRANSACTION_ID]), prepare=False)
                while opened.nextset():
                    pass
                [ours] = await opened.fetchall()
                yield conn
            except BaseException:
                with suppress(psycopg.Error):
                    await conn.rollback()
                raise
            try:
                await conn.commit()
                return
            except psycopg.OperationalError as error:
                if not conn.broken:
                    raise
                lost = error
        if not await self.has_committed(conn, ours["id"]):
            raise lost

    async def has_committed(self, lost: WatchedConnection, transaction_id: str) -> bool:
        """For a commit that got no reply. False also if it can't be told. Give `lost` back first."""
        assert lost.session is not None
        # After a restart or a failover, the id may have gone to another transaction.
        query = "SELECT pg_xact_status(%s::xid8) AS status WHERE pg_postmaster_start_time() = %s"
        deadline = time.monotonic() + _CHECKOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                async with self.connection() as conn:
                    row = await fetch_one(conn, query, [transaction_id, lost.session.server_started])
                if row is None or row["status"] != "in progress":
                    return row is not None and row["status"] == "committed"
            await asyncio.sleep(0.1)
        return False

    def read_committed(self) -> AbstractAsyncContextManager[Connection]:
        """As `connection`, for writes that may meet others on a row. A transaction only where it must be."""
        return self.transaction() if self._has_strict_default else self.connection()

    async def fetch_all(self, query: str, params: Params = None) -> list[DictRow]:
        async with self.read_committed() as conn:
            return await fetch_all(conn, query, params)

    async def fetch_one(self, query: str, params: Params = None) -> DictRow | None:
        async with self.read_committed() as conn:
            return await fetch_one(conn, query, params)

    async def execute(self, query: str, params: Params = None) -> int:
        """Returns the number of rows changed."""
        async with self.read_committed() as conn:
            return (await conn.execute(query, params)).rowcount

    async def purge(self, table: str, condition: str) -> None:
        """Delete in small batches and past locked rows, so that no backlog can outgrow a time limit."""
        query = f"""
            DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM {table} WHERE {condition} LIMIT {_ROWS_PER_PURGE} FOR UPDATE SKIP LOCKED
            ))
        """
        while await self.execute(query) == _ROWS_PER_PURGE:
            pass

    @asynccontextmanager
    async def going_on_after(self, failure: str, **fields: object) -> AsyncIterator[None]:
        """For one item of a chore. Logs its error, and raises only if the database is away for all."""
        try:
            yield
        # The work may run the project's code, or meet whatever a thread has stored.
        except Exception as error:
            if is_transient(error):
                await self.ping()
            if self._log_limits[failure, type(error)].take_up_to(1):
                log.exception(failure, **fields)

    async def ping(self) -> None:
        """Fails unless the database would take a write."""
        await self.execute("SELECT FROM procrastinate_workers WHERE false FOR UPDATE")


def _was_dropped(conn: Connection) -> bool:
    """Notice a connection that the server closed while it was idle, without a round trip."""
    try:
        # The first read takes the server's farewell, the second sees the end of the stream.
        conn.pgconn.consume_input()
        conn.pgconn.consume_input()
    except psycopg.OperationalError:
        return True
    return False
