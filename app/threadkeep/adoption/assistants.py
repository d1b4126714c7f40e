"""Copies Aegra's assistants, each with its versions."""

from collections.abc import Sequence

from psycopg.rows import DictRow

from threadkeep.adoption import records
from threadkeep.adoption.naming import OLD_ID, assistant_id_for
from threadkeep.adoption.parts import Adoption
from threadkeep.adoption.records import WRITTEN, Copy, Verdict
from threadkeep.adoption.source import ANONYMOUS
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.wire import Json

# The assistants of "system" are the graphs' own, which have the same ids here.
_OWN = "assistant WHERE user_id <> 'system'"
_PAGE = f"""
    SELECT to_jsonb(assistant) AS latest, ARRAY(
        SELECT to_jsonb(v) FROM assistant_versions v WHERE v.assistant_id = assistant.assistant_id
        ORDER BY version
    ) AS versions
    FROM {_OWN} AND assistant_id > %s ORDER BY assistant_id LIMIT 100
"""
_VERSIONED = ("version", "graph_id", "name", "description", "config", "context", "metadata", "created_at")
_COLUMNS = (*_VERSIONED, "owner", "updated_at")


async def copy_assistants(adoption: Adoption) -> None:
    source, after, done = adoption.source, "", 0
    total = await source.count(_OWN)
    while total:
        adoption.report.show("Assistants", done, max(done, total))
        async with source.snapshot():
            page = await fetch_all(source.conn, _PAGE, [after])
        if not page:
            return
        for row in page:
            await _copy(adoption, row)
        after, done = page[-1]["latest"]["assistant_id"], done + len(page)


async def _copy(adoption: Adoption, row: DictRow) -> None:
    latest, name = row["latest"], row["latest"]["assistant_id"]
    if latest["graph_id"] not in adoption.naming.directory.graphs:
        cause = (
            f'its graph is "{latest["graph_id"]}", which this project doesn\'t host. Add it under that name.'
        )
        adoption.report.skipped("assistant", name, cause)
        return
    async with adoption.reading() as conn:
        earlier = (await records.earlier(conn, "assistant", [name])).get(name)
        owner = adoption.options.owner if latest["user_id"] == ANONYMOUS else latest["user_id"]
        terms = {"owner": owner or (earlier and earlier.terms["owner"])}
        copy = Copy(name, records.digest(row), str(assistant_id_for(name)), earlier, terms)
        [verdict] = await records.judge(conn, "assistant", [copy])
    if verdict in WRITTEN and not adoption.options.dry_run:

        async def write(conn: Connection, copies: Sequence[Copy]) -> list[Verdict]:
            [again] = await records.judge(conn, "assistant", copies, lock=True)
            if again in WRITTEN and not await _write(conn, copy, latest, row["versions"]):
                return [records.place_is_taken("assistant", copy)]
            return [again]

        [verdict] = await adoption.write_each([copy], write)
    records.count(adoption.report, "assistant", copy, verdict)


async def _write(conn: Connection, copy: Copy, latest: Json, versions: list[Json]) -> bool:
    """With the source's numbers and times. In place, since deleting an assistant would delete its crons."""

    def as_ours(given: Json) -> Json:
        settings = {name: given.get(name) or {} for name in ("config", "context", "metadata")}
        if copy.place != copy.name:
            settings["metadata"] = {**settings["metadata"], OLD_ID: copy.name}
        names = {"assistant_id": copy.place, "name": given.get("name") or latest["name"]}
        return {**given, **settings, **names, "owner": copy.terms["owner"]}

    written = await conn.execute(
        f"""
        INSERT INTO assistants (assistant_id, {", ".join(_COLUMNS)})
        SELECT assistant_id, {", ".join(_COLUMNS)} FROM json_populate_record(NULL::assistants, %s)
        ON CONFLICT (assistant_id) DO UPDATE
        SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS)} WHERE %s
        """,
        [codec.as_json(as_ours(latest)), copy.earlier is not None],
    )
    if not written.rowcount:
        return False
    by_number = {one["version"]: as_ours(one) for one in [latest, *versions]}
    await conn.execute("DELETE FROM assistant_versions WHERE assistant_id = %s", [copy.place])
    await conn.execute(
        "INSERT INTO assistant_versions SELECT * FROM json_populate_recordset(NULL::assistant_versions, %s)",
        [codec.as_json(list(by_number.values()))],
    )
    await records.remember(conn, "assistant", [copy])
    return True
