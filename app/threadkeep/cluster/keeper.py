"""The process that keeps PostgreSQL running for as long as anyone holds the users' lock.

It is a process of its own so that it can stop PostgreSQL after a server was killed, and can outlive the
server that started it when others still need the database.
"""

import fcntl
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

from threadkeep.cluster import postmaster
from threadkeep.cluster.folder import Folder, try_lock

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_LOG_BYTES = 10 * 2**20


def spawn(folder: Folder, programs: Path, keeper_lock: BinaryIO) -> None:
    """Start a keeper, which takes over `keeper_lock`."""
    if folder.log.exists() and folder.log.stat().st_size > _LOG_BYTES:
        folder.log.replace(folder.log.with_suffix(".log.old"))
    with folder.log.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder.path, programs, str(keeper_lock.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[keeper_lock.fileno()],
            # Out of the terminal's reach: after Ctrl-C the server needs the database while it drains.
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="reap the cluster's keeper", daemon=True).start()


def _keep(folder: Folder, programs: Path, users: BinaryIO) -> None:
    """Returns with PostgreSQL stopped: nobody needs it, or it refused to start."""
    postgres = first = postmaster.start(folder, programs)
    while not try_lock(users):
        if (status := postgres.poll()) is not None:
            if status > 0:
                if postgres is first and _starter_is_waiting(folder):
                    return
                time.sleep(_RETRY_SECONDS)
            print(f"threadkeep: PostgreSQL ended with status {status}; starting it again", flush=True)
            postmaster.stop_leftovers(folder)
            postgres = postmaster.start(folder, programs)
        time.sleep(_POLL_SECONDS)

    postgres.send_signal(postmaster.FAST_SHUTDOWN)
    try:
        postgres.wait(postmaster.SHUTDOWN_SECONDS)
    except subprocess.TimeoutExpired:
        postgres.kill()
        postgres.wait()
    postmaster.stop_leftovers(folder)


def _starter_is_waiting(folder: Folder) -> bool:
    """While it waits, giving up tells the user what is wrong. Later, trying again is all that helps."""
    with folder.door_lock() as door:
        return not try_lock(door)


def _main(path: str, programs: str, keeper_lock: str) -> None:
    folder = Folder(Path(path))
    with folder.users_lock() as users:
        _keep(folder, Path(programs), users)
        # Before the users' lock, so that a process that waits for that one finds no keeper and starts one.
        fcntl.flock(int(keeper_lock), fcntl.LOCK_UN)


if __name__ == "__main__":
    _main(*sys.argv[1:])
