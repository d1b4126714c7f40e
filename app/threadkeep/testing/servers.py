"""The servers of a pytest run: starting one, killing it, and emptying it for the next test."""

import json
import os
import re
import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import psycopg
from psycopg.conninfo import make_conninfo

from threadkeep.cluster.private import private_cluster
from threadkeep.errors import StartupError
from threadkeep.runs.statuses import UNFINISHED
from threadkeep.settings.loader import has_store_index
from threadkeep.testing.forking import Forked, forker, until
from threadkeep.testing.model_server import ModelServer
from threadkeep.testing.script import PlaybackScript
from threadkeep.testing.variables import pointing_at, safe_environment

USER_HEADER = "x-threadkeep-test-user"
BANNER = re.compile(r"serving on (http://[^\s/]+:(\d+)\S*)\s")

# A short lease, for a quick takeover after a crash. The timeout ends a test whose tool hangs.
_SETTINGS = {"THREADKEEP_LEASE": "1s", "THREADKEEP_RUN_TIMEOUT": "60s"}
# A first import of several providers' packages can take minutes on a busy machine.
_START_SECONDS = 600
_TABLES = """
    SELECT tablename FROM pg_tables WHERE schemaname = 'public'
    AND tablename NOT IN ('threadkeep_schema', 'seal_key') AND tablename NOT LIKE 'procrastinate%'
"""
_ACTIVE = f"job_id IS NOT NULL AND {UNFINISHED}"


@dataclass(frozen=True)
class ChildOrders:
    project_file: str
    env: dict[str, str]
    """The variables that are ours or the test's, and so are taken as they are."""
    model_server: str
    secret: str
    port: int = 0


class ProjectServer:
    """One project's `threadkeep serve`, and its database."""

    url: str
    process: Forked

    def __init__(self, orders: ChildOrders, database: str, log: Path) -> None:
        self.orders, self.log = orders, log
        self.db = psycopg.connect(database, autocommit=True)
        self.is_killed = False
        log.touch()

    def start(self) -> None:
        __tracebackhide__ = True
        orders, seen = self.orders, self.log.stat().st_size
        env = safe_environment(os.environ) | orders.env
        folder = Path(orders.project_file).parent
        self.process = Forked("threadkeep.testing.child:serve", asdict(orders), folder, env, self.log)
        self.is_killed = False

        def banner() -> re.Match[str] | None:
            __tracebackhide__ = True
            if self.process.poll() is not None:
                raise AssertionError(
                    f"{orders.project_file} can't be served:\n{self.log_from(seen)}\n"
                    "Of .env, tests get only the names of models and regions, and dummies for keys and URLs. "
                    "Give what the project needs with threadkeep.serve(env={...})."
                )
            return BANNER.search(self.log_from(seen))

        found = until(banner, _START_SECONDS, "the server to start")
        self.url, self.orders = found[1], replace(orders, port=int(found[2]))

    def kill(self) -> None:
        # Another thread may start the next one as soon as this one is dead.
        process, self.is_killed = self.process, True
        process.kill()
        process.wait()

    def log_from(self, offset: int) -> str:
        return self.log.read_bytes()[offset:].decode(errors="replace")

    def client(self, user: Mapping[str, Any] | None) -> httpx.Client:
        """With no user it sees everything."""
        headers = {USER_HEADER: f"{self.orders.secret} {json.dumps(user)}"}
        # Plain HTTP, so it needn't spend time on loading certificates.
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    def is_at_rest(self) -> bool:
        """Whether every run has ended, or waits for a person."""
        asks = "SELECT FROM approvals WHERE approvals.run_id = runs.run_id AND live AND status = 'pending'"
        return not self._has_rows(f"runs WHERE {_ACTIVE} AND NOT EXISTS ({asks})")

    def failed_runs(self) -> dict[str, str]:
        found = self.db.execute("SELECT run_id, status, error FROM runs WHERE status IN ('error', 'timeout')")
        return {str(run): json.dumps(error) if error else status for run, status, error in found}

    def is_empty(self) -> bool:
        return not any(map(self._has_rows, self._tables()))

    def empty(self) -> bool:
        """False if it can't be made as new, because it is dead or still at work."""
        if self.process.poll() is not None or self._has_rows(f"runs WHERE {_ACTIVE}"):
            return False
        # Threads first, as the server locks them first. TRUNCATE would take ten times as long.
        for table in ["threads", *self._tables()]:
            self.db.execute(f'DELETE FROM "{table}"')
        return True

    def _tables(self) -> list[str]:
        return [name for (name,) in self.db.execute(_TABLES)]

    def _has_rows(self, source: str) -> bool:
        return self.db.execute(f"SELECT FROM {source} LIMIT 1").fetchone() is not None


