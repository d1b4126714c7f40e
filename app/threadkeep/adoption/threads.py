"""Copies the source's threads, a page at a time. A page is written whole or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from uuid import UUID

import psycopg
from psycopg.rows import DictRow

from threadkeep.adoption import records
from threadkeep.adoption.parts import Adoption
from threadkeep.adoption.records import WRITTEN, Copy, Verdict
from threadkeep.adoption.report import Skip
from threadkeep.adoption.source import ListedThread, Pages
from threadkeep.adoption.standing import Standing, read_standing
from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.records import Asker
from threadkeep.checkpoints.repacking import Repacker
from threadkeep.db import codec, rows
from threadkeep.db.pool import Connection
from threadkeep.events.feed import Feed
from threadkeep.runs.spec import LANGGRAPHS_KEYS
from threadkeep.secrets import described, scrubbed, without_secrets
from threadkeep.threads import archive
from threadkeep.threads import records as thread_records
from threadkeep.threads.locking import Locked
from threadkeep.threads.records import NewThread, PausedWith
from threadkeep.threads.writing import EXPIRY
from threadkeep.tools import ledger
from threadkeep.upstream.pregel import NULL_TASK_ID
from threadkeep.upstream.source_saver import SourceSaver, latest_rows
from threadkeep.upstream.stored_steps import ERROR, RESUME
from threadkeep.wire import Json

_STATUS = {"ended": "idle", "paused": "interrupted", "stopped": "error"}
_COLUMNS = """
    thread_id, owner, metadata, created_at, updated_at, state_updated_at, rest_status, cut_short,
    holds_messages, graph_id, graph_version, checkpoint_id, ttl_minutes, ttl_strategy
