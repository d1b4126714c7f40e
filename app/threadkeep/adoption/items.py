"""Copies the source's store, with each item's times, expiry and vectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import orjson
from langgraph.store.base import ensure_embeddings
from langgraph.store.postgres.base import PostgresIndexConfig
from psycopg.rows import DictRow

from threadkeep.adoption import records
from threadkeep.adoption.options import OWNER_LABEL
from threadkeep.adoption.parts import Adoption
from threadkeep.adoption.records import WRITTEN, Copy, EarlierCopy, Verdict
from threadkeep.adoption.report import Skip
from threadkeep.adoption.source import ANONYMOUS
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.errors import Unavailable
from threadkeep.store.spaces import SHARED, label_of
from threadkeep.store.vectors import stored_dims
from threadkeep.upstream.postgres_store import texts_to_embed
from threadkeep.wire import Json, as_plain

_ITEMS_AT_ONCE = 200
_AEGRAS_USERS = "users"

# The store's own `put` would set new times, and embed again.
_PUT = """
    INSERT INTO store (prefix, key, value, created_at, updated_at, expires_at, ttl_minutes)
    SELECT prefix, key, value, created_at, updated_at, expires_at, ttl_minutes
    FROM json_populate_recordset(NULL::store, %s)
    ON CONFLICT (prefix, key) DO UPDATE SET value = excluded.value, created_at = excluded.created_at,
        updated_at = excluded.updated_at, expires_at = excluded.expires_at, ttl_minutes = excluded.ttl_minutes
    WHERE jsonb_build_array(store.prefix, store.key) = ANY(%s::jsonb[])
    RETURNING prefix, key
