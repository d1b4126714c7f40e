"""Gathers rows for several tables in memory, and inserts them all with one statement."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from threadkeep.db import codec
from threadkeep.db.pool import Connection

Row = dict[str, Any]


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


class Rows:
    def __init__(self) -> None:
        self.tables: dict[Table, dict[tuple[Any, ...], tuple[Row, bytes | None]]] = {}

    def __bool__(self) -> bool:
        return bool(self.tables)

    def add(self, table: Table, row: Row, blob: bytes | None = None) -> None:
        rows = self.tables.setdefault(table, {})
        key = tuple([row[column] for column in table.key])
        if key not in rows or table.replaces(row):
            rows[key] = row, blob

    def extend(self, other: "Rows") -> None:
        for table, rows in other.tables.items():
            for row, blob in rows.values():
                self.add(table, row, blob)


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
        await insert(self._conn, rows)


async def insert(conn: Connection, rows: Rows) -> None:
    if rows:
        inserts, params = compose([(0, rows)], "true")
        await conn.execute(f"WITH {inserts} SELECT", params)


def compose(batches: Iterable[tuple[int, Rows]], condition: str) -> tuple[str, dict[str, Any]]:
    """The INSERTs of a WITH clause, and their parameters.

    `condition` is SQL that picks the rows to keep, by the `tag` that their batch came with. The rows travel
    as one JSON text a table and one run of bytes, which costs the driver far less than an array a column.
    """
    by_table: dict[Table, list[Row]] = {}
    blobs = bytearray()
    for tag, batch in batches:
        for table, rows in batch.tables.items():
            encoded = by_table.setdefault(table, [])
            for row, blob in rows.values():
                if blob is None:
                    encoded.append({**row, "tag": tag})
                else:
                    encoded.append({**row, "tag": tag, "start": len(blobs) + 1, "size": len(blob)})
                    blobs += blob
    params: dict[str, Any] = {table.name: codec.as_text(rows) for table, rows in by_table.items()}
    params["blobs"] = blobs
    return _inserts(frozenset(by_table), condition), params


@cache
def _inserts(tables: frozenset[Table], condition: str) -> str:
    clauses = []
    for table in sorted(tables, key=lambda table: table.name):
        names = values = ", ".join(table.columns)
        if table.blob_column:
            names += f", {table.blob_column}"
            values += ", substr(%(blobs)b, start, size)"
        types = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
        clauses.append(f"""
            into_{table.name} AS (
                INSERT INTO {table.name} ({names})
                SELECT {values}
                FROM json_to_recordset(%({table.name})s::json) AS r({types}, tag bigint, start int, size int)
                WHERE {condition}
                ON CONFLICT ({", ".join(table.key)}) {table.on_conflict}
            )""")
    return ",".join(clauses)
