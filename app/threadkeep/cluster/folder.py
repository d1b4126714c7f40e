"""The cluster's files, and the locks through which processes share it.

The locks are flock(2) locks: the kernel drops them when their holder dies, so none goes stale.
"""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from threadkeep.errors import StartupError

# With TCP off, the port is only a part of the socket's name.
PORT = 5432
SOCKET_NAME = f".s.PGSQL.{PORT}"


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def data(self) -> Path:
        """PostgreSQL's data directory, which also holds the socket."""
        return self.path / "data"

    @property
    def pid_file(self) -> Path:
        return self.data / "postmaster.pid"

    @property
    def log(self) -> Path:
        return self.path / "postgres.log"

    def door_lock(self) -> BinaryIO:
        """Held by the one process that is joining or leaving."""
        return (self.path / "door.lock").open("ab")

    def users_lock(self) -> BinaryIO:
        """Shared by the processes that use the cluster; the keeper's alone while it stops PostgreSQL."""
        return (self.path / "users.lock").open("ab")

    def keeper_lock(self) -> BinaryIO:
        """Held for as long as a keeper runs."""
        return (self.path / "keeper.lock").open("ab")

    def major_version(self) -> int | None:
        """None until the cluster has been created."""
        if not self.data.exists():
            return None
        try:
            return int((self.data / "PG_VERSION").read_text())
        except (FileNotFoundError, ValueError):
            raise StartupError(
                f"{self.data} has no readable PG_VERSION, so it isn't a whole PostgreSQL cluster. "
                "Restore it from a backup, or move it away to start with an empty database."
            ) from None


def try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def locate(data_dir: Path) -> Folder:
    return Folder(data_dir.expanduser().resolve() / "cluster")


def prepare(data_dir: Path) -> Folder:
    """Make the cluster's folder, closed to other users and ignored by git."""
    path = locate(data_dir).path
    data_dir = path.parent
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that already holds files may be a project, which must stay visible to git.
    if not any(data_dir.iterdir()):
        (data_dir / ".gitignore").write_text("*\n")

    path.mkdir(mode=0o700, exist_ok=True)
    if (owner := path.stat().st_uid) != os.geteuid():
        raise StartupError(
            f"The database in {path} belongs to another user (uid {owner}). "
            "Run Threadkeep as that user, or set THREADKEEP_DATA_DIR to another folder."
        )
    # This mode is the cluster's whole access control, and a copy or an archive may have lost it.
    path.chmod(0o700)
    (path / ".gitignore").write_text("*\n")
    return Folder(path)
