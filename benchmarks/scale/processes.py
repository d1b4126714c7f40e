"""How soon a server is up, and what a second process adds."""

import statistics
import tempfile
from contextlib import AsyncExitStack

from benchmarks.client import connect
from benchmarks.database import Cluster
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.servers import threadkeep
from benchmarks.yardstick.measure import Figures, tool_turns


async def start(_: Cluster, sizes: Sizes) -> list[Finding]:
    """From the command to the first answer, with an agent to build and a private cluster to bring up."""
    seconds = []
    with tempfile.TemporaryDirectory(prefix="threadkeep-bench-") as data:
        # The model is never called.
        env = {"THREADKEEP_DATA_DIR": data, "MODEL_URL": "http://127.0.0.1/v1"}
        for _round in range(1 + sizes.rounds):
            with threadkeep(None, PROJECTS / "agents.yaml", env=env) as running:
                seconds.append(running.start_seconds)
    first, *warm = seconds
    detail = f"PostgreSQL's start included; the first, which creates the database, took {number(first)} s"
    return [Finding("warm start, s", statistics.median(warm), at_most=5, detail=detail)]


async def workers(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """The yardstick's tool turns. The client and PostgreSQL compete for the same cores."""
    taken: dict[int, list[Figures]] = {1: [], 2: []}
    async with AsyncExitStack() as stack:
        sides = {}
        for count in taken:
            database = stack.enter_context(cluster.fresh_database())
            sides[count] = stack.enter_context(threadkeep(database, flags=["--workers", str(count)]))
        # The first round warms up, and gives the second process time to join.
        for _ in range(1 + sizes.rounds):
            for count, running in sides.items():
                async with connect(running) as server:
                    taken[count].append(await tool_turns(server))
    rates = [statistics.median(one["tool_turns_per_s"] for one in side[1:]) for side in taken.values()]
    cores = [
        statistics.median(one["tool_turns_per_s"] * one["tool_turns_cpu_ms"] / 1000 for one in side[1:])
        for side in taken.values()
    ]
    return [
        Finding("cores that `--workers 2` uses", cores[1], above=1, detail=f"one uses {number(cores[0])}"),
        Finding(
            "tool turns / s, two workers ÷ one",
            rates[1] / rates[0],
            above=1,
            detail=f"{number(rates[0])} with one, {number(rates[1])} with two",
        ),
    ]
