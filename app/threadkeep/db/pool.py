"""The connection pool, and how callers wait out a database that is down."""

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
from threadkeep.pacing import backoff

log = structlog.get_logger(__name__)

T = TypeVar("T")
Connection = psycopg.AsyncConnection[DictRow]
Connect = Callable[[], AbstractAsyncContextManager[Connection]]
Params = Mapping[str, Any] | Sequence[Any] | None

_CHECKOUT_SECONDS = 5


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


class Database:
    def __init__(self, url: str, size: int, *, prepare: bool = True) -> None:
        self.pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            connection_class=psycopg.AsyncConnection[DictRow],
            kwargs={
                **connect_options(url),
                "row_factory": dict_row,
                "prepare_threshold": 1 if prepare else None,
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
        await self.pool.open(wait=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.pool.close()

    async def _configure(self, conn: Connection) -> None:
        codec.use_on(conn)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """A connection on which each statement commits by itself."""
        # Starlette cancels a stream whose client has left at every await, which would break off the
        # query and the connection's return too. asyncio's own cancels still get through.
        with anyio.CancelScope(shield=True):
            while _was_dropped(conn := await self.pool.getconn()):
                await conn.close()
                await self.pool.putconn(conn)
            try:
                yield conn
            finally:
                await self.pool.putconn(conn)

    @asynccontextmanager
    async def transaction(self, *, idle_seconds: int = 5) -> AsyncIterator[Connection]:
        """PostgreSQL ends it after `idle_seconds` of silence, so that a frozen process keeps no locks."""
        async with self.connection() as conn:
            await conn.execute(
                f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{idle_seconds:d}s'", prepare=False
            )
            try:
                yield conn
            except BaseException:
                with suppress(psycopg.Error):
                    await conn.rollback()
                raise
            await conn.commit()

    async def fetch_all(self, query: str, params: Params = None) -> list[DictRow]:
        async with self.connection() as conn:
            return await fetch_all(conn, query, params)

    async def fetch_one(self, query: str, params: Params = None) -> DictRow | None:
        async with self.connection() as conn:
            return await fetch_one(conn, query, params)

    async def ping(self) -> None:
        await self.execute("SELECT 1")

    async def execute(self, query: str, params: Params = None) -> int:
        """Returns the number of rows changed."""
        async with self.connection() as conn:
            return (await conn.execute(query, params)).rowcount


def _was_dropped(conn: Connection) -> bool:
    """Notice a connection that the server closed while it was idle, without a round trip."""
    try:
        # The first read takes the server's farewell, the second sees the end of the stream.
        conn.pgconn.consume_input()
        conn.pgconn.consume_input()
    except psycopg.OperationalError:
        return True
    return False
