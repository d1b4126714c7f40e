"""The rate and peak memory of `threadkeep adopt`, at two sizes: `python -m benchmarks.adopting`."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from benchmarks.database import Cluster, Database, throwaway_cluster

_TURNS = 3
_ONE_WAITS_IN = 20
_COLUMNS = {
    "checkpoints": "checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata",
    "checkpoint_blobs": "checkpoint_ns, channel, version, type, blob",
    "checkpoint_writes": "checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob",
}


def _reply(state: MessagesState) -> MessagesState:
    if state["messages"][-1].text == "refund":
        interrupt("May I?")
    return {"messages": [AIMessage("An answer of some length. " * 10)]}


graph = StateGraph(MessagesState).add_node("reply", _reply).add_edge(START, "reply").compile()


def _fill(source: Database, threads: int) -> None:
    """The stock saver writes two threads, and SQL repeats their rows under other ids."""
    with PostgresSaver.from_conn_string(source.url) as saver:
        saver.setup()
        stock = graph.copy({"checkpointer": saver})
        for name, last in (("ended", "Thanks"), ("waits", "refund")):
            for text in [*["A question of some length. " * 3] * (_TURNS - 1), last]:
                stock.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": name}})
    for table, columns in _COLUMNS.items():
        source.sql(
            f"""
            WITH originals AS (DELETE FROM {table} RETURNING *)
            INSERT INTO {table} (thread_id, {columns})
            SELECT md5(n::text)::uuid, {columns} FROM generate_series(1, %s) AS n
            JOIN originals ON thread_id = CASE mod(n, {_ONE_WAITS_IN}) WHEN 0 THEN 'waits' ELSE 'ended' END
            ORDER BY n
            """,
            [threads],
        )
    source.sql("VACUUM ANALYZE")


def _adopt(source: Database, target: Database, expected: str) -> tuple[float, float, float]:
    """Seconds, the command's own CPU seconds, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        Path(folder, "threadkeep.yaml").write_text("graphs: {chat: 'benchmarks.adopting:graph'}")
        env = {
            **os.environ,
            "THREADKEEP_DATABASE_URL": target.url,
            "PYTHONPATH": str(Path(__file__).parents[1]),
        }
        command, started = [sys.executable, "-m", "threadkeep", "adopt", source.url], time.monotonic()
        with subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
            finally:
                process.kill()
        seconds = time.monotonic() - started
        output.seek(0)
        if expected not in (printed := output.read()) or status:
            raise SystemExit(f"threadkeep adopt didn't end with {expected!r}:\n{printed[-2000:]}")
    return (
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10),
    )


def _measure(cluster: Cluster, threads: int) -> str:
    with cluster.fresh_database() as source, cluster.fresh_database() as target:
        _fill(source, threads)
        seconds, cpu, peak = _adopt(source, target, f"Compared with the source: {threads:,} the same.")
        again, _, _ = _adopt(source, target, f"Threads: {threads:,} unchanged.")
        there, here = (
            one.value("SELECT pg_database_size(current_database())") / 2**20 for one in (source, target)
        )
    figures = (threads, seconds, threads / seconds, cpu, peak, again, there, here)
    return "| " + " | ".join(f"{one:,.0f}" for one in figures) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "threads", nargs="*", type=int, default=[10_000, 100_000], help="default: 10000 100000"
    )
    sizes = parser.parse_args().threads
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("| threads | s | threads / s | its CPU, s | peak MB | a second run, s | source MB | copy MB |")
    print("|---" * 8 + "|")
    with throwaway_cluster() as cluster:
        for threads in sizes:
            print(_measure(cluster, threads), flush=True)


if __name__ == "__main__":
    main()
