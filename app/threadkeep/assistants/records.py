"""The `assistants` table, and `assistant_versions`, which keeps every version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from uuid import UUID

from threadkeep.auth.caller import Grant
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database, fetch_all, fetch_one
from threadkeep.db.search import Page, Search
from threadkeep.errors import Forbidden, NotFound
from threadkeep.secrets import keeping_secrets, without_secrets
from threadkeep.wire import Json, Shown

# For a graph's own assistant, which has no row: the same on every replica.
_ALWAYS = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class ShownAssistant(Shown):
    assistant_id: UUID
    graph_id: str
    name: str
    description: str | None = None
    config: Json = field(default_factory=dict)
    """Clients get it, and `context`, without secrets."""
    context: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    version: int = 1
    created_at: datetime = _ALWAYS
    updated_at: datetime = _ALWAYS
    shared: bool = False
    """Whether an admin has made it available to all users. It isn't part of a version."""


@dataclass(frozen=True)
class Assistant(ShownAssistant):
    owner: str | None = None

    @property
    def inherited_metadata(self) -> Json:
        """What its graph finds in `config["metadata"]`. A graph's own assistant has nothing to tell."""
        return {} if self.created_at == _ALWAYS else self.metadata

    def public(self) -> Json:
        return ShownAssistant.of(self) | {
            name: without_secrets(vars(self)[name]) for name in ("config", "context")
        }


_VERSIONED = "version, graph_id, name, description, config, context, metadata"
_VALUES = "%(graph_id)s, %(name)s, %(description)s, %(config)s, %(context)s, %(metadata)s"
_KEEP_VERSION = f"""
    kept AS (
        INSERT INTO assistant_versions (assistant_id, created_at, {_VERSIONED})
        SELECT assistant_id, updated_at, {_VERSIONED} FROM written
    )
"""


def _params(assistant: Assistant) -> Json:
    wrapped = {"config": codec.as_json(assistant.config), "context": codec.as_json(assistant.context)}
    return {**vars(assistant), **wrapped, "metadata": codec.as_jsonb(assistant.metadata)}


async def insert_if_absent(db: Database, new: Assistant) -> Assistant | None:
    row = await db.fetch_one(
        f"""
        WITH written AS (
            INSERT INTO assistants (assistant_id, owner, shared, {_VERSIONED})
            VALUES (%(assistant_id)s, %(owner)s, %(shared)s, 1, {_VALUES})
            ON CONFLICT DO NOTHING RETURNING *
        ), {_KEEP_VERSION}
        SELECT * FROM written
        """,
        _params(new),
    )
    return Assistant(**row) if row else None


async def get(db: Database, assistant_id: UUID, grant: Grant) -> Assistant:
    """One that the grant reaches, or that is shared."""
    async with db.connection() as conn:
        return await _granted(conn, assistant_id, grant, "")


async def used_by(conn: Connection, named: Mapping[UUID, UUID]) -> dict[UUID, Assistant]:
    """By thread. `named` comes from metadata that owners can write, so each claim is checked.

    It holds if the thread has run on that assistant, or, as for a copy, if its owner could run it there.
    """
    rows = await fetch_all(
        conn,
        """
        SELECT thread_id, assistants.*
        FROM unnest(%s::uuid[], %s::uuid[]) AS named (thread_id, assistant_id)
        JOIN assistants USING (assistant_id) JOIN threads USING (thread_id)
        WHERE shared OR assistants.owner IS NOT DISTINCT FROM threads.owner OR EXISTS (
            SELECT FROM runs WHERE runs.thread_id = named.thread_id AND runs.assistant_id = named.assistant_id
        )
        """,
        [list(named), list(named.values())],
    )
    return {row.pop("thread_id"): Assistant(**row) for row in rows}


async def _granted(conn: Connection, assistant_id: UUID, grant: Grant, locking: str) -> Assistant:
    """Another user's assistant gets the same answer as one that doesn't exist."""
    row = await fetch_one(conn, f"SELECT * FROM assistants WHERE assistant_id = %s {locking}", [assistant_id])
    if row is None or not (row["shared"] or grant.allows(row["owner"], row["metadata"])):
        raise NotFound(f"Assistant {assistant_id} was not found.")
    return Assistant(**row)


