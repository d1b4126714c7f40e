"""Finds PostgreSQL's programs."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from threadkeep.cluster import download

OLDEST_MAJOR = 14
# Debian and Ubuntu keep each major version's server here, off the PATH.
DEBIAN_ROOT = Path("/usr/lib/postgresql")


def find_or_install(major: int | None) -> Path:
    """The folder of programs that can run a cluster of this major version, or make a new one if None."""
    # A cluster that our own copy made may use its pgvector, which the machine's copy may lack.
    if major is not None and (installed := download.installed(major)):
        return installed
    for folder in _machine_folders():
        found = _server_major(folder)
        if found is not None and (found == major if major else found >= OLDEST_MAJOR):
            return folder
    return download.install_once(major or download.DEFAULT_MAJOR)


def _machine_folders() -> Iterator[Path]:
    if postgres := shutil.which("postgres"):
        yield Path(postgres).resolve().parent
    if bindir := _output("pg_config", "--bindir"):
        yield Path(bindir)
    yield from sorted(DEBIAN_ROOT.glob("[1-9][0-9]/bin"), reverse=True)


def _server_major(folder: Path) -> int | None:
    """None where there are only client programs."""
    if not (folder / "initdb").exists():
        return None
    version = re.search(r"\(PostgreSQL\) (\d+)", _output(folder / "postgres", "--version"))
    return int(version[1]) if version else None


def _output(*command: str | Path) -> str:
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=30).strip()
    except (OSError, subprocess.SubprocessError):
        return ""
