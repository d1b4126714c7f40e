"""After a failover, the database's address leads to a standby for a while."""

import subprocess

import psycopg
import pytest

from support.core import marks, open_gate, project, reach
from support.relay import DatabaseRelay, socket_of
from support.server import until
from threadkeep.cluster.private import private_cluster
from threadkeep.db.migrate import migrate

pytestmark = pytest.mark.optin


def test_a_standby_is_neither_believed_nor_kept(serve, tmp_path):
    with private_cluster(tmp_path / "a") as database:
        migrate(database)
    subprocess.run(["cp", "-a", tmp_path / "a", tmp_path / "b"], check=True)
    (signal := tmp_path / "b/cluster/data/standby.signal").touch()
    signal.chmod(0o666)

    with (
        private_cluster(tmp_path / "a") as primary,
        private_cluster(tmp_path / "b") as standby,
        DatabaseRelay(primary) as address,
    ):
        server = serve(project(), database=address.url)
        thread = server.thread()
        run = server.create_run(thread, "payer", {"log": []})
        reach(server, thread, "paid")

        address.target = socket_of(standby)
        with psycopg.connect(primary) as conn:
            conn.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'threadkeep'"
            )
        open_gate(server, thread, "paid")
        until(lambda: "hot standby" in server.log)
        assert (server.http.get("/ready").status_code, server.http.get(run).status_code) == (503, 503)
        address.target = socket_of(primary)

        until(lambda: server.http.get("/ready").is_success, timeout=20)
        assert server.get(f"{run}/join") == {"log": ["prepared", "paid"]}
        assert (marks(server, thread).count("receipt"), server.get(run)["attempt"]) == (1, 1)
