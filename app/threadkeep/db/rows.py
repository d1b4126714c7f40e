"""Gathers writes to several tables in memory, and makes them all with one statement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

from psycopg import AsyncRawCursor

from threadkeep.db import codec
from threadkeep.db.pool import Connection

Row = dict[str, Any]
_Key = tuple[Any, ...]

_BLOBS = "$1::bytea"


@dataclass(frozen=True, eq=False)
class Table:
    """How to insert into one table. Inserting the same rows twice must change nothing."""

    name: str
    columns: Mapping[str, str]
    """Name to SQL type, without `blob_column`."""
    key: tuple[str, ...]
    blob_column: str | None = None
    on_conflict: str = "DO NOTHING"
    replaces: Callable[[Row], bool] = lambda row: False
    """`on_conflict` again, for a clash within one batch, which PostgreSQL would refuse."""

    def clauses(self, given: str) -> str:
        names = values = ", ".join(self.columns)
        if self.blob_column:
            names += f", {self.blob_column}"
            values += f", substr({_BLOBS}, start, size)"
        return f"""
            into_{self.name} AS (
                INSERT INTO {self.name} ({names}) SELECT {values} FROM {given}
                ON CONFLICT ({", ".join(self.key)}) {self.on_conflict}
            )"""


@dataclass(frozen=True, eq=False)
class Change(Table):
    """Any other write. It sees the tables as they were before the statement."""

    table: str = field(kw_only=True)
    sql: str = field(kw_only=True)
    """Clauses of a WITH, which read the rows from `{given}`. One has the change's name, and returns its key.

    Join to a table only together with `key = ANY(ARRAY(…))`, or the plan may read all of that table.
    """

    def clauses(self, given: str) -> str:
        return f"{self.name}_rows AS (SELECT * FROM {given}), " + self.sql.replace(
            "{given}", f"{self.name}_rows"
        )


@dataclass(frozen=True, eq=False)
class Check(Table):
    """Unless it holds for each of its rows, nothing of their batch is written."""

    holds: str = field(kw_only=True)
    """A condition on the row `given`. A subquery can read all such rows from `{given}`."""


class Rows:
    def __init__(self) -> None:
        self.tables: dict[Table, dict[_Key, tuple[Row, bytes | None]]] = {}
        self.listeners: list[tuple[Change, _Key, Callable[[Row], None]]] = []

    def __bool__(self) -> bool:
        return bool(self.tables)

    def add(self, table: Table, row: Row, blob: bytes | None = None) -> None:
        rows = self.tables.setdefault(table, {})
        key = tuple([row[column] for column in table.key])
        if key not in rows or table.replaces(row):
            rows[key] = row, blob

    def change(self, change: Change, row: Row, then: Callable[[Row], None]) -> None:
        """`then` gets what the change returns for the row, as JSON, if it returns anything."""
        self.add(change, row)
        self.listeners.append((change, tuple([str(row[column]) for column in change.key]), then))

    def extend(self, other: "Rows") -> None:
        for table, rows in other.tables.items():
            for row, blob in rows.values():
                self.add(table, row, blob)
        self.listeners += other.listeners


class Sink(Protocol):
    """Where rows go. They reach the database in the order in which they were added."""

    rows: Rows

    def commit_soon(self, *, urgent: bool = False) -> None: ...

    async def commit(self) -> None: ...


class DirectSink:
    """Writes on the caller's connection, and so inside the caller's transaction."""

    def __init__(self, conn: Connection) -> None:
        self._conn = conn
        self.rows = Rows()

    def commit_soon(self, *, urgent: bool = False) -> None:
        """The owner ends with `commit`."""

    async def commit(self) -> None:
        rows, self.rows = self.rows, Rows()
        await write(self._conn, rows)


async def write(conn: Connection, rows: Rows) -> bool:
    """Returns false if one of their checks has failed."""
    return not rows or (await write_each(conn, [rows]))[0]


async def write_each(conn: Connection, batches: Sequence[Rows]) -> list[bool]:
    """Returns, for each batch, whether its checks held and it was written.

    The rows travel as one JSON text a table and one run of bytes, which costs the driver far less than an
    array a column.
    """
    by_table: dict[Table, list[Row]] = {}
    blobs = bytearray()
    for tag, batch in enumerate(batches):
        for table, rows in batch.tables.items():
            encoded = by_table.setdefault(table, [])
            for row, blob in rows.values():
                if blob is None:
                    encoded.append({**row, "tag": tag})
                else:
                    encoded.append({**row, "tag": tag, "start": len(blobs) + 1, "size": len(blob)})
                    blobs += blob
    query, tables = _statement(frozenset(by_table))
    cursor = AsyncRawCursor(conn)
    await cursor.execute(query, [blobs, *[codec.as_text(by_table[table]) for table in tables]], prepare=True)
    [result] = await cursor.fetchall()

    refused, returned = result["result"].pop("refused"), {}
    for table in tables:
        for row in result["result"].get(table.name) or ():
            returned[table, tuple([str(row[column]) for column in table.key])] = row
    written = [tag not in refused for tag in range(len(batches))]
    for batch, is_written in zip(batches, written, strict=True):
        for change, key, then in batch.listeners if is_written else ():
            if (change, key) in returned:
                then(returned[change, key])
    return written


@lru_cache(maxsize=1024)
def _statement(wanted: frozenset[Table]) -> tuple[str, list[Table]]:
    """With the tables in the order of their parameters."""
    tables = sorted(wanted, key=lambda table: table.name)
    refusals, clauses, results = ["SELECT 0 WHERE false"], [], ["'refused', ARRAY(TABLE refused)"]
    for number, table in enumerate(tables, 2):
        types = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
        given = f"json_to_recordset(${number}::json) AS given ({types}, tag int, start int, size int)"
        if isinstance(table, Check):
            refusals.append(f"SELECT tag FROM {given} WHERE NOT ({table.holds.replace('{given}', given)})")
        else:
            clauses.append(table.clauses(f"{given} WHERE tag <> ALL(ARRAY(TABLE refused))"))
        if isinstance(table, Change):
            results.append(f"'{table.name}', (SELECT json_agg(returned) FROM {table.name} AS returned)")
    clauses.insert(0, f"refused AS MATERIALIZED ({' UNION ALL '.join(refusals)})")
    return f"WITH {','.join(clauses)} SELECT json_build_object({', '.join(results)}) AS result", tables