"""
_AT_PLACES = "(prefix, key) IN (SELECT place->>0, place->>1 FROM unnest(%s::json[]) AS place)"


@dataclass
class _Item:
    copy: Copy
    row: Json
    """As it is to be here."""
    vectors: Json
    """By field."""


class ItemCopier:
    def __init__(self, adoption: Adoption, index: PostgresIndexConfig | None, *, by_user: bool) -> None:
        """`by_user`: whether each user here has a part of the store to themselves."""
        self._adoption, self._index, self._by_user = adoption, index, by_user
        self._source, self._report = adoption.source, adoption.report

    async def copy_all(self) -> None:
        source, after, done = self._source, None, 0
        total = await source.count("store")
        async with source.snapshot():
            dims = await stored_dims(source.conn)
        if dims and self._index is None:
            self._report.note("The store's vectors were left behind, since the project has no store.index.")
        takes_vectors = self._index is not None and dims == self._index["dims"]
        while total:
            self._report.show("Store items", done, max(done, total))
            async with source.snapshot():
                page = await fetch_all(source.conn, self._query(after is None, takes_vectors), after)
            if not page:
                return
            await self._copy(page, embeds=not takes_vectors)
            after, done = [page[-1]["prefix"], page[-1]["key"]], done + len(page)

    def _query(self, is_first: bool, takes_vectors: bool) -> str:
        has_ttl = "expires_at" in self._source.columns["store"]
        vectors = """(
            SELECT jsonb_object_agg(field_name, embedding::text) FROM store_vectors v
            WHERE (v.prefix, v.key) = (store.prefix, store.key)
        )"""
        # The value stays text, so that no number is rounded.
        return f"""
            SELECT prefix, key, value::text, coalesce(created_at, 'epoch') AS created_at,
                coalesce(updated_at, 'epoch') AS updated_at,
                {vectors if takes_vectors else "NULL"} AS vectors,
                {"expires_at, ttl_minutes, expires_at < now()" if has_ttl else "false"} AS is_expired
            FROM store WHERE {"true" if is_first else "(prefix, key) > (%s, %s)"}
            ORDER BY prefix, key LIMIT {_ITEMS_AT_ONCE}
        """

    async def _copy(self, page: Sequence[DictRow], *, embeds: bool) -> None:
        named, items = {_place(row["prefix"], row["key"]): row for row in page}, []
        async with self._adoption.reading() as conn:
            earlier = await records.earlier(conn, "store item", named)
            for name, row in named.items():
                if row["is_expired"]:
                    self._report.counts["store item"]["expired"] += 1
                    continue
                try:
                    items.append(self._item(name, row, earlier.get(name)))
                except Skip as skip:
                    self._report.skipped("store item", name, skip)
            verdicts = await records.judge(conn, "store item", [one.copy for one in items])
        final = dict(zip([one.copy.name for one in items], verdicts, strict=True))
        wanted = [one for one in items if final[one.copy.name] in WRITTEN]
        if self._index and embeds:
            self._report.note(
                "Store items without vectors of this size go to the embedding model.", len(wanted)
            )
        if wanted and not self._adoption.options.dry_run:
            if self._index and embeds:
                final |= await _embed_each(self._index, wanted)
                wanted = [one for one in wanted if final[one.copy.name] in WRITTEN]
            verdicts = await self._adoption.write_each(wanted, self._write)
            final |= zip([one.copy.name for one in wanted], verdicts, strict=True)
        for one in items:
            records.count(self._report, "store item", one.copy, final[one.copy.name])

    def _item(self, name: str, row: DictRow, earlier: EarlierCopy | None) -> _Item:
        labels, before = row["prefix"].split("."), earlier.terms if earlier else {}
        named = self._named_owner(labels) or before.get("named_owner")
        owner = named or self._adoption.options.owner or before.get("owner")
        prefix = self._prefix(labels, owner)
        terms = {"updated_at": row["updated_at"].timestamp(), "dims": self._index and self._index["dims"]}
        terms |= {"named_owner": named, "owner": owner}
        if earlier and terms["updated_at"] < earlier.terms["updated_at"]:
            raise Skip("a newer one was adopted under this key before, and stays.")
        # A read moves its expiry, which is no change that could clash with one made here.
        digest = records.digest(row["value"], terms["updated_at"])
        terms["expires_at"] = row.get("expires_at") and row["expires_at"].timestamp()
        copy = Copy(name, digest, _place(prefix, row["key"]), earlier, terms)
        vectors = row.pop("vectors") or {}
        return _Item(copy, {**row, "prefix": prefix, "value": orjson.Fragment(row["value"])}, vectors)

    def _named_owner(self, labels: list[str]) -> str | None:
        for pattern in (one.split(".") for one in self._adoption.options.store_owners):
            pairs = list(zip(pattern, labels, strict=False))
            if len(pairs) == len(pattern) and all(
                wanted in (label, "*", OWNER_LABEL) for wanted, label in pairs
            ):
                return labels[pattern.index(OWNER_LABEL)]
        return None

    def _prefix(self, labels: list[str], owner: str | None) -> str:
        """Where its owner's requests and graphs will look for it. Raises Skip."""
        # Aegra's API puts `users.<name>` before what a client asks for. Here a namespace can't be empty.
        if self._source.is_aegra and labels[0] == _AEGRAS_USERS and len(labels) > 1:
            if labels[1] == ANONYMOUS:
                labels = labels[2:] or labels
            elif self._by_user:
                return ".".join([label_of(labels[1]), *(labels[2:] or labels)])
        if not self._by_user or labels[0] == SHARED:
            return ".".join(labels)
        if owner:
            return ".".join([label_of(owner), *labels])
        raise Skip(
            "with auth each user has a store of their own, and this item names none. Give --store-owner, "
            "such as 'memories.{owner}', or --owner."
        )

    async def _write(self, conn: Connection, items: Sequence[_Item]) -> list[Verdict]:
        verdicts = await records.judge(conn, "store item", [one.copy for one in items], lock=True)
        final = dict(zip([one.copy.name for one in items], verdicts, strict=True))
        wanted = [one for one in items if final[one.copy.name] in WRITTEN]
        in_place = [one.copy.place for one in wanted if one.copy.place == one.copy.old_place]
        found = await conn.execute(
            _PUT, [codec.as_json([one.row for one in wanted]), in_place], prepare=False
        )
        placed = {_place(row["prefix"], row["key"]) for row in await found.fetchall()}
        written = [one for one in wanted if one.copy.place in placed]
        for one in wanted:
            if one.copy.place not in placed:
                final[one.copy.name] = records.place_is_taken("store item", one.copy)
        left = [one.copy.old_place for one in written if one.copy.old_place not in (None, one.copy.place)]
        await conn.execute(f"DELETE FROM store WHERE {_AT_PLACES}", [left], prepare=False)
        if self._index:
            await conn.execute(f"DELETE FROM store_vectors WHERE {_AT_PLACES}", [in_place], prepare=False)
            vectors = [
                {"prefix": one.row["prefix"], "key": one.row["key"], "field_name": field, "embedding": vector}
                for one in written
                for field, vector in one.vectors.items()
            ]
            await conn.execute(
                """
                INSERT INTO store_vectors (prefix, key, field_name, embedding)
                SELECT prefix, key, field_name, embedding
                FROM json_populate_recordset(NULL::store_vectors, %s)
                """,
                [codec.as_json(vectors)],
            )
        await records.remember(conn, "store item", [one.copy for one in written])
        return list(final.values())


def _place(prefix: str, key: str) -> str:
    return json.dumps([prefix, key], ensure_ascii=False)


async def _embed_each(index: PostgresIndexConfig, items: Sequence[_Item]) -> dict[str, Verdict]:
    """Returns those that the model refuses, as it may a long text. Raises Unavailable if it refuses all."""
    try:
        await _embed(index, items)
        return {}
    except Unavailable:
        await ensure_embeddings(index["embed"]).aembed_documents(["test"])
    refused: dict[str, Verdict] = {}
    for one in items:
        try:
            await _embed(index, [one])
        except Unavailable:
            refused[one.copy.name] = Skip("the embedding model failed on it. The log above has the cause.")
    return refused


async def _embed(index: PostgresIndexConfig, items: Sequence[_Item]) -> None:
    wanted = [
        (one, field, text)
        for one in items
        for field, text in texts_to_embed(index, as_plain(one.row["value"]))
    ]
    model = ensure_embeddings(index["embed"])
    vectors = await model.aembed_documents([text for _, _, text in wanted]) if wanted else []
    for (one, field, _), vector in zip(wanted, vectors, strict=True):
        one.vectors[field] = codec.as_text(vector)
