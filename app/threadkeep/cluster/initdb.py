"""Creates the cluster, whole or not at all."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

from threadkeep.cluster import account
from threadkeep.cluster.folder import Folder
from threadkeep.errors import StartupError

ROLE = "threadkeep"
_UNICODE_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def create(folder: Folder, programs: Path, door: BinaryIO) -> None:
    draft = folder.path / "data.draft"
    if draft.exists():
        shutil.rmtree(draft)
    draft.mkdir()
    account.hand_over(draft)
    result = subprocess.run(
        [
            *account.command_prefix(),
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
        ],
        cwd="/",
        env=account.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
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
