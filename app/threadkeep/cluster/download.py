"""Installs conda-forge's PostgreSQL and pgvector, for machines that lack them."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

DEFAULT_MAJOR = 18


class InstallFailed(Exception):
    """Its text is the cause."""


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
                _install_in_child(major, lock)
    except OSError as error:
        raise InstallFailed(f"{error}. XDG_CACHE_HOME chooses another folder.") from None
    return prefix / "bin"


def _prefix(major: int) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return cache.absolute() / "threadkeep" / f"postgresql-{major}"


def _install_in_child(major: int, lock: BinaryIO) -> None:
    """A child, so that Ctrl-C ends it at once and the installer's threads and memory end with it."""
    print(f"Installing PostgreSQL {major} from conda-forge into {_prefix(major)} (once).", file=sys.stderr)
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(major)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        # If we are killed, the child keeps others out of its draft.
        pass_fds=[lock.fileno()],
    )
    if not installed(major):
        raise InstallFailed(child.stdout.strip() or f"The installer ended with status {child.returncode}.")


async def _install(major: int) -> None:
    # Imported here: it is large, and only the child needs it.
    import rattler

    prefix = _prefix(major)
    draft = prefix.with_suffix(".draft")
    for stale in (draft, prefix):
        if stale.exists():
            shutil.rmtree(stale)
    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*", "pgvector"],
        gateway=rattler.Gateway(cache_dir=draft / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target_prefix=draft / "prefix",
        # The programs have their own folder written into them, and it must be the final one.
        alternative_target_prefix=prefix,
        cache_dir=draft / "packages",
        execute_link_scripts=False,
        show_progress=True,
    )
    # Or a power cut could leave empty files under the name that means "whole".
    os.sync()
    (draft / "prefix").rename(prefix)
    shutil.rmtree(draft)


if __name__ == "__main__":
    try:
        asyncio.run(_install(int(sys.argv[1])))
    except KeyboardInterrupt:
        sys.exit(130)
    # py-rattler's exceptions have no common base.
    except Exception as error:
        print(error)
        sys.exit(1)
