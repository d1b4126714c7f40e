"""Gives a process the private database: starts PostgreSQL if need be, and shares it with others."""

import fcntl
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import psycopg
from psycopg import pq

from threadkeep.cluster import account, keeper, postmaster, programs
from threadkeep.cluster.folder import PORT, SOCKET_NAME, Folder, locate, prepare, try_lock
from threadkeep.errors import StartupError

DATABASE = "threadkeep"
# macOS's limit; Linux allows 107.
_SOCKET_PATH_BYTES = 103
_NOTICE_SECONDS = 5
_SILENCE_SECONDS = 60


@contextmanager
def private_cluster(data_dir: Path, *, pgvector: bool = False) -> Iterator[str]:
    """Yield the URL of a database that is kept in `data_dir`, for a superuser.

    Processes that name the same folder share one PostgreSQL, which stops when the last of them leaves or
    dies. With `pgvector`, it is one that has that extension. Raises StartupError.
    """
    with ExitStack() as stack:
        try:
            folder = prepare(data_dir)
            host = stack.enter_context(_socket_folder(folder))
            users = stack.enter_context(folder.users_lock())
            stack.callback(_leave, folder, users)
            _join(folder, users, host, pgvector)
        except OSError as error:
            raise _unusable(data_dir, error) from None
        yield _url(host, DATABASE)


def require_usable(data_dir: Path, *, pgvector: bool = False) -> None:
    """Raises the StartupError that a start would, as far as that can be told without making a cluster.

    With `pgvector` it downloads what a start would, since nothing else shows that this can be done.
    """
    path = locate(data_dir).path
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise _unusable(data_dir, f"{nearest} is not a folder that this user can write to")
    account.command_prefix()
    major = locate(data_dir).major_version()
    if pgvector:
        programs.find_or_install(major, pgvector=True)


def _unusable(data_dir: Path, cause: object) -> StartupError:
    return StartupError(
        f"Can't keep a database in {data_dir}: {cause}. "
        "Set THREADKEEP_DATA_DIR to a folder that you can write to, or set DATABASE_URL."
    )


def _join(folder: Folder, users: BinaryIO, host: Path, pgvector: bool) -> None:
    with folder.door_lock() as door:
        fcntl.flock(door, fcntl.LOCK_EX)
        # Waits for a keeper that has already begun to stop PostgreSQL.
        fcntl.flock(users, fcntl.LOCK_SH)
        with folder.keeper_lock() as keeper_lock:
            if try_lock(keeper_lock):
                _start(folder, door, keeper_lock, pgvector)
        _wait_until_ready(folder, host)
        _create_database_if_missing(folder, host)
        if pgvector:
            _require_pgvector(folder, host)


def _start(folder: Folder, door: BinaryIO, keeper_lock: BinaryIO, pgvector: bool) -> None:
    # Called for its StartupError: better before a download, and the keeper couldn't show it to the user.
    account.command_prefix()
    major = folder.major_version()
    found = programs.find_or_install(major, pgvector=pgvector)
    if major is None:
        postmaster.create(folder, found, door)
    postmaster.stop_leftovers(folder)
    account.hand_over(folder.data)
    keeper.spawn(folder, found, keeper_lock)


def _leave(folder: Folder, users: BinaryIO) -> None:
    """If nobody else uses PostgreSQL, return only once it has stopped."""
    # Nothing runs yet, and the door may stay shut for as long as another process's download takes.
    if not folder.data.exists():
        return
    with folder.door_lock() as door, folder.keeper_lock() as keeper_lock:
        fcntl.flock(door, fcntl.LOCK_EX)
        fcntl.flock(users, fcntl.LOCK_UN)
        if try_lock(users):
            fcntl.flock(users, fcntl.LOCK_UN)
            fcntl.flock(keeper_lock, fcntl.LOCK_EX)
            postmaster.stop_leftovers(folder)
        else:
            # Other users have it, and this returns at once; or the keeper has, and this waits for the stop.
            fcntl.flock(users, fcntl.LOCK_SH)
            fcntl.flock(users, fcntl.LOCK_UN)


def _wait_until_ready(folder: Folder, host: Path) -> None:
    conninfo = f"{_url(host, 'postgres')}&connect_timeout=5".encode()
    last_heard = time.monotonic()
    notice_due = last_heard + _NOTICE_SECONDS
    # The fourth answer is that libpq wouldn't try; connecting then tells why.
    while (answer := pq.PGconn.ping(conninfo)) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT):
        # It is replaying its log after a crash, which takes as long as it takes.
        if answer == pq.Ping.REJECT:
            last_heard = time.monotonic()
        with folder.keeper_lock() as keeper_lock:
            keeper_gave_up = try_lock(keeper_lock)
        if keeper_gave_up or time.monotonic() - last_heard > _SILENCE_SECONDS:
            ending = "\n".join(folder.log.read_text(errors="replace").splitlines()[-6:])
            raise StartupError(
                f"PostgreSQL didn't start. Its log, {folder.log}, ends:\n{ending}\n"
                "Fix that and start again, or set DATABASE_URL."
            )
        if time.monotonic() > notice_due:
            print(f"Waiting for PostgreSQL to start. Its log is {folder.log}.", file=sys.stderr)
            notice_due = math.inf
        time.sleep(0.01)


def _create_database_if_missing(folder: Folder, host: Path) -> None:
    try:
        with psycopg.connect(_url(host, "postgres"), autocommit=True) as conn:
            if not conn.execute("SELECT 1 FROM pg_database WHERE datname = %s", [DATABASE]).fetchall():
                conn.execute(f"CREATE DATABASE {DATABASE}")
    except psycopg.Error as error:
        raise StartupError(
            f"Can't connect to the private database: {str(error).strip()}\n"
            f"Unset any PG* variables that are meant for another server, or see {folder.log}."
        ) from None


def _require_pgvector(folder: Folder, host: Path) -> None:
    """Whoever started PostgreSQL chose its programs, and may have had no need of pgvector."""
    with psycopg.connect(_url(host, DATABASE)) as conn:
        if not conn.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchall():
            raise StartupError(
                f"store.index needs pgvector, but another process is running the database in {folder.path} "
                "on a PostgreSQL without it. Stop everything that uses this data folder, and start again."
            )


@contextmanager
def _socket_folder(folder: Folder) -> Iterator[Path]:
    """A name for the socket's folder that libpq takes: short, and with no comma, which separates hosts."""
    socket = os.fsencode(folder.data / SOCKET_NAME)
    if len(socket) <= _SOCKET_PATH_BYTES and b"," not in socket and socket.isascii():
        yield folder.data
        return
    # Not TMPDIR, which may be long itself.
    with tempfile.TemporaryDirectory(prefix="threadkeep-", dir="/tmp") as short, ExitStack() as stack:
        descriptor = os.open(short, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        # systemd clears old files out of /tmp, but spares a locked folder.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        link = Path(short, "data")
        link.symlink_to(folder.data)
        yield link


def _url(host: Path, database: str) -> str:
    # The empty hostaddr overrides an inherited PGHOSTADDR, which would lead to another server.
    return f"postgresql://{postmaster.ROLE}@/{database}?hostaddr=&host={quote(str(host))}&port={PORT}"
