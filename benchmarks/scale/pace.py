"""What a token costs when it comes at a model's pace, and so shares no write with its neighbours."""

import asyncio
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.client import connect
from benchmarks.database import Cluster
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.servers import YARDSTICK, Running, cpu_seconds, launch, threadkeep, yardstick_files

_WORDS = 240
_FILES = yardstick_files() | {
    "graphs.py": PROJECTS / "paced.py",
    "yardstick_graphs.py": YARDSTICK / "graphs.py",
}
_LANGGRAPH_ALONE = [sys.executable, "-m", "uvicorn", "floor:app", "--host", "127.0.0.1", "--no-access-log"]


async def _cost(running: Running, streams: int) -> tuple[float, float]:
    """Microseconds of the server's CPU for a token, and the tokens a second that a stream got."""
    async with connect(running) as server:
        threads = [await server.thread() for _ in range(streams)]

        async def stream(index: int) -> float:
            await asyncio.sleep(index / streams)
            turn = await server.turn(threads[index], "slow_model", _WORDS, text=str(_WORDS))
            return _WORDS / (turn.seconds - turn.first_token)

        before = cpu_seconds(running.pid)
        rates = await asyncio.gather(*map(stream, range(streams)))
        return 1e6 * (cpu_seconds(running.pid) - before) / (streams * _WORDS), statistics.median(rates)


async def pace(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """Also with fewer streams: a server that falls behind sends several tokens at once, which is cheaper."""
    return [
        await _compare(cluster, streams, sizes.rounds)
        for streams in (sizes.streams // 10, sizes.streams // 40)
    ]


async def _compare(cluster: Cluster, streams: int, times: int) -> Finding:
    with tempfile.TemporaryDirectory() as folder, cluster.fresh_database() as database:
        for name, source in _FILES.items():
            shutil.copy(source, Path(folder, name))
        with (
            launch(_LANGGRAPH_ALONE, {}, "/ok", _FILES) as alone,
            threadkeep(database, Path(folder, "langgraph.json")) as ours,
        ):
            rounds = [(await _cost(alone, streams), await _cost(ours, streams)) for _ in range(times)]
    costs, rates = (
        [statistics.median(one[side][kind] for one in rounds) for side in (0, 1)] for kind in (0, 1)
    )
    return Finding(
        f"server CPU for a token, {streams} streams at 30 a second ÷ LangGraph alone",
        statistics.median(mine[0] / theirs[0] for theirs, mine in rounds),
        at_most=1.4,
        detail=f"{number(costs[1])} µs against {number(costs[0])}; "
        f"each stream got {number(rates[1])} and {number(rates[0])} a second",
    )
