"""Installs conda-forge's PostgreSQL and pgvector, for machines that have no PostgreSQL of their own."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from threadkeep.errors import StartupError

DEFAULT_MAJOR = 18


def installed(major: int) -> Path | None:
    programs = _prefix(major) / "bin"
    return programs if (programs / "postgres").exists() else None


def install_once(major: int) -> Path:
    """Return the folder of programs. An install that was cut short is never mistaken for a whole one."""
    if programs := installed(major):
        return programs
    prefix = _prefix(major)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "install.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not installed(major):
                _install(major, prefix)
    # py-rattler's exceptions have no common base.
    except Exception as error:
        raise StartupError(
            f"This machine has no PostgreSQL {major} server, and installing one from conda-forge into "
            f"{prefix} failed: {error}\nCheck the network and start again, install PostgreSQL {major} "
            "yourself, or set DATABASE_URL."
        ) from None
    return prefix / "bin"


def _prefix(major: int) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache.absolute() / "threadkeep" / f"postgresql-{major}"


def _install(major: int, prefix: Path) -> None:
    print(f"Installing PostgreSQL {major} from conda-forge into {prefix} (once).", file=sys.stderr)
    work = prefix.with_suffix(".draft")
    for stale in (work, prefix):
        if stale.exists():
            shutil.rmtree(stale)
    # In a thread, because the caller's may be running an event loop already.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, _fetch(major, work, prefix)).result()
    (work / "prefix").rename(prefix)
    shutil.rmtree(work)


async def _fetch(major: int, work: Path, prefix: Path) -> None:
    # Imported here: it is large, and most starts never need it.
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*", "pgvector"],
        gateway=rattler.Gateway(cache_dir=work / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target_prefix=work / "prefix",
        alternative_target_prefix=prefix,
        cache_dir=work / "packages",
        show_progress=True,
    )
