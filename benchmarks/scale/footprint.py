"""What one process uses: idle, with many streams open, and over many turns."""

import asyncio
import time

import aiohttp

from benchmarks.client import connect
from benchmarks.database import Cluster
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.servers import Running, cpu_seconds, threadkeep, wait_until
from benchmarks.yardstick.measure import Server

_USERS = 10
_TURNS_PER_THREAD = 2
_CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"


async def _percent_of_a_core(cluster: Cluster, running: Running, seconds: float) -> list[float]:
    """The server's and the database's."""
    pids = (running.pid, cluster.pid)
    before, began = [cpu_seconds(pid) for pid in pids], time.monotonic()
    await asyncio.sleep(seconds)
    elapsed = time.monotonic() - began
    return [100 * (cpu_seconds(pid) - used) / elapsed for pid, used in zip(pids, before, strict=True)]


async def idle(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    with cluster.fresh_database() as database, threadkeep(database) as running:
        # One turn first, so that what is imported late counts too.
        async with connect(running) as server:
            await server.turn(await server.thread(), "tool_turn", 20)
        ours, databases = await _percent_of_a_core(cluster, running, sizes.idle_seconds)
        return [
            Finding("idle memory, MB", running.megabytes(), at_most=200),
            Finding("idle CPU, % of a core", ours, at_most=1, detail=f"PostgreSQL: {number(databases)}%"),
        ]


async def streams(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """Each stream follows a run of its own, and all of those are in the middle of a model call."""
    env = {"THREADKEEP_MAX_ACTIVE_RUNS": str(sizes.streams)}
    with (
        cluster.fresh_database() as database,
        threadkeep(database, PROJECTS / "held.yaml", env=env) as running,
    ):
        async with connect(running, seconds=600) as server:

            async def user() -> list[aiohttp.ClientResponse]:
                return [await _open_stream(server) for _ in range(sizes.streams // _USERS)]

            opened = await asyncio.gather(*(user() for _ in range(_USERS)))
            readers = [asyncio.create_task(reply.read()) for replies in opened for reply in replies]
            # A run has written its input and its first step by the time that it calls the model.
            called = "SELECT count(DISTINCT thread_id) FROM checkpoints WHERE metadata ->> 'step' = '0'"
            await asyncio.to_thread(
                wait_until, lambda: database.value(called) == sizes.streams, "every run to reach its model"
            )
            ours, databases = await _percent_of_a_core(cluster, running, sizes.idle_seconds / 2)
            megabytes, connections = running.megabytes(), cluster.admin.value(_CONNECTIONS, [database.name])
            if ended := sum(reader.done() for reader in readers):
                raise SystemExit(f"{ended} of {sizes.streams} streams ended early.")
            for reader in readers:
                reader.cancel()
    label = f"{sizes.streams:,} open streams"
    return [
        Finding(f"{label}: memory, MB", megabytes, at_most=500, detail="each on a running run of its own"),
        Finding(f"{label}: database connections", connections, at_most=30),
        Finding(f"{label}: CPU, % of a core", ours, detail=f"PostgreSQL: {number(databases)}%"),
    ]


async def _open_stream(server: Server) -> aiohttp.ClientResponse:
    body = {"assistant_id": "held", "input": {"messages": "hi"}, "stream_mode": ["messages-tuple", "updates"]}
    reply = await server.http.post(f"/threads/{await server.thread()}/runs/stream", json=body)
    await reply.content.readline()
    return reply


async def memory(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """Many short threads, so that whatever is kept for each run or each thread adds up."""
    threads_each = sizes.total_turns // (10 * _USERS * _TURNS_PER_THREAD)
    tenths = []
    with cluster.fresh_database() as database, threadkeep(database) as running:
        async with connect(running) as server:

            async def user() -> None:
                for _ in range(threads_each):
                    thread = await server.thread()
                    for _ in range(_TURNS_PER_THREAD):
                        await server.turn(thread, "chat", 20)

            for _ in range(10):
                await asyncio.gather(*(user() for _ in range(_USERS)))
                tenths.append(running.megabytes())
    # Bounded caches fill at first. A leak would go on in the second half.
    label = f"memory after {sizes.total_turns:,} turns ÷ after {sizes.total_turns // 2:,}"
    detail = f"MB after each tenth: {', '.join(map(number, tenths))}"
    return [Finding(label, tenths[9] / tenths[4], at_most=1.02, detail=detail)]