"""
# Unlike `threads.writing`, it keeps the source's times, and replaces an earlier copy.
# JSON travels as text, which alone can hold U+0000.
_PUT = f"""
    INSERT INTO threads ({_COLUMNS}, expires_at, state, paused_with)
    SELECT {_COLUMNS}, coalesce(expires_at, {EXPIRY}),
        (state #>> '{{}}')::json, (paused_with #>> '{{}}')::json
    FROM json_populate_recordset(NULL::threads, %s) AS given
    ON CONFLICT (thread_id) DO UPDATE SET ({_COLUMNS}, expires_at, state, paused_with) = (
        {", ".join(f"excluded.{name.strip()}" for name in _COLUMNS.split(","))},
        excluded.expires_at, excluded.state, excluded.paused_with
    ) WHERE threads.thread_id = ANY(%s::uuid[])
    RETURNING thread_id::text
"""


@dataclass
class _Thread:
    """One that is on its way over."""

    listed: ListedThread
    copy: Copy
    repacker: Repacker
    verdict: Verdict
    follows_earlier: bool
    """Whether it has the checkpoint that was its latest when it was last adopted. True the first time."""
    standing: Standing | None = None
    row: Json | None = None

    @contextmanager
    def skipped_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Skip as skip:
            self.verdict = skip
        except psycopg.Error:
            raise
        # Its rows may be damaged, and the project's reducers and factories may raise anything.
        except Exception as error:
            self.verdict = Skip(f"it can't be read ({described(error)}).")


@dataclass(frozen=True)
class Inbox:
    """What it takes to ask here what a thread was asking."""

    approvals: Approvals
    feed: Feed


class ThreadCopier:
    def __init__(self, adoption: Adoption, inbox: Inbox | None) -> None:
        """A dry run needs no `inbox`."""
        self._adoption, self._inbox = adoption, inbox
        self._source, self._report, self._naming = adoption.source, adoption.report, adoption.naming

    async def copy_all(self) -> None:
        source, done = self._source, 0
        total = await source.count(f"(SELECT DISTINCT thread_id FROM {source.thread_table}) AS ids")
        if source.is_aegra:
            orphans = "(SELECT thread_id FROM checkpoints EXCEPT SELECT thread_id FROM thread) AS ids"
            self._report.note(
                "Checkpoints of a thread that Aegra doesn't list stay behind.", await source.count(orphans)
            )
        pages = Pages(source, self._adoption.options.owner_key)
        while True:
            self._report.show("Threads", done, max(done, total))
            async with source.snapshot():
                if not (page := await pages.next()):
                    return
                threads = await self._wanted(page)
                await self._read(threads)
            if not self._adoption.options.dry_run:
                wanted = [one for one in threads if one.verdict in WRITTEN]
                verdicts = await self._adoption.write_each(wanted, self._write)
                for one, verdict in zip(wanted, verdicts, strict=True):
                    one.verdict = verdict
            for one in threads:
                self._count(one)
            done += len(page)

    async def _wanted(self, page: Sequence[ListedThread]) -> list[_Thread]:
        named = []
        async with self._adoption.reading() as conn:
            earlier = await records.earlier(conn, "thread", [one.id for one in page])
            for listed in page:
                try:
                    named.append((listed, self._naming.copy_of(listed, earlier.get(listed.id))))
                except Skip as skip:
                    self._report.skipped("thread", listed.id, skip)
            verdicts = await records.judge(conn, "thread", [copy for _, copy in named])
        wanted = []
        for (listed, copy), verdict in zip(named, verdicts, strict=True):
            if verdict in WRITTEN:
                repacker = Repacker(copy.place, self._adoption.writing, self._adoption.encodings.ours)
                is_first = not (copy.earlier and copy.earlier.terms["head"])
                wanted.append(_Thread(listed, copy, repacker, verdict, follows_earlier=is_first))
            else:
                records.count(self._report, "thread", copy, verdict)
        return wanted

    async def _read(self, threads: Sequence[_Thread]) -> None:
        if not threads:
            return
        path = "task_path" if "task_path" in self._source.columns["checkpoint_writes"] else "'' AS task_path"
        steps: list[tuple[str, str, Callable[[_Thread, DictRow], None]]] = [
            ("checkpoint_blobs", "channel, version, type, blob", self._add_blob),
            (
                "checkpoint_writes",
                f"checkpoint_id, task_id, {path}, idx, channel, type, blob",
                self._add_write,
            ),
            (
                "checkpoints",
                "checkpoint_id, parent_checkpoint_id, checkpoint, metadata",
                self._add_checkpoint,
            ),
        ]
        by_id = {one.listed.id: one for one in threads}
        for table, columns, add in steps:
            async with aclosing(
                self._source.rows_of(table, f"checkpoint_ns, {columns}", list(by_id))
            ) as found:
                async for row in found:
                    if (one := by_id[row["thread_id"]]).verdict in WRITTEN:
                        with one.skipped_on_failure():
                            add(one, row)
        readable = [one for one in threads if one.verdict in WRITTEN]
        async with self._source.cursor() as cursor:
            latest = await latest_rows(cursor, [one.listed.id for one in readable])
            for one in readable:
                with one.skipped_on_failure():
                    if not one.follows_earlier:
                        raise Skip(
                            "it lacks the checkpoint that was adopted under this id before, so it is another "
                            "database's thread, an older copy, or pruned. The one here stays as it is."
                        )
                    if row := latest.pop(one.listed.id, {}):
                        saver = SourceSaver(cursor, row, self._adoption.encodings.for_graph)
                        one.standing = await read_standing(self._naming, one.listed, one.copy, saver)
                    one.row = self._row(one)

    def _add_blob(self, thread: _Thread, row: DictRow) -> None:
        thread.repacker.add_blob(row, *self._adoption.encodings.storable(row.pop("type"), row.pop("blob")))

    def _add_write(self, thread: _Thread, row: DictRow) -> None:
        # The last plain answer stays stored, and LangGraph would give it to the next question that is asked.
        if (row["task_id"], row["channel"]) == (NULL_TASK_ID, RESUME):
            return
        encoded = self._adoption.encodings.storable(row.pop("type"), row.pop("blob"))
        # An exception's text may quote a key.
        if row["channel"] == ERROR and isinstance(text := codec.STRICT.loads_typed(encoded), str):
            encoded = codec.STRICT.dumps_typed(scrubbed(text))
        thread.repacker.add_write(row, *encoded)

    def _add_checkpoint(self, thread: _Thread, row: DictRow) -> None:
        # The stock saver copies every plain value of the config into the metadata, API keys included.
        given = row["metadata"]
        metadata = without_secrets(given) | {key: given[key] for key in LANGGRAPHS_KEYS if key in given}
        if "thread_id" in metadata:
            metadata["thread_id"] = thread.copy.place
        thread.repacker.add_checkpoint({**row, "metadata": metadata})
        if thread.copy.earlier and row["checkpoint_id"] == thread.copy.earlier.terms["head"]:
            thread.follows_earlier = True

    def _row(self, thread: _Thread) -> Json:
        listed, copy, standing = thread.listed, thread.copy, thread.standing
        row = {
            "thread_id": copy.place,
            "owner": copy.terms["owner"],
            "metadata": self._naming.metadata(listed, copy),
            **{name: getattr(listed, name) for name in ("created_at", "updated_at", "state_updated_at")},
            "rest_status": _STATUS[standing.kind if standing else "ended"],
            "cut_short": standing is not None and standing.kind != "ended",
            "holds_messages": False,
            **self._ttl(listed, copy),
        }
        if standing is None:
            return row
        graph_id = copy.terms["graph"]
        row |= {"graph_id": graph_id, "graph_version": self._naming.directory.graph(graph_id).version}
        state = thread.repacker.pack(copy.place, standing.state.values)
        row |= {"checkpoint_id": listed.head, "state": codec.as_text(state)}
        if standing.kind == "paused":
            paused = PausedWith(
                assistant_id=row["metadata"]["assistant_id"],
                kwargs=self._naming.spec(listed).stored(),
                acting_for=self._naming.acting_for(listed, copy.terms["owner"]),
                at_breakpoint=not standing.questions,
            )
            row["paused_with"] = codec.as_text(paused)
        return row

    def _ttl(self, listed: ListedThread, copy: Copy) -> Json:
        """The project's own counts from now, or the next sweep would delete what has just come."""
        if own := listed.aegra["ttl"]:
            return {
                "ttl_strategy": own["strategy"],
                **{key: own[key] for key in ("ttl_minutes", "expires_at")},
            }
        new = NewThread(UUID(copy.place), None).with_default_ttl(self._adoption.project.checkpointer.ttl)
        return {"ttl_strategy": new.ttl_strategy, "ttl_minutes": new.ttl_minutes}

    async def _write(self, conn: Connection, threads: Sequence[_Thread]) -> list[Verdict]:
        # Again, under the threads' locks: a server may be running.
        verdicts = await records.judge(conn, "thread", [one.copy for one in threads], lock=True)
        wanted = [one for one, verdict in zip(threads, verdicts, strict=True) if verdict in WRITTEN]
        in_place = [one.copy.place for one in wanted if one.copy.place == one.copy.old_place]
        found = await conn.execute(
            _PUT, [codec.as_json([one.row for one in wanted]), in_place], prepare=False
        )
        placed = {row["thread_id"] for row in await found.fetchall()}
        written = [one for one in wanted if one.copy.place in placed]
        for one in written:
            if old := one.copy.old_place:
                await _clear(conn, old, keep_row=old == one.copy.place)
        await rows.write_each(conn, [one.repacker.sink.rows for one in written])
        for one in written:
            if one.standing:
                await self._leave_waiting(conn, one, one.standing)
        await records.remember(conn, "thread", [one.copy for one in written])
        return [
            records.place_is_taken("thread", one.copy)
            if verdict in WRITTEN and one.copy.place not in placed
            else verdict
            for one, verdict in zip(threads, verdicts, strict=True)
        ]

    async def _leave_waiting(self, conn: Connection, thread: _Thread, standing: Standing) -> None:
        thread_id, terms = UUID(thread.copy.place), thread.copy.terms
        for entry in standing.calls:
            await ledger.write(conn, thread_id, entry)
        if not standing.questions:
            return
        stored = await thread_records.find(conn, thread_id)
        assert stored is not None and self._inbox is not None
        # The run that asked has no row here.
        run_id = records.digest(thread.listed.id, thread.listed.head)
        asker = Asker(thread_id, run_id, terms["graph"], thread.listed.head, terms["owner"])
        for question in standing.questions:
            await self._inbox.approvals.ask(Locked(conn, stored, self._inbox.feed), asker, question)
        await conn.execute(
            """
            WITH dated AS (UPDATE approvals SET created_at = %(asked)s WHERE thread_id = %(id)s)
            UPDATE threads SET holds_messages = true WHERE thread_id = %(id)s AND %(holds)s
            """,
            {"id": thread_id, "asked": stored.state_updated_at, "holds": stored.holds_messages},
        )

    def _count(self, thread: _Thread) -> None:
        report, standing = self._report, thread.standing
        records.count(report, "thread", thread.copy, thread.verdict)
        if thread.verdict not in WRITTEN:
            return
        if self._naming.has_auth and not thread.copy.terms["owner"]:
            report.note("Threads without an owner are only for admins. Give --owner-key or --owner.")
        if standing is None:
            return
        report.questions += len(standing.questions)
        for key in standing.lost_keys:
            report.note(f'The graph "{thread.copy.terms["graph"]}" no longer has the key "{key[:100]}".')
        if standing.kind == "paused" and standing.calls:
            names = ", ".join(dict.fromkeys(call.name for call in standing.calls))
            detail = (
                f"its answer will run all of {names} again. With `effect: once`, a person is asked first."
            )
            report.tell("Half-done", "thread", thread.listed.id, detail)
        if standing.kind == "stopped":
            nodes = ", ".join(dict.fromkeys(task.name for task in standing.state.tasks))
            detail = f"it was in {nodes}, which may have had its effect. Nothing runs it again by itself."
            report.tell("Unfinished", "thread", thread.listed.id, detail)


async def _clear(conn: Connection, thread_id: str, *, keep_row: bool) -> None:
    """Removes an earlier copy that nobody has touched."""
    await archive.delete_rows(conn, thread_id, [*archive.TABLES, "approvals"])
    if not keep_row:
        await thread_records.delete(conn, thread_id)
