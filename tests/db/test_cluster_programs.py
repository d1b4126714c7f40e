"""Which PostgreSQL programs the private cluster uses, and the download where there are none."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest

from threadkeep.cluster import download, programs
from threadkeep.cluster.private import private_cluster
from threadkeep.errors import StartupError


@pytest.fixture(autouse=True)
def bare_machine(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """No PostgreSQL anywhere, and a cache that only we can enter."""
    tmp_path.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setattr(programs, "DEBIAN_ROOT", tmp_path / "debian")


def program(path: Path, prints: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{prints}'\n")
    path.chmod(0o755)


def server(folder: Path, major: int) -> Path:
    for name in ("postgres", "initdb"):
        program(folder / name, f"{name} (PostgreSQL) {major}.2")
    return folder


def test_new_cluster_takes_the_path_then_pg_config_then_debians_newest(tmp_path: Path) -> None:
    server(tmp_path / "debian/15/bin", 15)
    newest = server(tmp_path / "debian/17/bin", 17)
    assert programs.find_or_install(None) == newest

    configured = server(tmp_path / "elsewhere", 16)
    program(tmp_path / "path/pg_config", configured)
    assert programs.find_or_install(None) == configured

    on_path = server(tmp_path / "path", 14)
    assert programs.find_or_install(None) == on_path


def test_old_servers_and_client_only_installs_are_passed_over(tmp_path: Path) -> None:
    server(tmp_path / "path", 13)
    program(tmp_path / "debian/18/bin/psql", "psql (PostgreSQL) 18.2")
    usable = server(tmp_path / "debian/15/bin", 15)
    assert programs.find_or_install(None) == usable


def test_existing_cluster_gets_its_own_major_version(tmp_path: Path) -> None:
    server(tmp_path / "path", 17)
    own = server(tmp_path / "debian/15/bin", 15)
    assert programs.find_or_install(15) == own


def test_existing_cluster_stays_with_the_downloaded_copy(tmp_path: Path) -> None:
    server(tmp_path / "path", 18)
    downloaded = server(tmp_path / "my cache/threadkeep/postgresql-18/bin", 18)
    assert programs.find_or_install(18) == downloaded


def test_failed_install_names_the_version_and_the_ways_out(tmp_path: Path) -> None:
    (tmp_path / "my cache").touch()
    with pytest.raises(StartupError, match=r"(?s)no PostgreSQL 16 server.*XDG_CACHE_HOME.*DATABASE_URL"):
        programs.find_or_install(16)


def with_pgvector(folder: Path) -> Path:
    share = folder.parent / "share"
    program(share / "extension/vector.control", "")
    (folder / "initdb").write_text(f"#!/bin/sh\necho 'share_path={share}' >&2\n")
    return folder


def test_an_index_passes_over_servers_without_pgvector(tmp_path: Path) -> None:
    server(tmp_path / "debian/17/bin", 17)
    downloaded = server(tmp_path / "my cache/threadkeep/postgresql-18/bin", 18)
    assert programs.find_or_install(None, pgvector=True) == downloaded

    own = with_pgvector(server(tmp_path / "debian/15/bin", 15))
    assert programs.find_or_install(None, pgvector=True) == own
    assert programs.find_or_install(15, pgvector=True) == own


def test_existing_cluster_keeps_its_version_rather_than_get_pgvector_from_another(tmp_path: Path) -> None:
    server(tmp_path / "debian/15/bin", 15)
    with_pgvector(server(tmp_path / "debian/17/bin", 17))
    (tmp_path / "my cache").touch()
    with pytest.raises(StartupError, match=r"(?s)data folder needs PostgreSQL 15.*postgresql-15-pgvector"):
        programs.find_or_install(15, pgvector=True)


@pytest.mark.optin
@pytest.mark.timeout(600)
def test_bare_machine_gets_postgres_and_pgvector_once_even_after_a_killed_install(
    tmp_path: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    install = "from threadkeep.cluster.download import *; install_once(DEFAULT_MAJOR)"
    with subprocess.Popen([sys.executable, "-c", install], start_new_session=True) as killed:
        while not any(tmp_path.glob("my cache/threadkeep/*.draft/prefix/lib")):
            assert killed.poll() is None
            time.sleep(0.01)
        os.killpg(killed.pid, signal.SIGKILL)
    assert download.installed(download.DEFAULT_MAJOR) is None
    capfd.readouterr()

    for data_dir in ("first", "second"):
        with private_cluster(tmp_path / data_dir) as url, psycopg.connect(url) as conn:
            conn.execute("CREATE EXTENSION vector")
            assert conn.execute("SELECT '[0,0]'::vector <-> '[3,4]'").fetchone() == (5,)
    assert capfd.readouterr().err.count("Installing PostgreSQL") == 1


@pytest.mark.optin
@pytest.mark.timeout(600)
def test_version_that_conda_forge_lacks_is_reported() -> None:
    with pytest.raises(StartupError, match=r"(?s)no PostgreSQL 99 server.*postgresql 99"):
        programs.find_or_install(99)
