"""The `checkpoint_parts` table, which holds each part of a thread's large values once."""

from collections.abc import Callable, Collection, Iterable, Mapping
from uuid import UUID

from threadkeep.checkpoints.splitting import ID_LENGTH, Part, Splitter, join, stretches
from threadkeep.db.pool import Connection
from threadkeep.db.rows import Rows, Table

LARGE = 4096
"""Bytes from which a value is stored in parts."""
PARTED = "parted"
"""The type of a blob, write or message whose bytes start with the id of a part, which holds its msgpack."""

_TABLE = Table(
    "checkpoint_parts",
    {"thread_id": "text", "id": "text", "uses": "text[]", "offsets": "int[]", "run_id": "uuid"},
    key=("thread_id", "id"),
    blob_column="blob",
)
_MOST_BYTES_HELD = 16 * 2**20


def id_in(blob: bytes) -> str:
    return blob[:ID_LENGTH].decode()


def id_sql(blob: str) -> str:
    """As `id_in`, given SQL for the bytes."""
    return f"encode(substr({blob}, 1, {ID_LENGTH}), 'escape')"


def _reached_sql(roots: str, condition: str = "true") -> str:
    """A recursive query named `reached`: the ids that `roots` selects, and all that those parts use."""
    return f"""
        reached (id) AS (
            SELECT next FROM ({roots}) AS roots (next) WHERE {condition}
            UNION
            SELECT next FROM reached, LATERAL (
                SELECT unnest(uses) FROM checkpoint_parts p
                WHERE p.thread_id = %(thread)s::text AND p.id = reached.id
            ) AS used (next)
            WHERE {condition}
        )
    """


def rows_sql(roots: str) -> str:
    """SQL for what `HeldParts.add` takes. Its parameters are `thread`, and `held` from `HeldParts.ids`."""
    return f"""(
        WITH RECURSIVE {_reached_sql(roots, "next NOT IN (SELECT unnest(string_to_array(%(held)s, ' ')))")}
        SELECT array_agg(ARRAY[
            p.id::bytea, blob, array_to_string(uses, ' ')::bytea, array_to_string(offsets, ' ')::bytea
        ])
        FROM reached, LATERAL (
            SELECT * FROM checkpoint_parts WHERE thread_id = %(thread)s::text AND id = reached.id OFFSET 0
        ) AS p
    )"""


class HeldParts:
    """Parts that have been read, each with all that it uses."""

    def __init__(self) -> None:
        self.by_id: dict[str, Part] = {}
        self.size = 0

    def ids(self) -> str:
        return " ".join(self.by_id)

    def add(self, rows: Iterable[list[bytes]]) -> None:
        for part_id, blob, uses, offsets in rows:
            self.by_id[part_id.decode()] = Part(blob, uses.decode().split(), list(map(int, offsets.split())))
            self.size += len(blob)

    def whole(self, part_id: str) -> bytes:
        """Raises KeyError."""
        return join(part_id, self.by_id)


class PartTable:
    """What one reader or writer knows of one thread's parts. It must not outlast a pruning or a rollback."""

    def __init__(self, thread_id: str) -> None:
        self._thread_id = thread_id
        self._splitter = Splitter(thread_id)
        self._stored: set[str] = set()
        self._held = HeldParts()

    def held(self) -> HeldParts:
        """For one read, which keeps the object, since another's `trim` may replace it."""
        return self._held

    def trim(self) -> None:
        """Call this after a read, to bound the memory."""
        if self._held.size > _MOST_BYTES_HELD:
            self._stored.update(self._held.by_id)
            self._held = HeldParts()

    def store(self, data: bytes, rows: Rows, run_id: UUID | None) -> str:
        """Add rows for the parts of this msgpack that aren't stored yet, and return the id of the whole."""
        whole, parts = self._splitter.split(data)
        for part_id, (blob, uses, offsets) in parts.items():
            if part_id not in self._stored and part_id not in self._held.by_id:
                self._stored.add(part_id)
                row = {"thread_id": self._thread_id, "id": part_id, "uses": uses, "offsets": offsets}
                rows.add(_TABLE, {**row, "run_id": run_id}, blob)
        return whole


async def delete_unused(
    conn: Connection, thread_id: UUID | str, *, keep: Collection[str] = (), added_by: UUID | None = None
) -> None:
    """Remove the parts that neither a checkpoint nor `keep` leads to: all, or those that one run added."""
    roots = " UNION ALL ".join(
        f"SELECT {id_sql('blob')} FROM {table} WHERE thread_id = %(thread)s AND type = '{PARTED}'"
        for table in ("checkpoint_blobs", "checkpoint_writes", "checkpoint_messages")
    )
    await conn.execute(
        f"""
        WITH RECURSIVE {_reached_sql(f"{roots} UNION ALL SELECT unnest(%(keep)s::text[])")}
        DELETE FROM checkpoint_parts WHERE thread_id = %(thread)s AND id = ANY(ARRAY(
            SELECT id FROM checkpoint_parts
            WHERE thread_id = %(thread)s AND (%(run)s::uuid IS NULL OR run_id = %(run)s::uuid)
            EXCEPT SELECT id FROM reached
        ))
        """,
        {"thread": str(thread_id), "keep": list(keep), "run": added_by},
    )


def masked(parts: Mapping[str, Part], mask: Callable[[bytes], bytes]) -> dict[str, bytes]:
    """Each part's blob, after `mask` has seen the values whole: a secret may lie across a cut."""
    blobs = {part_id: bytearray(part.blob) for part_id, part in parts.items()}
    for whole in parts.keys() - {used for part in parts.values() for used in part.uses}:
        data = join(whole, parts)
        if (hidden := mask(data)) != data:
            at = 0
            for part_id, start, end in stretches(whole, parts):
                stretch = slice(at, at := at + end - start)
                if hidden[stretch] != data[stretch]:
                    blob = blobs[part_id]
                    # Another value may have had other bytes of the same part masked.
                    for place, (old, new) in enumerate(
                        zip(data[stretch], hidden[stretch], strict=True), start
                    ):
                        if new != old:
                            blob[place] = new
    return {part_id: bytes(blob) for part_id, blob in blobs.items()}