class ServerPool:
    """Keeps the last server for as long as tests ask for the same project and variables."""

    def __init__(self, folder: Path) -> None:
        forker()
        self._folder = folder
        self._numbers = count()
        self._stack = ExitStack()
        self._clusters: dict[bool, str] = {}
        self._model = ModelServer(self._kill)
        self._stack.callback(self._model.close)
        self._server: ProjectServer | None = None
        self._serves: tuple[Path, dict[str, str]] | None = None
        """None if the next test can't have this server."""
        self._log_start: int | None = None

    @property
    def script(self) -> PlaybackScript:
        return self._model.script

    def serve(self, project_file: Path, env: dict[str, str]) -> ProjectServer:
        __tracebackhide__ = True
        if self._server is not None and self._serves == (project_file, env):
            self._log_start = self._server.log.stat().st_size
            return self._server
        self._stop()
        name = f"test_{next(self._numbers)}"
        database = self._new_database(name, project_file)
        own = pointing_at(self._model.url, _SETTINGS | env) | {"THREADKEEP_DATABASE_URL": database}
        orders = ChildOrders(str(project_file), own, self._model.url, secrets.token_hex())
        server = self._server = ProjectServer(orders, database, self._folder / f"{name}.log")
        try:
            server.start()
        except AssertionError as error:
            # Here, since a test's fixture may be what has asked, and then the test has no report.
            raise AssertionError(f"{error}\n{self.report()}".strip()) from None
        self._log_start = 0
        # What a project stores as it starts would be gone once the tables had been emptied.
        self._serves = (project_file, env) if server.is_empty() else None
        return server

    def release(self) -> None:
        """After each test."""
        if self._server is not None and not (self._serves and self._server.empty()):
            self._stop()
        self._model.script, self._log_start = PlaybackScript(), None

    def report(self) -> str:
        """For a test that has failed."""
        server, start = self._server, self._log_start
        log = server.log_from(start) if server and start is not None else ""
        return "\n".join(filter(None, [log, *self.script.faults, self.script.about_hosts()]))

    def close(self) -> None:
        with self._stack:
            self._stop()

    def _new_database(self, name: str, project_file: Path) -> str:
        __tracebackhide__ = True
        try:
            if (pgvector := has_store_index(project_file)) not in self._clusters:
                cluster = private_cluster(self._folder / f"cluster-{len(self._clusters)}", pgvector=pgvector)
                self._clusters[pgvector] = self._stack.enter_context(cluster)
        except StartupError as error:
            raise AssertionError(f"{project_file} can't be served:\n{error}") from None
        with psycopg.connect(self._clusters[pgvector], autocommit=True) as conn:
            conn.execute(f"CREATE DATABASE {name} TEMPLATE template0")
        return make_conninfo(self._clusters[pgvector], dbname=name)

    def _kill(self) -> None:
        if self._server is not None:
            self._server.kill()

    def _stop(self) -> None:
        if self._server is not None:
            self._server.kill()
            self._server.db.close()
        self._server = self._serves = None
