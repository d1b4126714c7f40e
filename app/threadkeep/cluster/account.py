"""The account that PostgreSQL runs under: ours, or `nobody` when we are root, which it refuses to be.

With the capability that it keeps, PostgreSQL can read, or also write, every file on the machine. A cluster
belongs to the user who made it: to hand it over, stop the server and `chown -R` the data folder.
"""

import os
import pwd
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from threadkeep.errors import StartupError

# Best first: each lets its holder through closed folders, but Docker grants only the second, wider one.
_CAPABILITY_BITS = {"dac_read_search": 2, "dac_override": 1}
_NEEDED_BITS = {
    "CAP_CHOWN": 0,
    "CAP_FOWNER": 3,
    "CAP_KILL": 5,
    "CAP_SETGID": 6,
    "CAP_SETUID": 7,
    "CAP_SETPCAP": 8,
}


def postgres_uid() -> int:
    return os.geteuid() or _nobody().pw_uid


def environment() -> dict[str, str]:
    """Leaves out our secrets, and any PG* variables that were meant for another server."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "LC_ALL": "C"}


def command_prefix() -> list[str]:
    """What to put before a PostgreSQL program's command line.

    The data and the programs may lie under a folder that only root can enter, such as /root. Rather than
    open that folder to `nobody`, the process keeps the one capability that gets it through.
    """
    if os.geteuid() != 0:
        return []
    setpriv = shutil.which("setpriv") or shutil.which("setpriv", path=os.defpath)
    if setpriv is None:
        raise _cannot_leave_root("the program setpriv (from util-linux) is missing")
    nobody, capability = _nobody(), _capability()
    return [
        setpriv,
        f"--reuid={nobody.pw_uid}",
        f"--regid={nobody.pw_gid}",
        "--clear-groups",
        f"--inh-caps=-all,+{capability}",
        f"--ambient-caps=+{capability}",
        # Without it access(2), with which PostgreSQL finds its own programs, ignores capabilities.
        "--securebits=+no_setuid_fixup",
        "--no-new-privs",
    ]


def run(*command: str | Path, pass_fds: Sequence[int] = ()) -> subprocess.CompletedProcess[str]:
    """Run one of PostgreSQL's programs to its end as that account, and keep what it prints."""
    return subprocess.run(
        [*command_prefix(), *command],
        cwd="/",
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        pass_fds=pass_fds,
    )


def hand_over(directory: Path) -> None:
    """Give a data directory the owner and mode that PostgreSQL insists on."""
    directory.chmod(0o700)
    uid = postgres_uid()
    if directory.stat().st_uid != uid:
        # The top comes last, so that a pass that was cut short is made again.
        for path in (*directory.rglob("*"), directory):
            os.chown(path, uid, -1, follow_symlinks=False)


def _nobody() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("nobody")
    except KeyError:
        raise _cannot_leave_root('this machine has no user "nobody"') from None


def _capability() -> str:
    status = Path("/proc/self/status").read_text()
    held = int(status.partition("CapEff:")[2].split()[0], 16)
    if missing := [name for name, bit in _NEEDED_BITS.items() if not held >> bit & 1]:
        raise _cannot_leave_root(f"this process lacks {', '.join(missing)}")
    for name, bit in _CAPABILITY_BITS.items():
        if held >> bit & 1:
            return name
    raise _cannot_leave_root("this process lacks CAP_DAC_OVERRIDE")


def _cannot_leave_root(cause: str) -> StartupError:
    return StartupError(
        f"PostgreSQL doesn't run as root, and can't be started as another user because {cause}. "
        "Run Threadkeep as an ordinary user, or set DATABASE_URL."
    )
