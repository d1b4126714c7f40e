"""Removing a thread's history without changing what its latest checkpoint reads as."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from langgraph.checkpoint.serde.base import SerializerProtocol

from threadkeep.checkpoints import parts, tables
from threadkeep.checkpoints.messages import Spans, numbers
from threadkeep.checkpoints.packing import Packed, all_spans, spans_after_id
from threadkeep.db.pool import Connection, fetch_all

_CHECKPOINTS = """
    SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, metadata->'parents'->>'' AS root,
        metadata->'counters_since_delta_snapshot' AS counters
    FROM checkpoints WHERE thread_id = %s ORDER BY checkpoint_id
"""
# Of the channels given: those that have been written, and whether the checkpoint holds their whole value.
_HELD = """
    SELECT checkpoint_id, channel, checkpoint->'channel_values' ? channel OR EXISTS (
        SELECT FROM checkpoint_blobs b
        WHERE (b.thread_id, b.checkpoint_ns, b.channel) = (c.thread_id, c.checkpoint_ns, wanted.channel)
          AND b.version = checkpoint->'channel_versions'->>wanted.channel AND b.type <> 'empty'
    ) AS is_whole
    FROM checkpoints c, unnest(%s::text[]) AS wanted (channel)
    WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint->'channel_versions' ? channel
"""
_KEPT = "(SELECT * FROM unnest(%(namespaces)s::text[], %(ids)s::text[]))"
_PLACEHOLDER = "empty"


@dataclass(frozen=True)
class _Link:
    checkpoint_id: str
    parent_checkpoint_id: str | None
    root: str | None
    """For a subgraph's checkpoint: the root graph's, from which it was called."""
    counters: Mapping[str, object]
    """Its keys are the DeltaChannels."""


async def keep_latest(
    conn: Connection, thread_id: str, serde: SerializerProtocol, state: Packed | None
) -> None:
    """The caller holds the thread's lock, and no run is active. What `state` refers to stays too."""
    by_namespace: defaultdict[str, list[_Link]] = defaultdict(list)
    for row in await fetch_all(conn, _CHECKPOINTS, [thread_id]):
        namespace = row.pop("checkpoint_ns")
        # A caller's metadata can take that key.
        if not isinstance(row["counters"], dict):
            row["counters"] = {}
        by_namespace[namespace].append(_Link(**row))
    head = by_namespace[""][-1].checkpoint_id if "" in by_namespace else None
    kept = [
        (namespace, checkpoint_id)
        for namespace, links in by_namespace.items()
        # A namespace with a task's id in it is one call of a subgraph, which only that step can continue.
        if ":" not in namespace or links[-1].root in (None, head)
        for checkpoint_id in await _needed(conn, thread_id, namespace, links)
    ]
    params = {"thread": thread_id, "namespaces": [one[0] for one in kept], "ids": [one[1] for one in kept]}
    for table in ("checkpoints", "checkpoint_writes"):
        unkept = f"thread_id = %(thread)s AND (checkpoint_ns, checkpoint_id) NOT IN {_KEPT}"
        await conn.execute(f"DELETE FROM {table} WHERE {unkept}", params)
    await conn.execute(
        f"""
        UPDATE checkpoints SET parent_checkpoint_id = NULL
        WHERE thread_id = %(thread)s AND (checkpoint_ns, parent_checkpoint_id) NOT IN {_KEPT}
        """,
        params,
    )
    await tables.delete_unused_blobs(conn, thread_id)
    await _delete_unused_messages(conn, thread_id, serde, all_spans(state) if state else [])
    await parts.delete_unused(conn, thread_id, keep=state.get("parts", {}).values() if state else ())


async def _needed(conn: Connection, thread_id: str, namespace: str, links: list[_Link]) -> list[str]:
    """The latest checkpoint, and its ancestors back to each DeltaChannel's last whole value."""
    latest = links[-1].checkpoint_id
    channels = sorted({channel for link in links for channel in link.counters})
    rows = await fetch_all(conn, _HELD, [channels, thread_id, namespace]) if channels else []
    whole = {(row["checkpoint_id"], row["channel"]) for row in rows if row["is_whole"]}
    lacking = {row["channel"] for row in rows if row["checkpoint_id"] == latest}
    needed = []
    for checkpoint_id in _lineage(links):
        needed.append(checkpoint_id)
        lacking = {channel for channel in lacking if (checkpoint_id, channel) not in whole}
        if not lacking:
            break
    return needed


def _lineage(links: list[_Link]) -> Iterator[str]:
    parents = {link.checkpoint_id: link.parent_checkpoint_id for link in links}
    current: str | None = links[-1].checkpoint_id
    while current is not None and current in parents:
        yield current
        current = parents.pop(current)


async def _delete_unused_messages(
    conn: Connection, thread_id: str, serde: SerializerProtocol, also_keep: Spans
) -> None:
    used = set(numbers(also_keep))
    for table in ("checkpoint_blobs", "checkpoint_writes"):
        query = (
            f"SELECT type, blob FROM {table} WHERE thread_id = %s AND type IN ('packed', '{parts.PARTED}')"
        )
        for row in await fetch_all(conn, query, [thread_id]):
            is_parted, blob = row["type"] == parts.PARTED, row["blob"]
            spans = spans_after_id(blob) if is_parted else serde.loads_typed(("msgpack", blob))["spans"]
            for one in spans.values():
                used.update(numbers(one))
    # New messages are numbered on from the highest row, and old events and outputs still name the deleted
    # numbers. So if the highest goes, a placeholder keeps those from being given out again.
    await conn.execute(
        """
        WITH gone AS (
            DELETE FROM checkpoint_messages
            WHERE thread_id = %(thread)s AND number NOT IN (SELECT unnest(%(used)s::int[]))
            RETURNING number
        )
        INSERT INTO checkpoint_messages (thread_id, number, type, blob)
        SELECT %(thread)s, max(number) + 1, %(placeholder)s, '' FROM gone HAVING max(number) > %(highest)s
        """,
        {
            "thread": thread_id,
            "used": list(used),
            "highest": max(used, default=0),
            "placeholder": _PLACEHOLDER,
        },
    )
