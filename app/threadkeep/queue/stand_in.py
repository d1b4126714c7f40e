"""A small process that sends a worker's heartbeat while the worker's own thread can't.

C code in a node can hold the GIL for longer than the lease. No thread runs then, and to the database the
worker would look dead. This file is run by its path, and imports no more until it is needed, so that it
starts at once and stays small. It ends with the worker, and doesn't beat for one that has been stopped.
"""

import json
import os
import select
import sys
import time
from contextlib import suppress

# An upsert, because a process that was frozen for long may find its row pruned.
BEAT = """
    INSERT INTO procrastinate_workers (id) OVERRIDING SYSTEM VALUE VALUES (%s)
    ON CONFLICT (id) DO UPDATE SET last_heartbeat = now()
"""


def _stand_by(pid: int, url: str, worker_id: int, interval: float, max_blocked: float) -> None:
    """The worker writes a byte at each turn of its own heartbeat."""
    heard_at, patience = time.monotonic(), interval * 1.5
    # The pipe alone wouldn't tell of its death, since a process that a node has forked holds it too.
    while os.getppid() == pid:
        if select.select([0], [], [], patience)[0]:
            if not os.read(0, 4096):
                return
            heard_at, patience = time.monotonic(), interval * 1.5
        elif time.monotonic() - heard_at < max_blocked:
            if _is_running(pid):
                _beat(url, worker_id, interval)
            patience = interval


def _is_running(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    except psutil.Error:
        return False


def _beat(url: str, worker_id: int, seconds: float) -> None:
    import psycopg

    from threadkeep.db.silence import connect_briefly

    with suppress(psycopg.Error), connect_briefly(url, seconds) as conn:
        conn.execute(BEAT, [worker_id])


if __name__ == "__main__":
    # On stdin, since anyone can read a command line, and the URL may hold a password.
    if line := sys.stdin.buffer.readline():
        orders = json.loads(line)
        sys.path[:] = orders.pop("path")
        _stand_by(**orders)
