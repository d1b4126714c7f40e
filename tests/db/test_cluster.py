"""The private cluster, with real processes. Run as root, these tests also cover root in a closed folder."""

import fcntl
import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil
import psycopg
import pytest

from threadkeep.cluster import account, programs
from threadkeep.cluster.folder import locate
from threadkeep.cluster.private import private_cluster
from threadkeep.errors import StartupError

# Stands in for a server: holds the cluster until its input ends, and takes Ctrl-C as the start of a drain.
HOLDER = """
import pathlib, signal, sys
from threadkeep.cluster.private import private_cluster
signal.signal(signal.SIGINT, lambda *_: print("draining", flush=True))
with private_cluster(pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")


class Holder(subprocess.Popen[str]):
    def __init__(self, data_dir: Path, prefix: Sequence[str] = ()) -> None:
        command = [*prefix, sys.executable, "-c", HOLDER, str(data_dir)]
        pipe = subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)

    def line(self) -> str:
        assert self.stdout
        line = self.stdout.readline().strip()
        assert line, "the process ended"
        return line

    def leave(self) -> None:
        self.communicate(timeout=60)
        assert self.returncode == 0


Hold = Callable[..., Holder]


@pytest.fixture
def hold() -> Iterator[Hold]:
    holders: list[Holder] = []

    def start(data_dir: Path, prefix: Sequence[str] = ()) -> Holder:
        holders.append(Holder(data_dir, prefix))
        return holders[-1]

    yield start
    for holder in holders:
        with holder:
            holder.kill()


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One cluster for most tests, because creating one takes a second. It holds one note."""
    path = tmp_path_factory.mktemp("closed") / "my data"
    path.parent.chmod(0o700)
    with private_cluster(path) as url:
        sql(url, "CREATE TABLE notes AS SELECT 'kept' AS note")
    return path


