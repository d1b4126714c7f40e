"""A project with `store.index` on the private cluster, where the machine's PostgreSQL lacks pgvector."""

import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from support.server import clean_env
from threadkeep.cluster import download
from threadkeep.cluster.folder import locate
from threadkeep.cluster.private import private_cluster
from threadkeep.errors import StartupError

FILES = {
    "threadkeep.yaml": """
        graphs: {idle: ./drinks.py:graph}
        store: {index: {embed: ./drinks.py:embed, dims: 2}}
    """,
    "drinks.py": """
        from langgraph.graph import START, MessagesState, StateGraph

        graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")

        def embed(texts):
            return [[1, 0] if "tea" in text else [0, 1] for text in texts]
    """,
}


@pytest.fixture(autouse=True)
def machine_without_pgvector(new_database):
    with psycopg.connect(new_database(migrated=False)) as conn:
        if conn.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchall():
            pytest.skip("this PostgreSQL has pgvector")


@pytest.fixture
def server(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return serve(FILES, database=None, start=False)


def run(server, *command):
    return subprocess.run(
        [sys.executable, "-P", "-m", *command],
        cwd=server.folder,
        env=clean_env(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def put_drinks(server):
    for drink in ("coffee", "tea"):
        item = {"namespace": ["menu"], "key": drink, "value": {"text": drink}}
        server.http.put("/store/items", json=item).raise_for_status()


def nearest(server, query):
    found = server.http.post("/store/items/search", json={"namespace_prefix": ["menu"], "query": query})
    return found.json()["items"][0]["key"]


def test_a_cluster_that_runs_without_pgvector_is_not_joined_by_a_project_that_needs_it(new_database):
    with psycopg.connect(new_database(migrated=False)) as conn:
        data_dir = Path(conn.execute("SHOW data_directory").fetchone()[0]).parents[1]
    with pytest.raises(StartupError, match="another process"), private_cluster(data_dir, pgvector=True):
        pass


@pytest.mark.optin
def test_check_and_serve_give_one_reason_when_the_download_fails(server, tmp_path):
    (tmp_path / "cache").touch()
    for command in (["check"], ["serve", "--port", "0"]):
        result = run(server, "threadkeep", *command)
        assert result.returncode == 1
        assert "store.index needs pgvector" in result.stdout
        assert "XDG_CACHE_HOME" in result.stdout
    assert locate(server.folder / ".threadkeep").major_version() is None


@pytest.mark.optin
@pytest.mark.timeout(600)
def test_a_new_cluster_gets_the_download_and_so_does_its_restored_dump(server):
    folder = locate(server.folder / ".threadkeep")
    assert run(server, "threadkeep", "check").returncode == 0
    assert not folder.path.exists()
    assert run(server, "threadkeep", "migrate").returncode == 0
    assert folder.major_version() == download.DEFAULT_MAJOR
    put_drinks(server.start())
    server.stop()

    assert run(server, "threadkeep.db.cluster", "pg_dump", "-Fc", "--file=dump").returncode == 0
    folder.path.rename(server.folder / "old")
    restored = run(server, "threadkeep.db.cluster", "pg_restore", "--dbname=threadkeep", "dump")
    assert restored.returncode == 0, restored.stdout
    assert nearest(server.start(), "green tea") == "tea"


@pytest.mark.optin
@pytest.mark.timeout(600)
def test_an_existing_cluster_keeps_its_version_and_its_data_when_it_gains_an_index(server):
    data_dir = server.folder / ".threadkeep"
    with private_cluster(data_dir) as url, psycopg.connect(url) as conn:
        conn.execute("CREATE TABLE mine AS SELECT 'kept' AS word")
    major = locate(data_dir).major_version()

    put_drinks(server.start())
    assert (nearest(server, "green tea"), nearest(server, "espresso")) == ("tea", "coffee")
    assert run(server, "threadkeep", "check").returncode == 0
    server.stop()

    assert locate(data_dir).major_version() == major
    assert "kept" in run(server, "threadkeep.db.cluster", "psql", "-c", "TABLE mine").stdout
    project = server.folder / "threadkeep.yaml"
    project.write_text(project.read_text().replace("dims: 2", "dims: 3"))
    for command in (["check"], ["serve", "--port", "0"]):
        result = run(server, "threadkeep", *command)
        assert (result.returncode, "have 2 dimensions" in result.stdout) == (1, True), result.stdout
