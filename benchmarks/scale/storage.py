"""How the tables grow with one long thread."""

from benchmarks.client import connect
from benchmarks.database import Cluster, Database
from benchmarks.report import number
from benchmarks.scale.findings import PROJECTS, Finding, Sizes
from benchmarks.servers import threadkeep
from benchmarks.yardstick.measure import Server, noise

# Ten times the turns may take this many times the space. Quadratic growth would take about a hundred.
_LINEAR = 12
_FILES = 100


def _megabytes(database: Database, tables: str) -> float:
    """On disk, with indexes and dead rows."""
    query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname LIKE %s"
    return float(database.value(query, [tables])) / 1e6


def _growth(what: str, turns: int, early: float, late: float) -> Finding:
    label = f"{what}, {turns:,} turns ÷ {turns // 10:,}"
    return Finding(label, late / early, at_most=_LINEAR, detail=f"{number(early)} MB, then {number(late)} MB")


async def checkpoints(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """The yardstick's long thread, and then ten times as far."""
    turns, taken = sizes.thread_turns, []
    with cluster.fresh_database() as database, threadkeep(database) as running:
        async with connect(running) as server:
            thread = await server.thread()
            empty = _megabytes(database, "%")
            for turn in range(1, turns + 1):
                await server.turn(thread, "chat", 20, text=noise(turn - 1))
                if turn in (turns // 10, turns):
                    taken.append((_megabytes(database, "checkpoint%"), _megabytes(database, "%") - empty))
    (early, early_total), (late, late_total) = taken
    return [
        Finding(f"checkpoint tables after {turns // 10:,} turns of 1 KB, MB", early, at_most=5),
        _growth("checkpoint tables", turns, early, late),
        _growth("growth of all tables", turns, early_total, late_total),
    ]


async def events(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """Every `values` event carries the whole conversation to the client. The log must not."""
    turns, taken, sent = sizes.thread_turns // 10, [], 0
    with cluster.fresh_database() as database, threadkeep(database) as running:
        async with connect(running) as server:
            thread = await server.thread()
            for turn in range(1, turns + 1):
                sent += await _values_turn(server, thread, noise(turn))
                if turn in (turns // 10, turns):
                    # Rows, not files: so few turns fill too few pages for a ratio.
                    taken.append(database.value("SELECT sum(pg_column_size(events.*)) FROM events") / 1e3)
        total = _megabytes(database, "%")
    early, late = taken
    return [
        Finding(
            f"event log with `values`, {turns:,} turns ÷ {turns // 10:,}",
            late / early,
            at_most=_LINEAR,
            detail=f"{number(early)} KB, then {number(late)} KB",
        ),
        Finding(
            f"all tables after {turns:,} turns with `values`, MB",
            total,
            detail=f"the client was sent {number(sent / 1e6)} MB",
        ),
    ]


async def _values_turn(server: Server, thread: str, text: str) -> int:
    """Returns the bytes streamed."""
    body = {
        "assistant_id": "chat",
        "input": {"messages": [{"type": "human", "content": text}]},
        "stream_mode": ["values"],
        "stream_resumable": True,
    }
    async with server.http.post(f"/threads/{thread}/runs/stream", json=body) as reply:
        stream = await reply.read()
    if text.encode() not in stream or b"event: error" in stream:
        raise SystemExit(f"A turn with `values` failed. Its stream ends: {stream[-200:]!r}")
    return len(stream)


async def files(cluster: Cluster, sizes: Sizes) -> list[Finding]:
    """The node returns the whole dict, and the client streams both `values` and `updates`."""
    findings = []
    for label, ends in (("steps", [_FILES]), ("runs", range(1, _FILES + 1))):
        with cluster.fresh_database() as database, threadkeep(database, PROJECTS / "files.yaml") as running:
            async with connect(running) as server:
                thread, empty = await server.thread(), _megabytes(database, "%")
                for until in ends:
                    await _files_turn(server, thread, until)
                async with server.http.get(f"/threads/{thread}") as reply:
                    if len((await reply.json())["values"]["files"]) != _FILES:
                        raise SystemExit("The thread lacks some of its files.")
            grown = _megabytes(database, "%") - empty
        findings.append(
            Finding(f"all tables, a 10 KB file added in each of {_FILES} {label}, MB", grown, at_most=8)
        )
    return findings


async def _files_turn(server: Server, thread: str, until: int) -> None:
    body = {
        "assistant_id": "files",
        "input": {"until": until},
        "stream_mode": ["values", "updates"],
        "config": {"recursion_limit": 2 * _FILES},
    }
    async with server.http.post(f"/threads/{thread}/runs/stream", json=body) as reply:
        async for _ in reply.content.iter_any():
            pass
