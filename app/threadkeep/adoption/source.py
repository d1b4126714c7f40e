"""The database that is adopted. Every read is in a short, read-only transaction that sees one moment."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import psycopg
from psycopg.rows import DictRow, dict_row

from threadkeep.adoption.records import digest
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.db.url import connect_options
from threadkeep.errors import StartupError
from threadkeep.upstream.pregel import NULL_TASK_ID
from threadkeep.upstream.source_saver import cursor_on
from threadkeep.upstream.stored_steps import RESUME
from threadkeep.wire import Json

ANONYMOUS = "anonymous"
"""Aegra's name for everyone, when it has no auth."""

_THREADS_AT_ONCE = 200
_BYTES_AT_ONCE = 16 * 2**20

_TABLES = """
    SELECT relname AS name, c.oid::bigint, relnamespace::regnamespace::text AS schema,
        pg_table_is_visible(c.oid) AS is_visible, has_table_privilege(c.oid, 'SELECT') AS is_readable,
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS columns
    FROM pg_class c WHERE relkind IN ('r', 'p', 'v') AND relname = ANY(%s)
"""
# An application may have tables of its own by these names, so each is known by some of its columns.
_KNOWN_BY = {
    "checkpoints": {"thread_id", "checkpoint_ns", "checkpoint"},
    "checkpoint_blobs": {"thread_id", "blob"},
    "checkpoint_writes": {"thread_id", "blob"},
    "store": {"prefix", "key", "value"},
    "store_vectors": {"prefix", "key", "embedding"},
    "thread": {"thread_id", "metadata_json", "user_id"},
    "thread_ttl": {"thread_id", "ttl_minutes"},
    "runs": {"thread_id", "assistant_id", "user_id", "config"},
    "assistant": {"assistant_id", "graph_id", "user_id"},
    "assistant_versions": {"assistant_id", "version"},
    "crons": {"cron_id", "user_id"},
    "checkpoint_migrations": {"v"},
    "store_migrations": {"v"},
    "threadkeep_schema": {"version_num"},
}
_WHICH_TABLES = """
    SELECT datname, d.oid, c.oid FROM pg_database d, pg_class c
    WHERE datname = current_database() AND relname IN ('checkpoints', 'store') AND pg_table_is_visible(c.oid)
"""

# A task's error, interrupt and answers are the only writes that the stock saver replaces.
_CHECKPOINTS = """
    LEFT JOIN LATERAL (
        SELECT checkpoint_id AS head, metadata, checkpoint->>'ts' AS last_at, md5(checkpoint::text) AS whole,
            ARRAY(
                SELECT jsonb_object_keys(seen) FROM jsonb_extract_path(checkpoint, 'versions_seen') AS seen
                WHERE jsonb_typeof(seen) = 'object'
            ) AS nodes
        FROM checkpoints WHERE thread_id = page.id AND checkpoint_ns = '' ORDER BY checkpoint_id DESC LIMIT 1
    ) AS head ON true
    LEFT JOIN LATERAL (
        SELECT checkpoint->>'ts' AS first_at FROM checkpoints
        WHERE thread_id = page.id AND checkpoint_ns = '' ORDER BY checkpoint_id LIMIT 1
    ) AS first ON true
    LEFT JOIN LATERAL (
        SELECT metadata->>%(key)s AS named_owner FROM checkpoints
        WHERE %(key)s::text IS NOT NULL AND thread_id = page.id AND checkpoint_ns = ''
          AND metadata->>%(key)s <> ''
        ORDER BY checkpoint_id LIMIT 1
    ) AS owner ON true,
    LATERAL ({history}) AS history,
    LATERAL (
        SELECT md5(string_agg(md5(blob), '' ORDER BY md5(blob) COLLATE "C") FILTER (WHERE idx < 0)) AS asked,
            coalesce(sum(octet_length(blob)), 0) + (
                SELECT coalesce(sum(octet_length(blob)), 0) FROM checkpoint_blobs WHERE thread_id = page.id
            ) + (
                SELECT coalesce(sum(pg_column_size(checkpoint)), 0) FROM checkpoints WHERE thread_id = page.id
            ) AS size
        FROM checkpoint_writes WHERE thread_id = page.id
    ) AS writes
"""
HISTORY = f"""
    SELECT concat_ws(' ', md5(string_agg(link, ' ' ORDER BY link COLLATE "C")), (
        SELECT count(*) FROM checkpoint_writes
        WHERE thread_id = page.id AND (task_id, channel) <> ('{NULL_TASK_ID}', '{RESUME}')
    )) AS history
    FROM checkpoints, concat_ws(' ', checkpoint_ns, checkpoint_id, parent_checkpoint_id) AS link
    WHERE thread_id = page.id
"""
"""A digest of the tree of checkpoints of the thread `page.id`, with the number of its writes to copy."""
_LAST_RUN = """(
    SELECT to_jsonb(runs) - 'input' - 'output' - 'lease_expires_at'
        #- '{execution_params,execution,input_data}'
    FROM runs WHERE thread_id = page.id ORDER BY created_at DESC LIMIT 1
)"""