@pytest.fixture
def copy(data_dir: Path, tmp_path: Path) -> Iterator[Path]:
    """A cluster to damage."""
    # A test that killed its holder may have left PostgreSQL stopping.
    with private_cluster(data_dir):
        pass
    yield shutil.copytree(data_dir, tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy")


@pytest.fixture
def open_folder() -> Iterator[Path]:
    """Unlike tmp_path, other users can reach it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        os.chmod(path, 0o777)
        yield Path(path)


def sql(url: str, query: str) -> Any:
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(query)
        return cursor.fetchall()[0][0] if cursor.description else None


def has_the_note(url: str) -> bool:
    try:
        return bool(sql(url, "SELECT note = 'kept' FROM notes"))
    except psycopg.OperationalError:
        return False


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def postmaster_of(data_dir: Path) -> psutil.Process:
    return psutil.Process(int(locate(data_dir).pid_file.read_text().split()[0]))


def ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(*processes: psutil.Process | None) -> None:
    for process in processes:
        assert process
        with suppress(psutil.NoSuchProcess):
            process.kill()
        until(lambda: ended(process))  # noqa: B023


def client(data_dir: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    env = {
        **os.environ,
        "THREADKEEP_DATA_DIR": str(data_dir),
        "DATABASE_URL": "",
        "PGHOSTADDR": "not an address",
    }
    command = [sys.executable, "-m", "threadkeep.db.cluster", *arguments]
    return subprocess.run(command, env=env, cwd=data_dir.parent, capture_output=True, text=True)


def test_data_is_kept_and_postgres_has_stopped_on_leaving(data_dir: Path) -> None:
    with private_cluster(data_dir) as url:
        assert has_the_note(url)
        postmaster = postmaster_of(data_dir)
    assert ended(postmaster)
    assert not locate(data_dir).pid_file.exists()


def test_database_is_durable_unicode_and_ours_to_extend(data_dir: Path) -> None:
    with private_cluster(data_dir) as url:
        assert sql(url, "SHOW fsync") == "on"
        assert sql(url, "SHOW server_encoding") == "UTF8"
        assert sql(url, "SELECT lower('É')") == "é"
        assert sql(url, "SHOW is_superuser") == "on"


def test_folder_above_stays_closed_and_nothing_listens_on_tcp(data_dir: Path) -> None:
    with private_cluster(data_dir) as url:
        assert sql(url, "SHOW listen_addresses") == ""
        assert stat.S_IMODE(data_dir.parent.stat().st_mode) == 0o700
        assert stat.S_IMODE(locate(data_dir).path.stat().st_mode) == 0o700


@needs_root
def test_other_users_are_refused_even_the_one_that_postgres_runs_as(open_folder: Path, copy: Path) -> None:
    shutil.copytree(copy, open_folder, dirs_exist_ok=True)
    for opened in (open_folder, locate(open_folder).path):
        opened.chmod(0o755)
    with private_cluster(open_folder) as url:
        psql = programs.find_or_install(locate(open_folder).major_version()) / "psql"
        command = [psql, url, "-c", "SELECT 1"]
        assert subprocess.run(command, capture_output=True).returncode == 0
        # It keeps root's capabilities up to the exec, so a psql under /root starts too.
        as_nobody = ["setpriv", f"--reuid={account.postgres_uid()}", "--clear-groups", "--regid=65534"]
        refused = subprocess.run([*as_nobody, *command], capture_output=True, text=True, env={"LC_ALL": "C"})
    assert refused.returncode != 0
    assert "Permission denied" in refused.stderr


@needs_root
def test_ordinary_user_runs_postgres_as_themselves_and_root_is_told_whose_it_is(
    open_folder: Path, hold: Hold
) -> None:
    # The prefix leaves the user able to read this Python, which may lie under /root.
    holder = hold(open_folder / "data", account.command_prefix())
    assert sql(holder.line(), "SELECT 1") == 1
    assert psutil.Process(holder.pid).uids().effective == pwd.getpwnam("nobody").pw_uid
    with pytest.raises(StartupError, match="belongs to another user"), private_cluster(open_folder / "data"):
        pass
    holder.leave()


def test_git_ignores_the_cluster_but_not_a_project_that_shares_its_folder(data_dir: Path, copy: Path) -> None:
    assert (data_dir / ".gitignore").read_text() == "*\n"
    (copy / ".gitignore").unlink()
    (copy / "agent.py").touch()
    with private_cluster(copy):
        subprocess.run(["git", "init", "--quiet"], cwd=copy, check=True)
        assert subprocess.check_output(["git", "status", "--porcelain"], cwd=copy) == b"?? agent.py\n"


def test_long_path_with_odd_characters_works(tmp_path: Path) -> None:
    with private_cluster(tmp_path / ("a long, 100% 'odd' $name é " * 6) / "data") as url:
        assert sql(url, "SELECT 1") == 1


def test_processes_that_start_together_share_one_postgres_and_the_last_stops_it(
    tmp_path: Path, hold: Hold
) -> None:
    holders = [hold(tmp_path / "data") for _ in range(3)]
    urls = [holder.line() for holder in holders]
    postmaster = postmaster_of(tmp_path / "data")
    for holder, url in zip(holders, urls, strict=True):
        assert sql(url, "SELECT 1") == 1
        assert not ended(postmaster)
        holder.leave()
    assert ended(postmaster)


def test_postgres_outlives_the_killed_process_that_started_it_while_another_needs_it(
    data_dir: Path, hold: Hold
) -> None:
    starter = hold(data_dir)
    starter.line()
    with private_cluster(data_dir) as url, psycopg.connect(url) as conn:
        os.killpg(starter.pid, signal.SIGKILL)
        starter.wait()
        # Spans several of the keeper's looks at the lock.
        assert conn.execute("SELECT note FROM notes, pg_sleep(0.3)").fetchone() == ("kept",)


def test_postgres_stops_cleanly_after_its_only_user_is_killed(data_dir: Path, hold: Hold) -> None:
    holder = hold(data_dir)
    holder.line()
    postmaster = postmaster_of(data_dir)
    holder.kill()
    until(lambda: ended(postmaster))
    assert not locate(data_dir).pid_file.exists()


def test_start_during_a_shutdown_waits_for_it_and_starts_anew(data_dir: Path, hold: Hold) -> None:
    first = hold(data_dir)
    first.line()
    folder, postmaster = locate(data_dir), postmaster_of(data_dir)

    def held_alone(lock: Callable[[], BinaryIO]) -> bool:
        with lock() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    postmaster.suspend()
    try:
        kill(psutil.Process(first.pid))
        until(lambda: held_alone(folder.users_lock))
        second = hold(data_dir)
        until(lambda: held_alone(folder.door_lock))
    finally:
        postmaster.resume()
    assert has_the_note(second.line())
    second.leave()


def test_ctrl_c_does_not_reach_postgres(data_dir: Path, hold: Hold) -> None:
    holder = hold(data_dir)
    with psycopg.connect(holder.line()) as conn:
        os.killpg(holder.pid, signal.SIGINT)
        assert holder.line() == "draining"
        assert conn.execute("SELECT note FROM notes, pg_sleep(0.2)").fetchone() == ("kept",)
    holder.leave()


def test_killed_postgres_comes_back_even_if_a_backend_is_busy(data_dir: Path) -> None:
    with private_cluster(data_dir) as url, closing(psycopg.connect(url, autocommit=True)) as busy:
        backend = psutil.Process(busy.info.backend_pid)
        busy.execute("SET statement_timeout = '100s'")
        busy.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
        until(lambda: sql(url, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO %'"))
        kill(postmaster_of(data_dir))
        until(lambda: has_the_note(url))
        assert ended(backend)


def test_postgres_that_lost_its_keeper_is_replaced_at_the_next_start(data_dir: Path, hold: Hold) -> None:
    holder = hold(data_dir)
    holder.line()
    orphan = postmaster_of(data_dir)
    kill(orphan.parent(), psutil.Process(holder.pid))
    with private_cluster(data_dir) as url:
        assert has_the_note(url)
        assert ended(orphan)


@pytest.mark.parametrize("pid_file", ["as left", "empty", "naming a live process"])
def test_commit_survives_the_killing_of_everything(data_dir: Path, hold: Hold, pid_file: str) -> None:
    holder = hold(data_dir)
    sql(holder.line(), f'CREATE TABLE "{pid_file}" AS SELECT 7')
    postmaster = postmaster_of(data_dir)
    kill(postmaster.parent(), psutil.Process(holder.pid), postmaster)

    path = locate(data_dir).pid_file
    with subprocess.Popen([*account.command_prefix(), "cat"], stdin=subprocess.PIPE) as bystander:
        if pid_file == "empty":
            path.write_text("")
        elif pid_file == "naming a live process":
            path.write_text(path.read_text().replace(str(postmaster.pid), str(bystander.pid), 1))
        with private_cluster(data_dir) as url:
            assert sql(url, f'TABLE "{pid_file}"') == 7
        assert bystander.poll() is None


@pytest.mark.parametrize("kill_by_id", [os.kill, os.killpg], ids=["server alone", "initdb too"])
def test_start_works_after_a_kill_during_creation(
    tmp_path: Path, hold: Hold, kill_by_id: Callable[[int, int], None]
) -> None:
    holder = hold(tmp_path)
    until(lambda: any(locate(tmp_path).path.glob("data*/PG_VERSION")))
    kill_by_id(holder.pid, signal.SIGKILL)
    with private_cluster(tmp_path) as url:
        assert sql(url, "SELECT 1") == 1


def test_refusal_to_start_is_reported_with_the_cause(copy: Path) -> None:
    (locate(copy).data / "postgresql.auto.conf").write_text("shared_buffers = plenty\n")
    with pytest.raises(StartupError, match=r"(?s)didn't start.*shared_buffers"), private_cluster(copy):
        pass


@pytest.mark.long
def test_variable_that_keeps_libpq_from_connecting_is_reported(
    data_dir: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PGSERVICE", "undefined")
    with pytest.raises(StartupError, match=r'(?s)"undefined".*PG\* variables'), private_cluster(data_dir):
        pass


def test_damaged_cluster_is_reported_and_left_alone(copy: Path) -> None:
    (locate(copy).data / "PG_VERSION").unlink()
    with pytest.raises(StartupError, match="no readable PG_VERSION"), private_cluster(copy):
        pass
    assert (locate(copy).data / "base").is_dir()


def test_unusable_folder_is_reported_with_the_setting_to_change(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(StartupError, match="THREADKEEP_DATA_DIR"), private_cluster(tmp_path / "file"):
        pass


@pytest.mark.long
def test_dump_taken_beside_a_server_restores_into_a_new_folder(data_dir: Path, tmp_path: Path) -> None:
    dump, new = tmp_path / "backup.dump", tmp_path / "new"
    with private_cluster(data_dir):
        assert client(data_dir, "pg_dump", "--format=custom", "--file", dump).returncode == 0
    assert client(new, "pg_restore", "--dbname=threadkeep", dump).returncode == 0
    assert client(new, "psql", "-XAtc", "TABLE notes").stdout == "kept\n"


def test_dump_in_the_wrong_folder_fails_instead_of_saving_an_empty_database(tmp_path: Path) -> None:
    result = client(tmp_path / "typo", "pg_dump")
    assert result.returncode == 1
    assert "no private database" in result.stderr
    assert not (tmp_path / "typo").exists()
