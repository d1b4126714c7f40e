"""Needs `nginx` and `pgbouncer` on the PATH."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
from psycopg.conninfo import conninfo_to_dict

from support.core import open_gate, paused, project
from support.relay import Relay
from support.server import read_events, run_body, until

pytestmark = pytest.mark.optin


@contextmanager
def running(program, config, *args):
    """Yields the port. `config` and `args` may name `{port}`, `{folder}` and `{file}`."""
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        names = {"port": port, "folder": folder, "file": f"{folder}/config"}
        Path(names["file"]).write_text(config.format(**names))
        # PgBouncer refuses to run as root.
        user = "nobody" if os.getuid() == 0 else None
        process = subprocess.Popen([program, *(arg.format(**names) for arg in args)], user=user)
        try:
            until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            yield port
        finally:
            process.terminate()
            process.wait()


@pytest.mark.parametrize("gzip", ["", "gzip on; gzip_types *; gzip_proxied any;"], ids=["defaults", "gzip"])
def test_events_pass_through_nginx_as_they_happen(server, gzip):
    paths = "".join(
        f"{kind}_temp_path {{folder}};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    config = (
        "daemon off; pid {folder}/pid; events {{}} http {{ access_log off; "
        + paths
        + gzip
        + f"server {{{{ listen 127.0.0.1:{{port}}; location / {{{{ proxy_pass {server.url}; }}}} }}}} }}}}"
    )
    thread, body = server.thread(), run_body("counter", {"events": 1, "gated": True}, stream_mode="custom")
    with (
        running("nginx", config, "-e", "stderr", "-c", "{file}") as port,
        httpx.stream(
            "POST", f"http://127.0.0.1:{port}/threads/{thread}/runs/stream", json=body, trust_env=False
        ) as reply,
    ):
        events = read_events(reply)
        assert [next(events).name, next(events).name] == ["metadata", "custom"]
        open_gate(server, thread, "count")
        assert [event.name for event in events] == ["end"]
        assert reply.headers.get("content-encoding") == ("gzip" if gzip else None)


def test_pgbouncer_in_transaction_mode_is_named_at_the_start_and_works_with_a_direct_url(serve, new_database):
    direct = new_database()
    parts = conninfo_to_dict(direct)
    with ExitStack() as stack:
        # The cluster's socket is closed to the user that PgBouncer runs as.
        relay = stack.enter_context(Relay(f"{parts['host']}/.s.PGSQL.{parts['port']}"))
        config = (
            f"[databases]\ndb = host=127.0.0.1 port={relay.port} "
            f"dbname={parts['dbname']} user={parts['user']}\n"
            "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        pooled = (
            f"postgresql://127.0.0.1:{stack.enter_context(running('pgbouncer', config, '-q', '{file}'))}/db"
        )

        refused = serve(project(), database=pooled, start=False).launch()
        assert refused.process.wait(100) == 1
        assert "PgBouncer in transaction mode" in refused.log and "Traceback" not in refused.log

        server = serve(project(), database=pooled, env={"THREADKEEP_DIRECT_DATABASE_URL": direct})
        for _ in range(10):
            assert server.resume(paused(server)[0], "yes").json() == {"log": [{"answer": "yes"}]}
