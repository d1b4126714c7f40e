import itertools
import textwrap
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from support.downloads import deepagents_in
from support.server import Server
from threadkeep.cluster.private import private_cluster
from threadkeep.db.migrate import migrate


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """A function that returns the URL of a new database, in a cluster that the tests share."""
    numbers = itertools.count()

    folder = tmp_path_factory.mktemp("cluster")
    # The servers that tests share stay up, each with its pool. The setting takes a restart.
    with private_cluster(folder) as cluster, psycopg.connect(cluster, autocommit=True) as conn:
        conn.execute("ALTER SYSTEM SET max_connections = 400")

    with private_cluster(folder) as cluster:

        def create(*, migrated=True, name=None):
            name = name or f"test_{next(numbers)}"
            with psycopg.connect(cluster, autocommit=True) as conn:
                conn.execute(f"CREATE DATABASE {name} TEMPLATE {'migrated' if migrated else 'template0'}")
            return make_conninfo(cluster, dbname=name)

        migrate(create(migrated=False, name="migrated"))
        yield create


@pytest.fixture(scope="session")
def with_deepagents(tmp_path_factory):
    return deepagents_in(tmp_path_factory.mktemp("deepagents"))


def _serving(new_database, tmp_path_factory):
    servers = []

    def serve(files=None, *, env=None, args=(), like=None, database="new", start=True, fork=True):
        """`files` maps names to text or to a Path. `like=server` gives a replica of that server."""
        folder = like.folder if like else tmp_path_factory.mktemp("project")
        for name, content in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(
                content.read_text() if isinstance(content, Path) else textwrap.dedent(content)
            )
        if database == "new":
            database = like.database if like else new_database()
        env = {**(like.env if like else {}), **(env or {})}
        servers.append(Server(folder, database, env, args, log_name=f"server-{uuid.uuid4().hex[:6]}.log"))
        servers[-1].may_fork = fork and database is not None
        return servers[-1].start() if start else servers[-1]

    yield serve
    for server in servers:
        if server.process is not None:
            server.kill() if server.database else server.stop()
            print(server.log[-6000:])


@pytest.fixture
def serve(new_database, tmp_path_factory):
    yield from _serving(new_database, tmp_path_factory)


@pytest.fixture(scope="module")
def serve_module(new_database, tmp_path_factory):
    yield from _serving(new_database, tmp_path_factory)


@pytest.fixture(scope="session")
def serve_session(new_database, tmp_path_factory):
    yield from _serving(new_database, tmp_path_factory)
