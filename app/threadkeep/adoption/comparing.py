"""Compares each copied thread with its source, by two readings that share no table and no decoder.

One is the graph on LangGraph's own saver and decoder. The other is what the server answers a client.
"""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

import psycopg
from langgraph.types import StateSnapshot
from psycopg.rows import DictRow

from threadkeep.adoption import records
from threadkeep.adoption.parts import Adoption
from threadkeep.adoption.records import Copy
from threadkeep.adoption.report import Fate
from threadkeep.adoption.source import HISTORY, ListedThread, Pages
from threadkeep.adoption.standing import read_standing
from threadkeep.auth.caller import Caller, user_of
from threadkeep.db import codec
from threadkeep.db.pool import Database
from threadkeep.secrets import described
from threadkeep.service.facade import Service
from threadkeep.upstream.source_saver import SourceSaver, latest_rows
from threadkeep.wire import Json, as_plain

_AT_ONCE = 8
_Reading = Json | str
"""Or why there is none."""


class Comparer:
    def __init__(self, adoption: Adoption, db: Database, service: Service) -> None:
        """`service` must let anyone read any thread: the project's auth handlers have no say here."""
        self._adoption, self._db, self._service = adoption, db, service
        self._source, self._report = adoption.source, adoption.report

    async def compare_all(self) -> None:
        """Those that haven't passed yet, which includes the copies of a run that was stopped."""
        async with self._db.connection() as conn:
            total = await records.count_uncompared(conn)
        pages, done = Pages(self._source, None), 0
        while done < total:
            self._report.show("Comparing", done, total)
            async with self._source.snapshot():
                if not (page := await pages.next()):
                    break
                pairs, settled = await self._comparable(page)
                settled += await self._judge(pairs, await self._at_the_source(pairs), await self._here(pairs))
            async with self._db.read_committed() as conn:
                await records.set_compared(conn, settled)
            done = self._report.compared.total()
        if total:
            self._report.show("Comparing", done, done)

    async def _comparable(
        self, page: Sequence[ListedThread]
    ) -> tuple[list[tuple[ListedThread, Copy]], list[str]]:
        """Also returns the names of those that can never be compared, as they have changed here."""
        async with self._db.connection() as conn:
            found = await records.earlier(conn, "thread", [one.id for one in page])
            earlier = {name: one for name, one in found.items() if not one.compared}
            marks = await records.marks(conn, "thread", [one.place for one in earlier.values()])
        pairs, settled = [], []
        for listed in page:
            if (was := earlier.get(listed.id)) is None:
                continue
            if marks.get(was.place) != was.mark:
                self._report.compared["changed here"] += 1
                settled.append(listed.id)
            elif listed.digest != was.digest:
                self._report.compared["changed at the source"] += 1
                self._report.tell(
                    "Behind", "thread", listed.id, "it has changed at the source. Run this again."
                )
            else:
                pairs.append((listed, Copy(listed.id, was.digest, was.place, was, was.terms)))
        return pairs, settled

    async def _at_the_source(self, pairs: Sequence[tuple[ListedThread, Copy]]) -> list[_Reading]:
        async with self._source.cursor() as cursor:
            latest = await latest_rows(cursor, [listed.id for listed, _ in pairs])
            return [await self._read_source(cursor, latest.pop(pair[0].id, None), *pair) for pair in pairs]

    async def _read_source(
        self, cursor: psycopg.AsyncCursor[DictRow], row: DictRow | None, listed: ListedThread, copy: Copy
    ) -> _Reading:
        if row is None:
            return {"history": listed.history}
        saver = SourceSaver(cursor, row, self._adoption.encodings.stock_for_graph)
        try:
            standing = await read_standing(self._adoption.naming, listed, copy, saver)
        except psycopg.Error:
            raise
        # The project's reducers may raise anything.
        except Exception as error:
            return f"LangGraph can't read it at the source ({described(error)})."
        waiting = standing.state.interrupts if standing.kind == "paused" else ()
        inbox = {one.id: one.value for one in waiting}
        return _shown(standing.state, standing.state.values, inbox) | {"history": listed.history}

    async def _here(self, pairs: Sequence[tuple[ListedThread, Copy]]) -> list[_Reading]:
        query = f"SELECT * FROM unnest(%s::text[]) AS page (id), LATERAL ({HISTORY}) AS history"
        async with self._db.connection() as conn:
            found = await conn.execute(query, [[copy.place for _, copy in pairs]], prepare=False)
            histories = {row["id"]: row["history"] for row in await found.fetchall()}
        room = asyncio.Semaphore(_AT_ONCE)

        async def read(listed: ListedThread, copy: Copy) -> _Reading:
            try:
                async with room:
                    shown = await self._read_here(listed, copy) if listed.head else {}
            except psycopg.Error:
                raise
            except Exception as error:
                return f"the server can't read it ({described(error)})."
            return shown | {"history": histories[copy.place]}

        return await asyncio.gather(*[read(*pair) for pair in pairs])

    async def _read_here(self, listed: ListedThread, copy: Copy) -> Json:
        threads, thread_id = self._service.threads, UUID(copy.place)
        caller = Caller(user_of(self._adoption.naming.acting_for(listed, copy.terms["owner"])))
        thread = await threads.get(caller, thread_id)
        state = await self._service.state.read(caller, thread_id, {}, subgraphs=True)
        inbox = {one.interrupt_id: one.value for one in await threads.pending_on([thread])}
        return _shown(state, await threads.values_of(thread), inbox)

    async def _judge(
        self, pairs: Sequence[tuple[ListedThread, Copy]], theirs: Sequence[_Reading], ours: Sequence[_Reading]
    ) -> list[str]:
        """Returns the names of those that need no other look."""
        settled = []
        for (listed, copy), there, here in zip(pairs, theirs, ours, strict=True):
            fate: Fate = "the same"
            [again] = [there] if there == here else await self._at_the_source([(listed, copy)])
            if difference := _difference(there, again, here):
                # A server may have run it just now.
                async with self._db.connection() as conn:
                    [verdict] = await records.judge(conn, "thread", [copy])
                fate = "different" if verdict == "unchanged" else "changed here"
            if fate == "different":
                self._report.tell("Different", "thread", listed.id, difference)
            else:
                settled.append(listed.id)
            self._report.compared[fate] += 1
        return settled


