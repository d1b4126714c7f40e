"""Starts servers as forks of a process that has done the imports, which are most of a start.

That process reads orders from a pipe. When the pipe closes, however its parent ended, it kills its forks
and their children.
"""

import atexit
import json
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from threadkeep.testing.variables import safe_environment

T = TypeVar("T")

_PRELOADED = (
    "threadkeep.cli.serve",
    "threadkeep.process.serving",
    "threadkeep.agent.build",
    "langchain.agents",
    "mcp",
)
_asking = threading.Lock()


def until(condition: Callable[[], T | None], timeout: float = 60, what: str | None = None) -> T:
    """The condition's first true value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or condition}")
        time.sleep(0.02)
    return value


class Forked:
    """A process that calls `function`, as `module:name`, with `argument`. Its methods are those of Popen."""

    def __init__(self, function: str, argument: Any, cwd: Path, env: Mapping[str, str], log: Path) -> None:
        self.pid: int = _ask("fork", function, argument, str(cwd), dict(env), str(log))
        self._status: int | None = None

    def poll(self) -> int | None:
        with _asking:
            if self._status is None:
                self._status = _ask_in_turn("poll", self.pid)
        return self._status

    def wait(self, timeout: float = 600) -> int:
        try:
            until(lambda: self.poll() is not None, timeout)
        except AssertionError:
            raise subprocess.TimeoutExpired("threadkeep", timeout) from None
        assert self._status is not None
        return self._status

    def send_signal(self, number: int) -> None:
        # Its id stays taken until it has been polled.
        with _asking:
            if self._status is None:
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


@cache
def forker() -> "subprocess.Popen[str]":
    """Call it early, and its imports go on beside other work."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as forking; forking.take_orders()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # LangGraph reads the second on import, which here comes before `serve` could set it.
        env=safe_environment(os.environ) | {"LANGGRAPH_STRICT_MSGPACK": "true"},
        # Out of reach of whatever kills the parent's group, so that it can still end its forks.
        start_new_session=True,
    )
    atexit.register(process.communicate)
    return process


def _ask(*order: Any) -> Any:
    with _asking:
        return _ask_in_turn(*order)


def _ask_in_turn(*order: Any) -> Any:
    process = forker()
    assert process.stdin and process.stdout
    # An answer is passed over if Ctrl-C or a timeout stopped the wait for it.
    ticket = time.monotonic_ns()
    with suppress(BrokenPipeError):
        print(json.dumps([ticket, *order]), file=process.stdin, flush=True)
    for answered, answer in map(json.loads, process.stdout):
        if answered == ticket:
            return answer
    raise RuntimeError("The process that starts Threadkeep's servers has ended. Its stderr has the cause.")


def take_orders() -> None:
    orders, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    for module in _PRELOADED:
        import_module(module)
    running = set()
    try:
        for ticket, kind, *details in map(json.loads, orders):
            answer: int | None
            if kind == "poll":
                pid, status = os.waitpid(details[0], os.WNOHANG)
                running.discard(pid)
                answer = os.waitstatus_to_exitcode(status) if pid else None
            elif answer := os.fork():
                running.add(answer)
            else:
                orders.close()
                answers.close()
                _become(*details)
            print(json.dumps([ticket, answer]), file=answers, flush=True)
    finally:
        for pid in running:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        # Its group is its own, and has what the forks' tools have started and left running.
        os.killpg(os.getpid(), signal.SIGKILL)


def _become(function: str, argument: Any, cwd: str, env: dict[str, str], log: str) -> NoReturn:
    status = 1
    try:
        with open(log, "ab") as file:
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)
        os.environ.clear()
        os.environ.update(env)
        os.chdir(cwd)
        pkgutil.resolve_name(function)(argument)
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
