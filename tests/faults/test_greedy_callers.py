"""One caller takes all that they can, and another is still served."""

import json
import re
import select
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from websockets.sync.client import connect as open_websocket

from support.server import run_body, until

pytestmark = pytest.mark.optin

PROJECT = {file.name: file for file in Path(__file__).with_name("crowd_project").glob("*.*")}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(PROJECT)


@pytest.fixture
def ann(server):
    with server.client(**{"x-api-key": "ann-key"}) as http:
        yield http


@pytest.fixture
def bob(server):
    with server.client(**{"x-api-key": "bob-key"}) as http:
        yield http


def is_served(http):
    return (
        http.post("/runs/wait", json=run_body("plain", "hello")).json()["messages"][-1]["content"] == "here"
    )


def fan(node, width, given):
    return run_body("fan", {"node": node, "width": width, "given": given})


def test_400_sends_to_a_sync_node_that_calls_a_guarded_agent_finish(ann):
    assert ann.post("/runs/wait", json=fan("ask_agent", 400, 0.5)).json()["done"] == 400


def test_threads_that_wait_for_further_threads_do_not_deadlock(ann):
    assert ann.post("/runs/wait", json=fan("nest", 700, 3)).json()["done"] == 700


def test_wide_sync_fan_outs_leave_threads_for_other_runs(server, ann, bob):
    runs = [
        ann.post("/runs", json=fan("hold", 400, "door") | {"on_completion": "keep"}).json() for _ in range(5)
    ]
    held = server.folder / "door.held"
    until(lambda: held.exists() and held.stat().st_size > 800)
    try:
        assert is_served(bob)
        assert held.stat().st_size < 1100
    finally:
        (server.folder / "door").touch()
    for run in runs:
        assert ann.get(f"/threads/{run['thread_id']}/runs/{run['run_id']}/join").json()["done"] == 400


def test_crons_that_fire_each_second_are_capped_and_hold_up_no_other_cron(server, ann, bob):
    def create(http, schedule, count=1):
        body = run_body("plain", "tick", schedule=schedule, enabled=False, on_run_completed="keep")
        return [http.post("/runs/crons", json=body).json()["cron_id"] for _ in range(count)]

    def fired(crons):
        query = "SELECT created_at FROM runs WHERE metadata->>'cron_id' = ANY(%s) ORDER BY 1"
        return [time for (time,) in server.sql(query, [crons])]

    busy = create(ann, "* * * * * *", 500)
    others = create(bob, "* * * * * *") + create(ann, "0 9 * * *") + create(ann, "* * * * *")
    try:
        server.sql(
            "UPDATE crons SET enabled = true, next_run_date = now() - interval '1 hour' "
            "+ (cron_id::text = ANY(%s))::int * interval '1 minute'",
            [others],
        )
        until(lambda: len(fired(busy)) > 60)
        times = fired(busy)
    finally:
        server.sql("DELETE FROM crons")
    assert all(fired([cron])[0] < times[20] for cron in others)
    assert (times[60] - times[0]).total_seconds() >= 3
    assert "frequent crons are past their limit" in server.log


def test_waits_under_a_tools_concurrency_are_logged_and_counted(server, ann, bob):
    assert "__error__" not in ann.post("/runs/wait", json=run_body("narrow", {"done": 0})).json()
    assert 'threadkeep_tool_wait_seconds_count{tool="look_up"} 2.0' in bob.get("/metrics").text
    lines = [line for line in server.log.splitlines() if "tool call waited for other calls" in line]
    assert len(lines) == 2 and all('"tool":"look_up","concurrency":1' in line for line in lines)


def head(path, user=None, length=0):
    key = f"x-api-key: {user}-key\r\n" if user else ""
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{key}Content-Length: {length}\r\n\r\n".encode()


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30))


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize("path", ["/threads", "/runs/stream", "/threads/import", "/store/items/search"])
def test_a_stranger_is_refused_before_sending_a_body(server, connect, path):
    raw = connect(server)
    raw.sendall(head(path, length=33_000_000))
    assert raw.recv(100).startswith(b"HTTP/1.1 401")


def test_endless_headers_are_refused(server, connect):
    raw = connect(server)
    raw.sendall(b"GET /ok HTTP/1.1\r\nx-long: " + b"a" * (2**18 - 20))
    assert b"headers are larger than" in raw.recv(1000)


BODY_READING_AUTH = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def sign_in(body):
    assert body
    return "someone"
