"""`--workers N`: forks N servers on one socket, under a parent that only restarts and stops them."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import structlog

from threadkeep.errors import StartupError

log = structlog.get_logger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_CANNOT_START = 78  # EX_CONFIG


def run_copies(count: int, serve: Callable[[bool], None]) -> None:
    """Return when all have stopped. `serve` is told whether it is the first. This forks."""
    lifeline = os.pipe()
    copies: list[BaseProcess] = []
    stopping = failed = False

    def start(first: bool) -> None:
        copy = multiprocessing.get_context("fork").Process(target=_be_a_copy, args=(serve, first, lifeline))
        copy.start()
        copies.append(copy)

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for copy in copies:
            copy.terminate()

    for number in _SIGNALS:
        signal.signal(number, stop)
    for index in range(count):
        start(index == 0)
    while copies:
        ended = wait([copy.sentinel for copy in copies])
        for copy in [copy for copy in copies if copy.sentinel in ended]:
            copy.join()
            copies.remove(copy)
            if copy.exitcode == _CANNOT_START and not stopping:
                failed = True
                stop()
            elif not stopping:
                log.error("a worker process ended; starting another", pid=copy.pid, exit_code=copy.exitcode)
                time.sleep(1)
                if not stopping:
                    start(False)
    if failed:
        raise StartupError("A worker process couldn't start, for the reason above.")


def _be_a_copy(serve: Callable[[bool], None], first: bool, lifeline: tuple[int, int]) -> None:
    # Out of the terminal's reach: with the parent's, its Ctrl-C would count as the second signal.
    os.setpgid(0, 0)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    os.close(lifeline[1])
    threading.Thread(target=_die_with_parent, args=(lifeline[0],), name="lifeline", daemon=True).start()
    try:
        serve(first)
    except StartupError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
    os._exit(0)


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGKILL)
