"""The database goes away, and comes back."""

import time

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.core import open_gate, project, reach, texts
from support.server import read_events, run_body, until


def as_operator(server, statement):
    name = conninfo_to_dict(server.database)["dbname"]
    with psycopg.connect(make_conninfo(server.database, dbname="postgres"), autocommit=True) as conn:
        conn.execute(statement.format(name))


def drop_connections(server):
    as_operator(server, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{}'")


@pytest.fixture(scope="module")
def pair(serve_module):
    first = serve_module(project(), env={"THREADKEEP_LEASE": "2s"}, start=False).launch()
    second = serve_module(like=first, start=False).launch()
    return first.wait_until_serving(), second.wait_until_serving()


def test_dropped_idle_connections_heal_without_a_failed_request(pair):
    for server in pair:
        server.wait(server.thread(), "echo", "hi")
        drop_connections(server)
        assert texts(server.wait(server.thread(), "echo", "hi")) == ["hi", "re: hi"]


@pytest.mark.parametrize(
    "seconds",
    [
        pytest.param(1, marks=pytest.mark.long),
        *(pytest.param(seconds, marks=pytest.mark.optin) for seconds in (10, 45)),
    ],
)
def test_runs_and_streams_wait_out_an_outage_and_requests_get_503(pair, seconds):
    server, other = pair
    threads = [server.thread() for _ in range(5)]
    runs = [server.create_run(thread, "payer", {"log": []}, stream_mode="updates") for thread in threads]
    queued = server.create_run(threads[0], "steps", {"log": []})
    for thread in threads:
        reach(server, thread, "paid")

    with other.http.stream("GET", f"{runs[0]}/stream") as live:
        as_operator(server, "ALTER DATABASE {} ALLOW_CONNECTIONS false")
        ends = time.monotonic() + seconds
        try:
            drop_connections(server)
            for thread in threads:
                open_gate(server, thread, "paid")
            refused = server.http.post(f"/threads/{threads[1]}/runs", json=run_body("echo", "hi"))
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert (server.http.get("/ready").status_code, server.http.get("/ok").status_code) == (503, 200)
            time.sleep(max(0, ends - time.monotonic()))
        finally:
            as_operator(server, "ALTER DATABASE {} ALLOW_CONNECTIONS true")
        assert [event.name for event in read_events(live)] == ["metadata", "updates", "updates", "end"]

    until(lambda: all(one.http.get("/ready").is_success for one in pair))
    assert [other.get(f"{run}/join") for run in runs] == [{"log": ["prepared", "paid"]}] * 5
    assert other.get(f"{queued}/join")["log"][-1] == "second"
    assert [other.get(run)["attempt"] for run in runs] == [1] * 5