"""


@pytest.mark.parametrize("auth", ["", "auth: {path: ./auth.py:auth}"], ids=["no auth", "auth reads the body"])
def test_millions_of_values_are_refused_without_being_built(serve, auth):
    files = {"threadkeep.yaml": f"graphs: {{plain: ./graphs.py:plain}}\n{auth}", "auth.py": BODY_READING_AUTH}
    server = serve(PROJECT | files)
    before = peak_megabytes(server)
    for body in b"[%b{}]" % (b"{}," * 11_000_000), b'{"stream_mode": [%b0]}' % (b"0," * 4_000_000):
        refused = server.http.post("/runs/wait", content=body)
        assert (refused.status_code, "more than 2000000 values" in refused.text) == (413, True)
    refused = server.http.post("/runs/wait", json=run_body("plain", stream_mode=[0] * 1_900_000))
    assert refused.status_code == 422
    assert peak_megabytes(server) - before < 200
    table = "1,2,[3],{4}\n" * 600_000
    assert server.post("/runs/wait", run_body("plain", table))["messages"][0]["content"] == table


def test_a_websocket_refuses_millions_of_values_and_goes_on(server):
    url = f"ws://127.0.0.1:{server.port}/threads/{uuid.uuid4()}/stream/events"
    with open_websocket(url, additional_headers={"x-api-key": "ann-key"}, proxy=None) as websocket:
        websocket.send("[%s{}]" % ("{}," * 4_000_000))
        assert json.loads(websocket.recv())["status"] == 413
        websocket.send(json.dumps({"id": 1, "method": "run.start", "params": run_body("plain", "a" * 2**21)}))
        assert json.loads(websocket.recv())["type"] == "success"


def test_one_users_stalled_uploads_hold_up_only_their_own(server, bob, connect):
    def upload():
        raw = connect(server)
        raw.sendall(head("/threads", "ann", 2**25)[:-2] + b"Expect: 100-continue\r\n\r\n")
        return raw

    reading = [upload(), upload()]
    assert all(raw.recv(100).startswith(b"HTTP/1.1 100") for raw in reading)
    waiting = [upload() for _ in range(10)]
    assert bob.post("/threads", content=b"{}" + b" " * 2**24).status_code == 200
    assert select.select(waiting, [], [], 0)[0] == []
    reading[0].close()
    assert len(select.select(waiting, [], [], 20)[0]) == 1


def test_streams_and_idle_connections_leave_file_descriptors_for_others(serve, connect):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))\n"
    server = serve(PROJECT | {"graphs.py": limit + PROJECT["graphs.py"].read_text()})
    ann, bob = (server.client(**{"x-api-key": f"{name}-key"}) for name in ("ann", "bob"))
    thread, body = ann.post("/threads").json()["thread_id"], b'{"channels": ["values"]}'
    streams, statuses = [connect(server) for _ in range(100)], []
    for raw in streams:
        raw.sendall(head(f"/threads/{thread}/stream/events", "ann", len(body)) + body)
        statuses.append(raw.recv(12)[9:])
    assert statuses == [b"200"] * 80 + [b"429"] * 20
    refused = ann.post(f"/threads/{thread}/runs/stream", json=run_body("plain", "hello"))
    assert (refused.status_code, "ulimit" in refused.text) == (429, True)
    assert ann.get(f"/threads/{thread}/runs").json() == []

    for _ in range(300):
        connect(server)
    until(lambda: "closed idle connections" in server.log)
    assert is_served(bob)
    with server.client(**ann.headers) as again:
        assert again.get(f"/threads/{thread}/stream").status_code == 429
        streams[0].close()
        until(lambda: again.post("/runs/wait", json=run_body("plain", "hello")).status_code == 200)


def test_slow_searches_leave_connections_for_others_and_are_stopped(serve):
    server = serve(PROJECT, env={"THREADKEEP_SEARCH_TIMEOUT": "3s", "THREADKEEP_POOL_SIZE": "6"})
    ann, bob = (server.client(**{"x-api-key": f"{name}-key"}) for name in ("ann", "bob"))

    def stuck():
        # A sweep may be waiting for the lock too.
        waiting = "datname = current_database() AND wait_event_type = 'Lock' AND query !~ 'DELETE'"
        return server.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {waiting}")

    with ThreadPoolExecutor(6) as pool, psycopg.connect(server.database) as conn:
        conn.execute("LOCK store")
        replies = pool.map(lambda _: ann.post("/store/items/search"), range(6))
        until(lambda: stuck() == [(3,)])
        assert is_served(bob)
        assert bob.post("/threads/count").json() >= 0
        assert {(one.status_code, "stopped after 3 s" in one.text) for one in replies} == {(422, True)}
        until(lambda: stuck() == [(0,)], timeout=10)
    assert ann.post("/store/items/search").json() == {"items": []}


def test_a_page_of_large_threads_is_not_held_in_memory_at_once(serve):
    server = serve(PROJECT | {"threadkeep.yaml": "graphs: {plain: ./graphs.py:plain}"})
    thread = server.thread()
    server.wait(thread, "plain", "a" * 4_000_000)
    for _ in range(39):
        server.post(f"/threads/{thread}/copy")
    before = peak_megabytes(server)
    page = server.http.post("/threads/search", json={"limit": 40})
    assert [len(one["values"]["messages"][0]["content"]) for one in page.json()] == [4_000_000] * 40
    assert page.headers["x-pagination-next"] == "40"
    assert peak_megabytes(server) - before < 80
