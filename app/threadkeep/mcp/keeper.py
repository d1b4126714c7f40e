"""The parent of one MCP server, which ends its whole process tree when the service goes away.

A service that gets SIGKILL can't clean up, so this runs as a separate process, in its own session.
It is a script for the standard library alone, to start in milliseconds.

Its argument is a socket to the service. It reads one JSON line, `{argv, env}`, and reports
`{pid}` or `{error}`, then `{exit}`. The end of the socket's input is the order to stop.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

_PARENT_CHECK_SECONDS = 0.5
_SECONDS_TO_NOTICE_EOF = 1.0
_SECONDS_TO_OBEY_SIGTERM = 1.5
_SECONDS_TO_DIE = 5.0


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _parents() -> dict[int, int]:
    """The parent of every process."""
    if sys.platform == "linux":
        parents = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
        return parents
    else:
        with subprocess.Popen(["/bin/ps", "-axo", "pid=,ppid="], stdout=subprocess.PIPE) as ps:
            rows = map(bytes.split, ps.communicate()[0].splitlines())
        return {int(pid): int(parent) for pid, parent in rows if int(pid) != ps.pid}


class Keeper:
    def __init__(self, line: int) -> None:
        self._line = line
        self._service = os.getppid()
        self._child = 0
        self._exited = False
        self._tree: set[int] = set()

    def run(self) -> None:
        with open(self._line, "rb", closefd=False) as line:
            order = line.readline()
        if not order:
            return
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        # Descendants that daemonize become our children instead of init's, so they can be found.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        spec = json.loads(order)
        try:
            child = subprocess.Popen(
                spec["argv"],
                env=spec["env"],
                process_group=0,
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        except (OSError, ValueError) as error:
            self._report(error=getattr(error, "strerror", None) or str(error))
            return
        self._child = child.pid
        try:
            self._report(pid=child.pid)
            # The service must see the pipes close when the server closes them.
            nothing = os.open(os.devnull, os.O_RDWR)
            for pipe in (0, 1, 2):
                os.dup2(nothing, pipe)
            self._wait_for_the_end(signals)
        finally:
            self._end_tree()

    def _wait_for_the_end(self, signals: int) -> None:
        poll = select.poll()
        poll.register(self._line, select.POLLIN)
        poll.register(signals, select.POLLIN)
        # The parent is checked too, because a fork of the service would keep the socket open.
        while not self._exited and os.getppid() == self._service:
            for ready, _ in poll.poll(_PARENT_CHECK_SECONDS * 1000):
                if ready == self._line or set(os.read(signals, 256)) != {signal.SIGCHLD}:
                    return
            self._reap()

    def _end_tree(self) -> None:
        self._survey()
        deadline = time.monotonic() + _SECONDS_TO_NOTICE_EOF
        while not self._exited and time.monotonic() < deadline:
            time.sleep(0.01)
            self._reap()
        self._survey()
        self._signal(signal.SIGTERM)
        patience = time.monotonic() + _SECONDS_TO_OBEY_SIGTERM
        while self._survey() and time.monotonic() < patience + _SECONDS_TO_DIE:
            if time.monotonic() > patience:
                self._signal(signal.SIGKILL)
            time.sleep(0.02)
        # Where there is no subreaper, orphans are found only by their group.
        with suppress(OSError):
            os.killpg(self._child, signal.SIGKILL)

    def _survey(self) -> bool:
        """Find the descendants, keeping those that have since lost their parent, and say if there are any."""
        self._reap()
        parents = _parents()
        tree = {os.getpid()} | (self._tree & parents.keys())
        while more := {pid for pid, parent in parents.items() if parent in tree} - tree:
            tree |= more
        self._tree = tree - {os.getpid()}
        return bool(self._tree)

    def _signal(self, number: int) -> None:
        for pid in self._tree:
            with suppress(OSError):
                os.kill(pid, number)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._exited = True
                    self._report(exit=os.waitstatus_to_exitcode(ended[1]))

    def _report(self, **news: int | str) -> None:
        with suppress(OSError):
            os.write(self._line, json.dumps(news).encode() + b"\n")


if __name__ == "__main__":
    Keeper(int(sys.argv[1])).run()