@dataclass(frozen=True)
class ListedThread:
    """A thread at the source."""

    id: str
    head: str | None
    """The root graph's latest checkpoint."""
    metadata: Json
    """Of that checkpoint."""
    nodes: list[str]
    """Those that it has run."""
    named_owner: str | None
    """By the first checkpoint whose metadata has the owner's key. A later one may be an approver's."""
    created_at: datetime
    updated_at: datetime
    state_updated_at: datetime
    aegra: Json
    """Its rows in Aegra's tables, as `thread`, `run` and `ttl`."""
    has_twin: bool
    """Whether another thread has the same id in lower case."""
    history: str
    """As `HISTORY` gives it."""
    digest: UUID
    """It changes whenever the thread does."""
    size: int
    """Of its rows, in bytes."""


class SourceDatabase:
    def __init__(self, conn: Connection, columns: dict[str, set[str]]) -> None:
        self.conn = conn
        self.columns = columns
        """By table, for those that it has."""
        self.is_aegra = "thread" in columns and "assistant" in columns
        self.has_threads = "checkpoints" in columns

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        async with self.conn.transaction():
            # Row security must fail the read, not thin it out. Times go into digests, as text.
            await self.conn.execute(
                "SET LOCAL row_security = off; SET LOCAL TimeZone = UTC; SET LOCAL jit = off"
            )
            yield

    def cursor(self) -> psycopg.AsyncCursor[DictRow]:
        """For queries that may name `task_path`."""
        return cursor_on(self.conn, has_task_paths="task_path" in self.columns["checkpoint_writes"])

    async def count(self, query: str) -> int:
        """`query` is what follows FROM."""
        async with self.snapshot():
            [row] = await fetch_all(self.conn, f"SELECT count(*) FROM {query}")
        return int(row["count"])

    @property
    def thread_table(self) -> str:
        return "thread" if self.is_aegra else "checkpoints"

    async def threads(self, after: str | None, limit: int, owner_key: str | None) -> list[ListedThread]:
        """In the order of their ids. Call it in a snapshot."""
        aegra = {
            "thread": "(SELECT to_jsonb(thread) FROM thread WHERE thread_id = page.id)",
            "runs": _LAST_RUN,
            "thread_ttl": "(SELECT to_jsonb(thread_ttl) FROM thread_ttl WHERE thread_id = page.id)",
        }
        rows = [sql if self.is_aegra and table in self.columns else "NULL" for table, sql in aegra.items()]
        table = self.thread_table
        query = f"""
            SELECT *, jsonb_build_object('thread', {rows[0]}, 'run', {rows[1]}, 'ttl', {rows[2]}) AS aegra,
                id <> lower(id) AND (SELECT 1 FROM {table} WHERE thread_id = lower(id) LIMIT 1) IS NOT NULL
                    AS has_twin,
                now()
            FROM (
                SELECT DISTINCT thread_id AS id FROM {table}
                WHERE {"true" if after is None else "thread_id > %(after)s"} ORDER BY 1 LIMIT %(limit)s
            ) AS page {_CHECKPOINTS.format(history=HISTORY)} ORDER BY id
        """
        found = await fetch_all(self.conn, query, {"after": after, "limit": limit, "key": owner_key})
        return [_listed(row) for row in found]

    async def rows_of(self, table: str, columns: str, thread_ids: Sequence[str]) -> AsyncGenerator[DictRow]:
        """A few at a time: the stock rows of one long thread can be larger than memory."""
        query = f"SELECT thread_id, {columns} FROM {table} WHERE thread_id = ANY(%s)"
        async with self.conn.cursor() as cursor:
            async for row in cursor.stream(query, [thread_ids], binary=True):
                yield row