@dataclass(frozen=True)
class Editor:
    """Someone who asks to change an assistant."""

    grant: Grant
    is_admin: bool

    def require_may_change(self, assistant: Assistant) -> Assistant:
        """Not even its owner may change what everybody runs, unless they are an admin."""
        if assistant.shared and not (
            self.is_admin and self.grant.allows(assistant.owner, assistant.metadata)
        ):
            raise Forbidden(f"Assistant {assistant.assistant_id} is shared, so only an admin may change it.")
        return assistant

    async def lock(
        self, conn: Connection, assistant_id: UUID, locking: str = "FOR NO KEY UPDATE"
    ) -> Assistant:
        return self.require_may_change(await _granted(conn, assistant_id, self.grant, locking))


async def set_shared(db: Database, assistant_id: UUID, editor: Editor, shared: bool) -> Assistant:
    async with db.transaction() as conn:
        old = await editor.lock(conn, assistant_id)
        await conn.execute(
            "UPDATE assistants SET shared = %s WHERE assistant_id = %s", [shared, assistant_id]
        )
    return replace(old, shared=shared)


async def add_version(db: Database, assistant_id: UUID, editor: Editor, changes: Json) -> Assistant:
    """Metadata is merged. Config and context are replaced, but for secrets that `changes` doesn't name."""
    async with db.transaction() as conn:
        old = await editor.lock(conn, assistant_id)
        new = replace(old, **changes)
        new = replace(
            new,
            metadata={**old.metadata, **new.metadata},
            config=keeping_secrets(old.config, new.config),
            context=keeping_secrets(old.context, new.context),
        )
        row = await fetch_one(
            conn,
            f"""
            WITH written AS (
                UPDATE assistants SET updated_at = clock_timestamp(), shared = %(shared)s, ({_VERSIONED}) = (
                    (SELECT max(version) + 1 FROM assistant_versions WHERE assistant_id = %(assistant_id)s),
                    {_VALUES}
                )
                WHERE assistant_id = %(assistant_id)s RETURNING *
            ), {_KEEP_VERSION}
            SELECT * FROM written
            """,
            _params(new),
        )
    assert row is not None
    return Assistant(**row)


async def set_version(db: Database, assistant_id: UUID, editor: Editor, version: int) -> Assistant:
    async with db.transaction() as conn:
        await editor.lock(conn, assistant_id)
        chosen = "assistant_versions WHERE assistant_id = %(id)s AND version = %(version)s"
        row = await fetch_one(
            conn,
            f"""
            UPDATE assistants
            SET updated_at = clock_timestamp(), ({_VERSIONED}) = (SELECT {_VERSIONED} FROM {chosen})
            WHERE assistant_id = %(id)s AND EXISTS (SELECT FROM {chosen}) RETURNING *
            """,
            {"id": assistant_id, "version": version},
        )
    if row is None:
        raise NotFound(f"Assistant {assistant_id} has no version {version}.")
    return Assistant(**row)


async def delete(db: Database, assistant_id: UUID, editor: Editor) -> None:
    async with db.transaction() as conn:
        await editor.lock(conn, assistant_id, "FOR UPDATE")
        await conn.execute("DELETE FROM assistants WHERE assistant_id = %s", [assistant_id])


async def versions(db: Database, assistant_id: UUID, metadata: Json, page: Page) -> list[Assistant]:
    """Newest first."""
    rows = await db.fetch_all(
        """
        SELECT *, created_at AS updated_at FROM assistant_versions WHERE assistant_id = %s AND metadata @> %s
        ORDER BY version DESC LIMIT %s OFFSET %s
        """,
        [assistant_id, codec.as_jsonb(metadata), page.limit, page.offset],
    )
    return [Assistant(**row) for row in rows]


@dataclass(frozen=True)
class AssistantFilter:
    metadata: Json
    graph_id: str | None
    name: str | None

    def within(self, db: Database, grant: Grant, own: Sequence[Assistant]) -> Search[Assistant]:
        """`own` are the graphs' own assistants, which everyone may see."""
        params = {**vars(self), "own": codec.as_json(own), "metadata": codec.as_jsonb(self.metadata)}
        source = f"""
            (
                SELECT * FROM assistants WHERE shared OR ({grant.sql(params, "assistants")})
                UNION ALL SELECT * FROM json_populate_recordset(NULL::assistants, %(own)s)
            ) AS visible
            WHERE metadata @> %(metadata)s AND graph_id = coalesce(%(graph_id)s, graph_id)
              AND strpos(lower(name), lower(coalesce(%(name)s, ''))) > 0
        """
        return Search(db, source, params, lambda row: Assistant(**row), "name, assistant_id")
