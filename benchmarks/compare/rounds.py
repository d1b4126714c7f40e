"""Measures the servers in turn, each time newly started on a fresh database."""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import aiohttp

from benchmarks import servers
from benchmarks.client import connect
from benchmarks.compare import peers
from benchmarks.compare.figures import FLOOR, OURS, Results
from benchmarks.database import Cluster, Database
from benchmarks.servers import Running, cpu_seconds
from benchmarks.yardstick.measure import WORKLOADS, Figures

_COST_USERS, _COST_TURNS_EACH = 32, 5


@dataclass(frozen=True)
class Contender:
    name: str
    start: Callable[[Database], AbstractContextManager[Running]]
    uses_database: bool = True
    skips: tuple[str, ...] = ()


MAIN = (Contender(FLOOR, servers.floor), Contender(OURS, servers.threadkeep))
PEERS = (
    Contender("Aegra", peers.aegra),
    # It takes a second to start each run, so 200 turns in a row would outlast all the rest.
    Contender("langgraph dev", peers.langgraph_dev, uses_database=False, skips=("long_thread",)),
)


def run(cluster: Cluster, results: Results, workloads: Sequence[str], rounds: int, peer_rounds: int) -> None:
    for contender in (*MAIN, *(PEERS if peer_rounds else ())):
        results.rounds[contender.name] = []
    for index in range(rounds):
        # The order alternates, so that a drift in the machine's speed favours neither.
        main = MAIN[::-1] if index % 2 else MAIN
        for contender in (*main, *(PEERS if index < peer_rounds else ())):
            began = time.monotonic()
            figures, failures = _measure(cluster, contender, workloads)
            results.rounds[contender.name].append(figures)
            results.failures += [f"In round {index + 1}, {contender.name} {what}" for what in failures]
            print(f"Round {index + 1}, {contender.name}: {time.monotonic() - began:.0f} s", file=sys.stderr)


def _measure(cluster: Cluster, contender: Contender, workloads: Sequence[str]) -> tuple[Figures, list[str]]:
    """After a failed step the server starts anew, so that runs left over don't weigh on the next."""
    steps = [name for name in workloads if name not in contender.skips]
    if "tool_turns" in steps and contender.uses_database:
        steps.append("costs")
    figures: Figures = {}
    failures = []
    while steps:
        step = None
        try:
            with cluster.fresh_database() as database, contender.start(database) as running:
                while steps:
                    step = steps.pop(0)
                    work = _costs(cluster, database, running) if step == "costs" else _workload(running, step)
                    figures |= asyncio.run(work)
        # The yardstick exits on a wrong answer.
        except (SystemExit, aiohttp.ClientError, TimeoutError) as error:
            failures.append(f"failed at {step or 'its start'}: {type(error).__name__} {error}")
            if step is None:
                break
    return figures, failures


async def _workload(running: Running, name: str) -> Figures:
    async with connect(running) as server:
        # The yardstick would count the server's CPU alone. `_costs` counts the database's too.
        server.pids = []
        return await WORKLOADS[name](server)


async def _costs(cluster: Cluster, database: Database, running: Running) -> Figures:
    """A second pass of tool turns, which finds connections open and statements prepared."""

    def cpu() -> Figures:
        return {
            "server_cpu_ms": 1000 * cpu_seconds(running.pid),
            "database_cpu_ms": 1000 * cpu_seconds(cluster.pid, *running.store_pids),
        }

    def written() -> Figures:
        # Only a transaction that writes takes an id, and unlike the statistics views, ids don't lag.
        [row] = database.sql(
            "SELECT pg_current_wal_insert_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())::text, "
            "pg_database_size(current_database())"
        )
        return dict(zip(("wal_bytes", "commits", "stored_bytes"), map(float, row), strict=True))

    async with connect(running) as server:

        async def user() -> None:
            for _ in range(_COST_TURNS_EACH):
                await server.turn(await server.thread(), "tool_turn", 20)

        before = written() | cpu()
        await asyncio.gather(*(user() for _ in range(_COST_USERS)))
        after = cpu() | written()
    return {key: (after[key] - before[key]) / (_COST_USERS * _COST_TURNS_EACH) for key in before}
