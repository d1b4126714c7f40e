"""A throwaway PostgreSQL on default settings, and fresh databases in it."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg.abc import Params
from psycopg.conninfo import conninfo_to_dict

from threadkeep.cluster.folder import Folder
from threadkeep.cluster.private import private_cluster


@dataclass(frozen=True)
class Database:
    name: str
    url: str

    def sql(self, query: str, params: Params | None = None) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url, autocommit=True) as conn:
            cursor = conn.execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def value(self, query: str, params: Params | None = None) -> Any:
        return self.sql(query, params)[0][0]


@dataclass(frozen=True)
class Cluster:
    folder: Folder
    admin: Database

    @property
    def pid(self) -> int:
        return int(self.folder.pid_file.read_text().partition("\n")[0])

    @contextmanager
    def fresh_database(self) -> Iterator[Database]:
        name = f"bench_{uuid.uuid4().hex[:8]}"
        parts = conninfo_to_dict(self.admin.url)
        self.admin.sql(f"CREATE DATABASE {name}")
        try:
            # Only the options that a peer's driver knows too.
            yield Database(name, f"postgresql://{parts['user']}@/{name}?host={quote(str(parts['host']))}")
        finally:
            self.admin.sql(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def throwaway_cluster() -> Iterator[Cluster]:
    """It lives in TMPDIR, so that folder's disk sets the price of a commit."""
    with tempfile.TemporaryDirectory(prefix="threadkeep-bench-") as path, private_cluster(Path(path)) as url:
        admin = Database(str(conninfo_to_dict(url)["dbname"]), url)
        for setting in ("fsync", "synchronous_commit"):
            if admin.value(f"SHOW {setting}") != "on":
                raise SystemExit(f"PostgreSQL has {setting} off, which would flatter every figure.")
        yield Cluster(Folder(Path(admin.value("SHOW data_directory")).parent), admin)
