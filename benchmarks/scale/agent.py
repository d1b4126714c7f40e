"""A declared agent against a bare `create_agent`, both through the server.

The model answers at once, so this is the worst case: a real model's latency shrinks the ratio.
"""

from functools import partial
from typing import Any

from benchmarks.client import connect
from benchmarks.database import Cluster
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.scale.pairs import median_ms
from benchmarks.servers import threadkeep
from benchmarks.yardstick.measure import Server
from support.model import Call, ScriptedModel, call

_WORDS = 20
_GUARDED = {"guarded": "a tool that runs once (the default)", "guarded_reader": "a tool with `effect: none`"}


def _reply(body: dict[str, Any]) -> str | Call:
    if body["messages"][-1]["role"] == "tool":
        return "".join(f"w{index} " for index in range(_WORDS))
    return call("look_up", key="a")


async def _turn(server: Server, name: str) -> None:
    await server.turn(await server.thread(), name, _WORDS)


async def agent(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    with (
        ScriptedModel(default=_reply) as model,
        cluster.fresh_database() as database,
        threadkeep(database, PROJECTS / "agents.yaml", env={"MODEL_URL": model.url}) as running,
    ):
        async with connect(running) as server:
            sides = [partial(_turn, server, name) for name in ("bare", *_GUARDED)]
            bare, *guarded = await median_ms(sides, sizes.samples)
    return [
        Finding(
            f"guarded ÷ bare agent, with {tool}",
            ms / bare,
            at_most=1.3,
            detail=f"{number(bare)} ms bare, {number(ms)} ms guarded",
        )
        for tool, ms in zip(_GUARDED.values(), guarded, strict=True)
    ]