class Pages:
    """Walks the source's threads. Each page is read, and worked on, in a snapshot of its own."""

    def __init__(self, source: SourceDatabase, owner_key: str | None) -> None:
        self._source, self._owner_key = source, owner_key
        self._after: str | None = None
        self._limit = _THREADS_AT_ONCE

    async def next(self) -> list[ListedThread]:
        """Empty at the end. Call it in a snapshot."""
        page, size = list[ListedThread](), 0
        for listed in await self._source.threads(self._after, self._limit, self._owner_key):
            if page and size + listed.size > _BYTES_AT_ONCE:
                break
            page.append(listed)
            size, self._after = size + listed.size, listed.id
        self._limit = min(_THREADS_AT_ONCE, 2 * len(page) + 1)
        return page


def _listed(row: DictRow) -> ListedThread:
    aegra = {name: value or {} for name, value in row["aegra"].items()}
    last_at = _time(row["last_at"]) or _time(aegra["thread"].get("updated_at")) or row["now"]
    return ListedThread(
        row["id"],
        row["head"],
        row["metadata"] if isinstance(row["metadata"], dict) else {},
        row["nodes"] or [],
        row["named_owner"],
        created_at=_time(aegra["thread"].get("created_at")) or _time(row["first_at"]) or last_at,
        updated_at=max(last_at, _time(aegra["thread"].get("updated_at")) or last_at),
        state_updated_at=last_at,
        aegra=aegra,
        has_twin=row["has_twin"],
        history=row["history"],
        digest=digest(row["history"], row["asked"], row["whole"], row["metadata"], aegra),
        size=int(row["size"]),
    )


def _time(text: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (TypeError, ValueError):
        return None


@asynccontextmanager
async def open_source(url: str) -> AsyncIterator[SourceDatabase]:
    """Raises StartupError if there is nothing to adopt, or it can't be read."""
    options = connect_options(url, only_reads=True)
    # No prepared statements, which a pooler may not know.
    async with await psycopg.AsyncConnection.connect(
        **options, row_factory=dict_row, prepare_threshold=None
    ) as conn:
        codec.use_on(conn)
        await conn.set_isolation_level(psycopg.IsolationLevel.REPEATABLE_READ)
        await conn.set_read_only(True)
        found = await fetch_all(conn, _TABLES, [list(_KNOWN_BY)])
        yield SourceDatabase(
            conn, _usable([one for one in found if _KNOWN_BY[one["name"]] <= set(one["columns"])])
        )


def _usable(tables: list[DictRow]) -> dict[str, set[str]]:
    columns = {one["name"]: set(one["columns"]) for one in tables if one["is_visible"]}
    # Someone who has tried `serve` on their application's database has both kinds of tables in it.
    if "threadkeep_schema" in columns and not columns.keys() & {"checkpoint_migrations", "store_migrations"}:
        raise StartupError(
            "The source is a database of Threadkeep's. Serve it as it is, or move it with pg_dump."
        )
    if not columns.keys() & {"checkpoints", "store"}:
        schemas = sorted({one["schema"] for one in tables if one["name"] in ("checkpoints", "store")})
        raise StartupError(
            "The source has neither LangGraph's table `checkpoints` nor its `store` on the search path. "
            + (
                f"They are in {' and '.join(schemas)}: add ?schema={schemas[0].strip(chr(34))} to the URL, "
                "with a role that has USAGE on it."
                if schemas
                else "Check the database's name."
            )
        )
    if "checkpoints" in columns and not (
        "checkpoint_id" in columns["checkpoints"]
        and {"checkpoint_blobs", "checkpoint_writes"} <= columns.keys()
    ):
        raise StartupError(
            "The source's checkpoints aren't PostgresSaver's. Those of ShallowPostgresSaver can't be adopted."
        )
    read = [
        one for one in tables if one["is_visible"] and not one["name"].endswith(("_migrations", "_schema"))
    ]
    if closed := sorted(one["name"] for one in read if not one["is_readable"]):
        raise StartupError(f"The source's role may not read {', '.join(closed)}. GRANT SELECT on them.")
    return columns


def require_apart(source_url: str, target_url: str) -> None:
    """Call it before the target is migrated, which would change the source. Raises StartupError.

    Two URLs say little: a pooler, a standby and a second host name all lead to the same tables.
    """
    with psycopg.connect(**connect_options(source_url, only_reads=True)) as conn:
        read = conn.execute(_WHICH_TABLES).fetchall()
    with psycopg.connect(**connect_options(target_url)) as conn:
        written = conn.execute(_WHICH_TABLES).fetchall()
    if set(read) & set(written):
        raise StartupError(
            "The source is also the project's own database, or a replica of it, and adopting never changes "
            "the source. Set THREADKEEP_DATABASE_URL to a new database, or to `private`, for `adopt` and "
            "`serve` alike. It wins over DATABASE_URL."
        )
