"""Starts servers on loopback, watches what they use, and stops them."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.database import Database

YARDSTICK = Path(__file__).parent / "yardstick"

# Nothing else is inherited, so that every server runs on its defaults and finds no key to report with.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH")
_NO_TELEMETRY = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
_START_SECONDS = 120
_STOP_SECONDS = 5


@dataclass(frozen=True)
class Running:
    port: int
    pid: int
    start_seconds: float
    store_pids: tuple[int, ...] = ()
    """What it keeps data in besides PostgreSQL."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in _tree(self.pid)) / 1e6


def cpu_seconds(*pids: int) -> float:
    """Of these processes and their descendants, ended ones included."""
    total = 0.0
    for process in (process for pid in pids for process in _tree(pid)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _tree(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


@contextmanager
def launch(
    command: Sequence[str | Path],
    env: Mapping[str, str],
    ready_path: str | None,
    files: Mapping[str, Path] | None = None,
) -> Iterator[Running]:
    """Run `command --port N` in a new folder that holds `files`.

    It is ready once `ready_path` answers 200 or, without one, once it accepts a connection.
    """
    port = _free_port()
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with tempfile.TemporaryDirectory(prefix="threadkeep-bench-") as folder, tempfile.TemporaryFile() as log:
        for name, source in (files or {}).items():
            shutil.copy(source, Path(folder, name))
        began = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            env={**inherited, **_NO_TELEMETRY, **env},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while not _is_ready(port, ready_path):
                if process.poll() is not None or time.perf_counter() - began > _START_SECONDS:
                    raise SystemExit(f"{command[0]} didn't start.")
                time.sleep(0.02)
            yield Running(port, process.pid, time.perf_counter() - began)
        except (Exception, SystemExit):
            log.seek(0)
            ending = log.read()[-2000:].decode(errors="replace")
            print(f"The log of {' '.join(map(str, command))} ends:\n{ending}", file=sys.stderr)
            raise
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    # Its data is thrown away, so a long drain isn't worth waiting for.
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _is_ready(port: int, path: str | None) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as conn:
        try:
            conn.connect()
            if path is None:
                return True
            conn.request("GET", path)
            return conn.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


def yardstick_files() -> dict[str, Path]:
    return {name: YARDSTICK / name for name in ("floor.py", "graphs.py", "langgraph.json")}


@contextmanager
def floor(database: Database) -> Iterator[Running]:
    command = [sys.executable, "-m", "uvicorn", "floor:app", "--host", "127.0.0.1", "--no-access-log"]
    with launch(command, {"DATABASE_URL": database.url}, "/ok", yardstick_files()) as running:
        yield running


@contextmanager
def threadkeep(
    database: Database | None,
    config: Path = YARDSTICK / "langgraph.json",
    *,
    flags: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> Iterator[Running]:
    """Without a database it runs a private cluster."""
    command = [sys.executable, "-P", "-m", "threadkeep", "serve", "--config", str(config), *flags]
    variables = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), **(env or {})}
    if database:
        variables["DATABASE_URL"] = database.url
    with launch(command, variables, "/ok") as running:
        yield running


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Waited {seconds:.0f} s in vain for {what}.")
        time.sleep(0.2)