def _shown(state: StateSnapshot, values: Any, inbox: Json) -> Json:
    shown: Json = as_plain({"state": _state(state), "values": values, "inbox": inbox})
    return shown


def _state(state: StateSnapshot) -> Json:
    tasks = [
        {
            "id": task.id,
            "name": task.name,
            "interrupts": task.interrupts,
            "failed": task.error is not None,
            "result": task.result,
            "state": _state(task.state) if isinstance(task.state, StateSnapshot) else None,
        }
        for task in state.tasks
    ]
    checkpoint_id = state.config["configurable"].get("checkpoint_id")
    return {"checkpoint_id": checkpoint_id, "values": state.values, "next": state.next, "tasks": tasks}


def _difference(there: _Reading, again: _Reading, here: _Reading) -> str | None:
    """`again` is a second reading of the source."""
    for reading in (there, here):
        if isinstance(reading, str):
            return reading
    path = next(_differences(there, again, here, ()), None)
    return path and f"the source and the copy differ at {path}."


def _differences(there: Any, again: Any, here: Any, path: tuple[str, ...]) -> Iterator[str]:
    if there == here:
        return
    if type(there) is type(again) is type(here) is list:
        # Another process may have listed a set in another order. In `state`, the order does count.
        if path[0] == "values" and sorted(map(codec.as_text, there)) == sorted(map(codec.as_text, here)):
            return
        there, again, here = (dict(enumerate(one)) for one in (there, again, here))
    if type(there) is type(again) is type(here) is dict:
        for key in there | here:
            inside = there.get(key, ...), again.get(key, ...), here.get(key, ...)
            yield from _differences(*inside, (*path, str(key)))
    # What each reading makes up can't be compared, such as the id that a reducer gives a pending message.
    elif there == again:
        yield ".".join(path)
