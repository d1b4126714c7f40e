"""The one statement that reads a checkpoint with its messages and parts. `Saver.tuple_of` decodes its row."""

from typing import Any

from threadkeep.checkpoints.messages import contents_sql
from threadkeep.checkpoints.parts import PARTED, id_sql
from threadkeep.upstream.postgres_saver import CHECKPOINT_ROWS, typed_blobs_sql

SPANS_KEY = "message_spans"
"""In a stored checkpoint: its channels' messages, where SQL can see them. Only a hint for reading ahead."""
ALL_MESSAGES = 2**31 - 2

_CONTENTS = contents_sql(
    f"""
    SELECT greatest((span->>0)::int, %(after)s::int + 1), (span->>1)::int
    FROM jsonb_array_elements(head.checkpoint->'{SPANS_KEY}') AS span
    """,
    f"SELECT {id_sql('blob')} FROM ({typed_blobs_sql('head')}) AS blobs WHERE type = '{PARTED}'",
)


def _statement(which: str) -> str:
    place = "thread_id = %(thread)s::text AND checkpoint_ns = %(namespace)s::text"
    return (
        f"SELECT * FROM ({CHECKPOINT_ROWS} WHERE {place} {which}) AS head, LATERAL ({_CONTENTS}) AS contents"
    )


LATEST = _statement("ORDER BY checkpoint_id DESC LIMIT 1")
BY_ID = _statement("AND checkpoint_id = %(checkpoint)s::text LIMIT 1")


def params(thread_id: str, namespace: str = "", after: int = 0, held: str = "") -> dict[str, Any]:
    """The messages up to the number `after`, and the parts that are `held`, are left out of the row."""
    return {"thread": thread_id, "namespace": namespace, "after": after, "held": held}
