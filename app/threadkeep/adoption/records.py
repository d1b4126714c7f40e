"""The `adopted` table, and the rule for copying: never twice, and never over a change made here."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID, uuid5

from threadkeep.adoption.report import AdoptionReport, Kind, Skip
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.wire import Json

Verdict = Literal["copied", "updated", "unchanged", "changed here", "deleted here"] | Skip
WRITTEN = ("copied", "updated")

_NAMESPACE = UUID("0b7e4c1a-52d6-4f0e-8a39-7c5d2e9f6b13")
# For each of these places that is taken, a mark that any change made here alters.
_MARKS: dict[Kind, str] = {
    "thread": """
        SELECT thread_id::text AS place, concat_ws(
            ' ', extract(epoch FROM updated_at), last_event, checkpoint_id,
            (SELECT 'cron' FROM crons WHERE crons.thread_id = threads.thread_id LIMIT 1)
        ) AS mark
        FROM threads WHERE thread_id = ANY(%s::uuid[]) ORDER BY thread_id
    """,
    "assistant": """
        SELECT assistant_id::text AS place, concat_ws(' ', extract(epoch FROM updated_at), shared) AS mark
        FROM assistants WHERE assistant_id = ANY(%s::uuid[])
    """,
    "store item": """
        SELECT place, concat_ws(' ', extract(epoch FROM updated_at), md5(value::text)) AS mark
        FROM unnest(%s::text[]) AS place JOIN store ON (prefix, key) = (place::json->>0, place::json->>1)
    """,
}


def digest(*parts: Any) -> UUID:
    """Stored rows are found by it, so it must never change."""
    return uuid5(_NAMESPACE, json.dumps(parts, sort_keys=True, default=str))


@dataclass(frozen=True)
class EarlierCopy:
    """What an earlier run copied."""

    digest: UUID
    place: str
    terms: Json
    mark: str
    """What `marks` gave for it once it was written. Any other means that it has changed here."""
    compared: bool


@dataclass
class Copy:
    """Something at the source, and what it is to be here."""

    name: str
    """Its id at the source."""
    digest: UUID
    """Of its content at the source."""
    place: str
    """Its id here."""
    earlier: EarlierCopy | None
    terms: Json = field(default_factory=dict)
    """The choices that it is copied with, such as its owner.

    With other terms it is copied again, though the source hasn't changed.
    """

    @property
    def old_place(self) -> str | None:
        return self.earlier.place if self.earlier else None


async def earlier(conn: Connection | None, kind: Kind, names: Iterable[str]) -> dict[str, EarlierCopy]:
    """Without a connection, there is no database yet."""
    if conn is None:
        return {}
    by_digest = {digest(name): name for name in names}
    found = await conn.execute(
        "SELECT source, digest, place, terms, mark, compared FROM adopted "
        "WHERE kind = %s AND source = ANY(%s::uuid[])",
        [kind, codec.as_array(by_digest)],
        prepare=False,
    )
    return {by_digest[row.pop("source")]: EarlierCopy(**row) for row in await found.fetchall()}


async def marks(
    conn: Connection | None, kind: Kind, places: Iterable[str], lock: bool = False
) -> dict[str, str]:
    if conn is None:
        return {}
    # Not prepared: a plan from when the table was nearly empty would read all of it each time.
    found = await conn.execute(_MARKS[kind] + ("FOR UPDATE" if lock else ""), [list(places)], prepare=False)
    return {row["place"]: row["mark"] for row in await found.fetchall()}


async def judge(
    conn: Connection | None, kind: Kind, copies: Sequence[Copy], *, lock: bool = False
) -> list[Verdict]:
    """With `lock`, the verdicts stand until the transaction ends, but for a free place being taken."""
    places = {place for one in copies for place in (one.place, one.old_place) if place}
    taken, verdicts = await marks(conn, kind, places, lock), []
    for one in copies:
        verdicts.append(_verdict(kind, one, taken))
        if verdicts[-1] in WRITTEN:
            taken.setdefault(one.place, "")
    return verdicts


def _verdict(kind: Kind, copy: Copy, taken: dict[str, str]) -> Verdict:
    if (was := copy.earlier) is not None:
        if was.place not in taken:
            return "deleted here"
        if taken[was.place] != was.mark:
            if was.digest != copy.digest:
                return Skip("it has changed both here and at the source. The one here stays as it is.")
            if (was.place, was.terms.get("owner")) != (copy.place, copy.terms.get("owner")):
                return Skip("it has changed here, so it can't be given another owner. It stays as it is.")
            return "changed here"
        if (was.digest, was.place, was.terms) == (copy.digest, copy.place, copy.terms):
            return "unchanged"
    if copy.place in taken and copy.place != copy.old_place:
        return place_is_taken(kind, copy)
    return "updated" if was else "copied"


def place_is_taken(kind: Kind, copy: Copy) -> Skip:
    return Skip(f"another {kind} here is {copy.place} already, and stays. Delete it to get this one.")


def count(report: AdoptionReport, kind: Kind, copy: Copy, verdict: Verdict) -> None:
    if isinstance(verdict, Skip):
        report.skipped(kind, copy.name, verdict)
    else:
        report.counts[kind][verdict] += 1


async def remember(conn: Connection, kind: Kind, copies: Sequence[Copy]) -> None:
    """Last in the transaction that writes them."""
    found = await marks(conn, kind, [one.place for one in copies])
    rows = [
        {"source": digest(one.name), "digest": one.digest, "place": one.place, "terms": one.terms}
        | {"mark": found[one.place]}
        for one in copies
    ]
    await conn.execute(
        """
        INSERT INTO adopted (kind, source, digest, place, terms, mark)
        SELECT %s, source, digest, place, terms, mark FROM json_populate_recordset(NULL::adopted, %s)
        ON CONFLICT (kind, source) DO UPDATE SET digest = excluded.digest, place = excluded.place,
            terms = excluded.terms, mark = excluded.mark, compared = false
        """,
        [kind, codec.as_json(rows)],
    )


async def count_uncompared(conn: Connection) -> int:
    [row] = await fetch_all(conn, "SELECT count(*) FROM adopted WHERE kind = 'thread' AND NOT compared")
    return int(row["count"])


async def set_compared(conn: Connection, names: Iterable[str]) -> None:
    await conn.execute(
        "UPDATE adopted SET compared = true WHERE kind = 'thread' AND source = ANY(%s::uuid[])",
        [codec.as_array(map(digest, names))],
        prepare=False,
    )
