"""Aegra and `langgraph dev`, each in an environment of its own, run as black boxes."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.database import Database
from benchmarks.servers import YARDSTICK, Running, launch, yardstick_files

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "threadkeep-benchmarks"


@dataclass(frozen=True)
class Environment:
    name: str
    python: str
    requirements: tuple[str, ...]

    def program(self, name: str) -> Path:
        return CACHE / self.name / "bin" / name

    def install_if_missing(self) -> None:
        stamp, wanted = CACHE / self.name / "installed", " ".join(self.requirements)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {wanted} into {stamp.parent}.", file=sys.stderr)
        try:
            subprocess.run([self.python, "-m", "venv", "--clear", stamp.parent], check=True)
        except (OSError, subprocess.CalledProcessError):
            raise SystemExit(f"{self.name} needs a working {self.python} on the PATH, with venv.") from None
        pip = [str(self.program("pip")), "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.run([*pip, *self.requirements], env={**os.environ, "PYTHONPATH": ""}).returncode:
            raise SystemExit(f"Couldn't install {wanted}, for the reason that pip gives above.")
        stamp.write_text(wanted)

    def version(self, package: str) -> str:
        code = f"from importlib.metadata import version; print(version({package!r}))"
        return subprocess.check_output([self.program("python"), "-I", "-c", code], text=True).strip()


AEGRA = Environment("aegra", "python3.12", ("aegra-api==0.11.*", "setuptools<81"))
DEV = Environment("langgraph-dev", sys.executable, ("langgraph-cli[inmem]", "langgraph-api==0.16.7"))


def prepare() -> dict[str, str]:
    """Install what is missing. Returns the peers' versions."""
    if shutil.which("redis-server") is None:
        raise SystemExit(
            "Aegra needs Redis, and redis-server isn't on the PATH. "
            "Install it (the package redis-server on Debian and Ubuntu), or leave out --peers."
        )
    AEGRA.install_if_missing()
    DEV.install_if_missing()
    return {"aegra-api": AEGRA.version("aegra-api"), "langgraph-api": DEV.version("langgraph-api")}


@contextmanager
def aegra(database: Database) -> Iterator[Running]:
    with launch(["redis-server", "--bind", "127.0.0.1"], {}, None) as redis:
        env = {
            "DATABASE_URL": database.url,
            "REDIS_URL": f"redis://127.0.0.1:{redis.port}/0",
            "REDIS_BROKER_ENABLED": "true",
            "REDIS_MAX_CONNECTIONS": "1000",
            "N_JOBS_PER_WORKER": "100",
            "ENV_MODE": "PRODUCTION",
            "AUTH_TYPE": "noop",
            "LOG_LEVEL": "WARNING",
        }
        command = [str(AEGRA.program("uvicorn")), "aegra_api.main:app", "--host", "127.0.0.1"]
        files = {**yardstick_files(), "aegra.json": YARDSTICK / "langgraph.json"}
        with launch(command, env, "/health", files) as running:
            yield replace(running, store_pids=(redis.pid,))


@contextmanager
def langgraph_dev(_: Database) -> Iterator[Running]:
    command = [str(DEV.program("langgraph")), "dev", "--host", "127.0.0.1", "--no-browser", "--no-reload"]
    command += ["--allow-blocking", "--n-jobs-per-worker", "300"]
    with launch(command, {}, "/ok", yardstick_files()) as running:
        yield running
