"""What supervision adds to a tool call, and how long a large answer holds up the event loop.

Run: python benchmarks/mcp_overhead.py

The sides take turns call by call, in shuffled order, so that a busy machine slows them alike.
"""

import asyncio
import logging
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import structlog
import uvloop
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.server.fastmcp import FastMCP
from mcp.types import CallToolResult

from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.mcp import McpServerConfig

ROUNDS = 2000
WARM_UP = 100
LARGE = 15 * 2**20
ROWS = 300_000
SERVE = [str(Path(__file__).resolve()), "serve"]


def serve() -> None:
    server = FastMCP("benchmark", log_level="ERROR")

    # With no output schema, which the bare session would spend time checking.
    @server.tool(structured_output=False)
    async def repeat(text: str, times: int) -> str:
        return text * times

    @server.tool()
    async def rows() -> CallToolResult:
        table = [{"id": number, "name": f"row {number}", "tags": ["a", "b"]} for number in range(ROWS)]
        return CallToolResult(content=[], structuredContent={"rows": table})

    server.run()


async def compare(sides: dict[str, Callable[[], Awaitable[object]]]) -> None:
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(WARM_UP + ROUNDS):
        for name in random.sample(list(sides), len(sides)):
            start = time.perf_counter()
            await sides[name]()
            samples[name].append(1000 * (time.perf_counter() - start))
    bare, supervised = (values[WARM_UP:] for values in samples.values())
    for name, values in zip(sides, (bare, supervised), strict=True):
        p99 = statistics.quantiles(values, n=100)[-1]
        print(f"{name:20} median {statistics.median(values):.2f} ms, p99 {p99:.2f} ms")
    added = statistics.median(ours - theirs for ours, theirs in zip(supervised, bare, strict=True))
    print(f"{'added':20} median {added:+.2f} ms over {ROUNDS} pairs")


async def longest_stall(work: Awaitable[object]) -> float:
    """In milliseconds of this thread's CPU time, which other programs don't inflate."""
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        start = time.thread_time()
        await asyncio.sleep(0)
        longest = max(longest, time.thread_time() - start)
    await task
    return 1000 * longest


async def main() -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    config = McpServerConfig(command=sys.executable, args=SERVE, required=True)
    async with (
        Supervisor({"s": config}, Path.cwd()) as supervisor,
        stdio_client(StdioServerParameters(command=sys.executable, args=SERVE)) as streams,
        ClientSession(*streams) as session,
    ):
        await session.initialize()
        tool, rows = supervisor.tools("s")

        def supervised(times: int) -> Awaitable[object]:
            arguments = {"text": "x", "times": times}
            return tool.ainvoke({"type": "tool_call", "id": "1", "name": tool.name, "args": arguments})

        await compare(
            {
                "bare ClientSession": lambda: session.call_tool("repeat", {"text": "x", "times": 10}),
                "supervised tool": lambda: supervised(10),
            }
        )
        stalls = [await longest_stall(supervised(LARGE)) for _ in range(5)]
        print(f"15 MiB of text holds the event loop for {statistics.median(stalls):.0f} ms at a stretch")
        stalls = [await longest_stall(rows.ainvoke({})) for _ in range(5)]
        print(f"{ROWS} structured rows (15 MB) hold it for {statistics.median(stalls):.0f} ms")


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        uvloop.run(main())
