"""Runs PostgreSQL's own programs: creates the cluster, starts it, and stops what was left running."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from threadkeep.cluster import account
from threadkeep.cluster.folder import PORT, SOCKET_NAME, Folder
from threadkeep.errors import StartupError

FAST_SHUTDOWN = signal.SIGINT
SHUTDOWN_SECONDS = 30


ROLE = "threadkeep"
_UNICODE_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def create(folder: Folder, programs: Path, door: BinaryIO) -> None:
    draft = folder.path / "data.draft"
    if draft.exists():
        shutil.rmtree(draft)
    draft.mkdir()
    account.hand_over(draft)
    result = account.run(
        programs / "initdb",
        f"--pgdata={draft}",
        f"--username={ROLE}",
        "--auth-local=trust",
        "--auth-host=reject",
        "--encoding=UTF8",
        # Byte order can't change under the indexes when the C library is upgraded.
        "--locale=C",
        f"--lc-ctype={_UNICODE_LOCALE}",
        "--data-checksums",
        # If we are killed, initdb keeps the door shut: the next start waits before it clears the draft.
        pass_fds=[door.fileno()],
    )
    if result.returncode != 0:
        raise StartupError(
            f"PostgreSQL couldn't create a database in {folder.path}:\n{result.stderr.strip()}\n"
            "Fix that, set THREADKEEP_DATA_DIR to another folder, or set DATABASE_URL."
        )
    draft.rename(folder.data)
    _sync(folder.path)


def _sync(directory: Path) -> None:
    """A rename that a power cut undid would turn the database back into a draft, which gets cleared."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def start(folder: Folder, programs: Path) -> subprocess.Popen[bytes]:
    settings = {
        "listen_addresses": "",
        "port": PORT,
        # Relative to the data directory, because a socket's path is limited to about 100 bytes.
        "unix_socket_directories": ".",
        "unix_socket_permissions": "0700",
        "cluster_name": _name(folder),
    }
    (folder.data / f"{SOCKET_NAME}.lock").unlink(missing_ok=True)
    return subprocess.Popen(
        [
            *account.command_prefix(),
            programs / "postgres",
            *("-D", folder.data),
            *(f"--{name}={value}" for name, value in settings.items()),
        ],
        env={**account.environment(), **_disown_pid_file(folder)},
    )


def stop_leftovers(folder: Folder) -> None:
    """End the cluster's processes that have no keeper, or no postmaster, any more."""
    # PostgreSQL removes this file last in a clean shutdown.
    if not folder.pid_file.exists():
        return
    name = _name(folder)
    deadline = time.monotonic() + SHUTDOWN_SECONDS
    while processes := _processes(name):
        postmasters = [
            process for process in processes if f"--cluster_name={name}" in process.info["cmdline"]
        ]
        # A backend whose postmaster was killed goes on with its query, and blocks a new start until it ends.
        gently = bool(postmasters) and time.monotonic() < deadline
        for process in postmasters if gently else processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(FAST_SHUTDOWN if gently else signal.SIGKILL)
        time.sleep(0.02)


def _name(folder: Folder) -> str:
    """Shows in the title of each of the cluster's processes. It follows a move, and differs for a copy."""
    stat = folder.data.stat()
    return f"threadkeep-{stat.st_dev:x}-{stat.st_ino:016x}"


def _processes(name: str) -> list[psutil.Process]:
    uid = account.postgres_uid()
    return [
        process
        for process in psutil.process_iter(["name", "uids", "cmdline"])
        if process.info["name"] == "postgres"
        and process.info["uids"].real == uid
        and name in " ".join(process.info["cmdline"] or [])
    ]


def _disown_pid_file(folder: Folder) -> dict[str, str]:
    """Keep a pid file that a crash left from blocking the start.

    Its pid may now be a zombie's or an unrelated process's. PostgreSQL overlooks the pid in this variable,
    and still refuses to start while anything uses the old shared memory, a check that deleting would lose.
    """
    with suppress(FileNotFoundError):
        pid = folder.pid_file.read_bytes().partition(b"\n")[0]
        if pid.isdigit():
            return {"PG_GRANDPARENT_PID": pid.decode()}
        # Empty or zeroed, as a power cut leaves it.
        if not pid.strip(b"\0"):
            folder.pid_file.unlink()
    return {}
