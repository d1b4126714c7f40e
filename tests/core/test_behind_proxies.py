"""Needs `nginx` and `pgbouncer` on the PATH."""

import httpx
import pytest

from support.core import open_gate, paused, project
from support.proxies import pgbouncer, running
from support.server import read_events, run_body

pytestmark = pytest.mark.optin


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
    with pgbouncer(direct) as pooled:
        refused = serve(project(), database=pooled, start=False).launch()
        assert refused.process.wait(100) == 1
        assert "PgBouncer in transaction mode" in refused.log and "Traceback" not in refused.log

        server = serve(project(), database=pooled, env={"THREADKEEP_DIRECT_DATABASE_URL": direct})
        for _ in range(10):
            assert server.resume(paused(server)[0], "yes").json() == {"log": [{"answer": "yes"}]}
