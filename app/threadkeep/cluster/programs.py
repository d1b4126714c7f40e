"""Finds PostgreSQL's programs."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from threadkeep.cluster import account, download
from threadkeep.errors import StartupError

OLDEST_MAJOR = 14
# Debian and Ubuntu keep each major version's server here, off the PATH.
DEBIAN_ROOT = Path("/usr/lib/postgresql")


def find_or_install(major: int | None, *, pgvector: bool = False) -> Path:
    """The folder of programs that can run a cluster of this major version, or make a new one if None."""
    # A cluster that our own copy made may use its pgvector, which the machine's copy may lack.
    if major is not None and (installed := download.installed(major)):
        return installed
    for folder in _machine_folders():
        found = _server_major(folder)
        fits = found is not None and (found == major if major else found >= OLDEST_MAJOR)
        if fits and (not pgvector or _has_pgvector(folder)):
            return folder
    wanted = major or download.DEFAULT_MAJOR
    try:
        return download.install_once(wanted)
    except download.InstallFailed as error:
        raise StartupError(_explained(error, wanted, pgvector=pgvector, is_new=major is None)) from None


def _explained(error: download.InstallFailed, major: int, *, pgvector: bool, is_new: bool) -> str:
    failed = f"and installing one from conda-forge failed:\n{error}\nFix that and start again,"
    if not pgvector:
        return (
            f"This machine has no PostgreSQL {major} server, {failed} install PostgreSQL {major} yourself, "
            "or set DATABASE_URL."
        )
    if is_new:
        return (
            f"store.index needs pgvector. This machine has no PostgreSQL server with it, {failed} install "
            "pgvector yourself, set DATABASE_URL to a server that has it, or remove store.index."
        )
    return (
        f"store.index needs pgvector, and the data folder needs PostgreSQL {major}. This machine has no "
        f"PostgreSQL {major} server with pgvector, {failed} install pgvector yourself (Debian: "
        f"postgresql-{major}-pgvector), dump the database and restore it into a new data folder, or remove "
        "store.index. The data is unchanged."
    )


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


def _has_pgvector(folder: Path) -> bool:
    # Not pg_config, which may belong to another installation or be in a package of its own.
    shown = account.run(folder / "initdb", "--show", "--pgdata=unused")
    share = re.search(r"^share_path=(.+)$", shown.stderr, re.MULTILINE)
    return share is not None and Path(share[1], "extension", "vector.control").exists()


def _output(*command: str | Path) -> str:
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=30).strip()
    except (OSError, subprocess.SubprocessError):
        return ""
