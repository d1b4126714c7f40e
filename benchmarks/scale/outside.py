"""The yardstick's tool turn with `policies`, against the same graph without, on one server."""

import statistics
from functools import partial

from benchmarks.client import connect
from benchmarks.database import Cluster
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.scale.pairs import median_ms
from benchmarks.servers import threadkeep
from benchmarks.yardstick.measure import Server

_SIDES = ("bare", "guarded")


async def _turn(server: Server, name: str) -> None:
    await server.turn(await server.thread(), name, 20)


async def outside(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    rates: dict[str, list[float]] = {name: [] for name in _SIDES}
    with cluster.fresh_database() as database, threadkeep(database, PROJECTS / "guarded.yaml") as running:
        async with connect(running) as server:
            alone = await median_ms([partial(_turn, server, name) for name in _SIDES], sizes.samples)
            for name in [*_SIDES, *reversed(_SIDES)] * sizes.rounds:
                figures = await server.load("turns", partial(_turn, server, name), users=32, each=5)
                rates[name].append(figures["turns_per_s"])
    bare, guarded = map(statistics.median, rates.values())
    return [
        Finding(
            "a tool turn with policies ÷ without, one user",
            alone[1] / alone[0],
            at_most=1.15,
            detail=f"{number(alone[0])} ms without, {number(alone[1])} ms with",
        ),
        Finding(
            "the same, 32 users",
            bare / guarded,
            at_most=1.15,
            detail=f"{number(bare)} turns / s without, {number(guarded)} with",
        ),
    ]
