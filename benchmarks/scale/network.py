"""What a network before the database costs, and whether slow commits keep processes from adding up."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from benchmarks.client import connect
from benchmarks.database import Cluster, Database
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.servers import threadkeep
from benchmarks.yardstick.measure import Server, Turn
from support.model import Call, ScriptedModel, call

_WORDS, _TURNS, _WARM_UP = 20, 7, 3
_NEAR, _FAR = 0.005, 0.055
_COMMIT_MS, _SECONDS = 50, 6


@dataclass
class _Relay:
    socket_path: str
    round_trip: float = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_unix_connection(self.socket_path)
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop, due = asyncio.get_running_loop(), 0.0
        with suppress(ConnectionError, asyncio.CancelledError):
            while data := await reader.read(1 << 16):
                # Never before what came earlier, also when the delay has just been shortened.
                due = max(due + 1e-6, loop.time() + self.round_trip / 2)
                loop.call_at(due, writer.write, data)
        loop.call_at(due + 1e-6, writer.close)


@asynccontextmanager
async def _behind_a_relay(database: Database) -> AsyncIterator[tuple[Database, _Relay]]:
    relay = _Relay(f"{conninfo_to_dict(database.url)['host']}/.s.PGSQL.5432")
    listener = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    try:
        url = make_conninfo(database.url, host="127.0.0.1", port=listener.sockets[0].getsockname()[1])
        yield Database(database.name, url), relay
    finally:
        listener.close()


def _reply(body: dict[str, Any]) -> str | Call:
    said = next(one for one in reversed(body["messages"]) if one["role"] in ("user", "tool"))
    if said["role"] == "user" and said["content"].startswith("look up"):
        return call("look_up", key=said["content"])
    return "".join(f"w{index} " for index in range(_WORDS))


async def _turns(server: Server, text: str) -> list[Turn]:
    thread = await server.thread()
    turns = [await server.turn(thread, "guarded", _WORDS, f"{text} {n}") for n in range(_WARM_UP + _TURNS)]
    return turns[_WARM_UP:]


async def round_trips(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """The slope of a job's time over the delay is the number of round trips that it waits for in turn."""
    medians = []
    async with AsyncExitStack() as stack:
        model = stack.enter_context(ScriptedModel(default=_reply))
        far, relay = await stack.enter_async_context(
            _behind_a_relay(stack.enter_context(cluster.fresh_database()))
        )
        # On a thread, since the server can't start or stop unless this loop relays.
        serving = ExitStack()
        stack.push_async_callback(asyncio.to_thread, serving.close)
        launch = threadkeep(far, PROJECTS / "agents.yaml", env={"MODEL_URL": model.url})
        server = await stack.enter_async_context(
            connect(await asyncio.to_thread(serving.enter_context, launch))
        )
        for relay.round_trip in (_NEAR, _FAR):
            plain, with_tool = await _turns(server, "hello"), await _turns(server, "look up")
            times = (
                [t.first_token for t in plain],
                [t.seconds for t in plain],
                [t.seconds for t in with_tool],
            )
            medians.append([statistics.median(one) for one in times])
        relay.round_trip = 0
    marks = {
        "to a declared agent's first token": 4,
        "in its plain turn": 8,
        "in its turn with one `once` tool": 14,
    }
    return [
        Finding(
            f"round trips {label}",
            round((slow - quick) / (_FAR - _NEAR), 1),
            at_most=mark,
            detail=f"{number(quick * 1000)} ms at a round trip of {_NEAR * 1000:g} ms",
        )
        for (label, mark), quick, slow in zip(marks.items(), *medians, strict=True)
    ]


async def slow_commits(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """Commits that overlap share one wait for the disk. Those that notify can't overlap."""
    with cluster.fresh_database() as database, ExitStack() as stack:
        processes = [stack.enter_context(threadkeep(database)) for _ in range(4)]
        # For the whole cluster, so that open connections get it too.
        for setting in (f"commit_delay = {_COMMIT_MS * 1000}", "commit_siblings = 0"):
            cluster.admin.sql(f"ALTER SYSTEM SET {setting}")
            stack.callback(cluster.admin.sql, "SELECT pg_reload_conf()")
            stack.callback(cluster.admin.sql, f"ALTER SYSTEM RESET {setting.split()[0]}")
        cluster.admin.sql("SELECT pg_reload_conf()")
        async with AsyncExitStack() as clients:
            servers = [await clients.enter_async_context(connect(one)) for one in processes]
            await _turns_per_second(servers, 1)
            rates = {count: await _turns_per_second(servers[:count], _SECONDS) for count in (1, 2, 4)}
    detail = ", ".join(f"{number(rate)} a second with {count}" for count, rate in rates.items())
    label = f"tool turns of 4 processes ÷ of one, with a user each and commits of {_COMMIT_MS} ms"
    return [Finding(label, rates[4] / rates[1], above=2, detail=detail)]


async def _turns_per_second(servers: list[Server], seconds: float) -> float:
    began = time.perf_counter()

    async def user(server: Server) -> float:
        turns = 0
        while time.perf_counter() - began < seconds:
            await server.turn(await server.thread(), "tool_turn", _WORDS)
            turns += 1
        return turns / (time.perf_counter() - began)

    return sum(await asyncio.gather(*map(user, servers)))
