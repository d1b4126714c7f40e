"""The same requests on a full database and on a nearly empty one.

Both start with a page of real threads and approvals. With none at all, the empty side would answer with
empty lists, and the ratio would measure the encoding of a page rather than the finding of it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from benchmarks.client import connect
from benchmarks.database import Cluster, Database
from benchmarks.report import number
from benchmarks.scale.filling import fill
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.scale.pairs import median_ms
from benchmarks.scale.plans import widest_scans
from benchmarks.servers import threadkeep
from benchmarks.yardstick.measure import Server

_PROJECT = PROJECTS / "held.yaml"
_PAGE = 20
_HELD_THREADS = 10
_MANY_ROWS = 1000
# Longer than a lease, since only then does a worker look for stalled jobs.
_CHORE_SECONDS = 8


async def _thread(server: Server, customer: str = "other") -> str:
    metadata = {"team": "support", "customer": customer}
    async with server.http.post("/threads", json={"metadata": metadata}) as reply:
        return str((await reply.json())["thread_id"])


async def _turn(server: Server) -> None:
    await server.turn(await _thread(server), "tool_turn", 20)


async def _page(server: Server, method: str, path: str, **request: Any) -> None:
    async with server.http.request(method, path, **request) as reply:
        if (found := len(await reply.json())) != _PAGE:
            raise SystemExit(f"{path} gave {found} results, where {_PAGE} were expected.")


async def _search(server: Server, **metadata: str) -> None:
    await _page(server, "POST", "/threads/search", json={"limit": _PAGE, "metadata": metadata})


async def _inbox(server: Server) -> None:
    await _page(server, "GET", "/approvals", params={"limit": _PAGE})


_REQUESTS: dict[str, Callable[[Server], Awaitable[None]]] = {
    "a tool turn": _turn,
    "a thread search": _search,
    "a search by metadata that every thread has": partial(_search, team="support"),
    "a search by metadata that only the oldest have": partial(_search, customer="first"),
    "the inbox": _inbox,
}


async def _seed(server: Server) -> tuple[str, str, list[str]]:
    """Returns a finished thread, a paused one, and those whose runs go on for good."""
    for _ in range(_PAGE):
        await server.turn(paused := await _thread(server, "first"), "approval", 0)
    await server.turn(finished := await _thread(server), "tool_turn", 20)
    held = [await _thread(server) for _ in range(_HELD_THREADS)]
    for thread in held:
        body = {"assistant_id": "held", "input": {"messages": "hi"}}
        async with server.http.post(f"/threads/{thread}/runs", json=body):
            pass
    return finished, paused, held


async def loaded(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    async with AsyncExitStack() as stack:
        empty, full = (stack.enter_context(cluster.fresh_database()) for _ in range(2))
        sides = [
            await stack.enter_async_context(connect(stack.enter_context(threadkeep(database, _PROJECT))))
            for database in (empty, full)
        ]
        await _seed(sides[0])
        await asyncio.to_thread(fill, full, sizes.stored_threads, *await _seed(sides[1]))
        # What autovacuum and the checkpointer would otherwise do in the middle of the measurement.
        await asyncio.to_thread(full.sql, "VACUUM ANALYZE")
        await asyncio.to_thread(full.sql, "CHECKPOINT")

        findings = [_contents(full)]
        for label, request in _REQUESTS.items():
            before, after = await median_ms([partial(request, side) for side in sides], sizes.samples)
            detail = f"{number(before)} ms empty, {number(after)} ms full"
            findings.append(Finding(f"{label}, full ÷ empty", after / before, at_most=1.5, detail=detail))
        return findings + await _plans(cluster, full)


def _contents(database: Database) -> Finding:
    [(threads, events, runs, approvals)] = database.sql("""
        SELECT (SELECT count(*) FROM threads), (SELECT count(*) FROM events),
            (SELECT count(*) FROM runs WHERE status = 'pending'),
            (SELECT count(*) FROM approvals WHERE status = 'pending')
    """)
    detail = f"{events:,} rows of events, {runs:,} waiting runs, {approvals:,} pending approvals"
    return Finding("threads in the full database", threads, detail=detail)


async def _plans(cluster: Cluster, database: Database) -> list[Finding]:
    """On a second replica, since only new connections log their plans."""
    with (
        widest_scans(cluster, database) as scans,
        threadkeep(database, _PROJECT, env={"THREADKEEP_SWEEP_INTERVAL": "1s"}) as running,
    ):
        async with connect(running) as server:
            # Often enough for PostgreSQL to move to a prepared statement's generic plan.
            for _ in range(12):
                for request in _REQUESTS.values():
                    await request(server)
                await server.turn(thread := await _thread(server), "approval", 0)
                await server.turn(thread, "approval", 20, command={"resume": "yes"})
            await asyncio.sleep(_CHORE_SECONDS)
    wide = {statement: scan for statement, scan in scans.items() if scan.rows > _MANY_ROWS}
    label = f"statements that read over {_MANY_ROWS:,} rows"
    return [
        Finding(label, len(wide), at_most=0, detail=f"of {len(scans)} seen, background ones included"),
        *(
            Finding(f"rows read by a {scan.how}", scan.rows, detail=f"`{_shortened(statement)}`")
            for statement, scan in wide.items()
        ),
    ]


def _shortened(statement: str) -> str:
    """The end says more than a long list of columns."""
    short = statement if len(statement) <= 240 else f"{statement[:40]} … {statement[-200:]}"
    return short.replace("|", r"\|")
