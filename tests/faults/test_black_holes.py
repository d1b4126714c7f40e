"""Connections to the database stay open and pass nothing, as after a failover."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.core import marks, open_gate, project, reach, texts
from support.proxies import pgbouncer
from support.relay import DatabaseRelay, Relay
from support.server import read_events, run_body, until
from threadkeep.db.migrate import migrate
from threadkeep.errors import StartupError

pytestmark = pytest.mark.optin

FILES = project("  fragile: {path: ./graphs.py:payer, on_crash: fail}\n")


@pytest.fixture
def database(new_database):
    """As an ordinary role, which sees and may end only its own sessions."""
    with psycopg.connect(url := new_database(migrated=False), autocommit=True) as conn:
        name = conn.info.dbname
        conn.execute(f"CREATE ROLE {name} LOGIN; ALTER DATABASE {name} OWNER TO {name}")
    return make_conninfo(url, user=name)


@pytest.fixture
def relay(database):
    with DatabaseRelay(database) as relay:
        yield relay


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as pool:
        yield pool


@pytest.fixture(params=["direct", "pgbouncer"])
def served(request, serve, database, relay):
    """A server, and the relays that all its connections pass."""
    with ExitStack() as stack:
        url, relays = relay.url, [relay]
        if request.param == "pgbouncer":
            port = int(conninfo_to_dict(stack.enter_context(pgbouncer(database)))["port"])
            relays.append(stack.enter_context(Relay(port)))
            url = f"postgresql://127.0.0.1:{relays[1].port}/db"
        yield serve(FILES, database=url, env={"THREADKEEP_DIRECT_DATABASE_URL": relay.url}), relays


def test_runs_go_on_with_nothing_lost_and_ready_is_honest(served, serve, database, pool):
    server, relays = served
    other = serve(FILES, database=database)
    threads = list(pool.map(lambda _: server.thread(), range(16)))
    runs = [server.create_run(thread, "fragile", {"log": []}, stream_mode="updates") for thread in threads]
    elsewhere = other.create_run(far := other.thread(), "payer", {"log": []})
    for thread in threads:
        reach(server, thread, "paid")

    with (
        server.http.stream("GET", f"{runs[0]}/stream") as live,
        server.http.stream("GET", f"{elsewhere}/join") as joined,
    ):
        for relay in relays:
            relay.swallow()
        began = time.monotonic()
        for thread in threads:
            open_gate(server, thread, "paid")
        open_gate(other, far, "paid")
        until(lambda: server.http.get("/ready").status_code == 503, timeout=6)
        assert server.http.get("/ok").is_success
        assert server.http.post("/threads").status_code in (200, 503)
        assert [event.name for event in read_events(live)] == ["metadata", "updates", "updates", "end"]
        assert json.loads(joined.read()) == {"log": ["prepared", "paid"]}

    assert [other.get(f"{run}/join") for run in runs] == [{"log": ["prepared", "paid"]}] * 16
    assert texts(server.wait(server.thread(), "echo", "hi")) == ["hi", "re: hi"]
    assert time.monotonic() - began < 20
    assert [marks(server, thread).count("receipt") for thread in threads] == [1] * 16
    assert [other.get(run)["attempt"] for run in runs] == [1] * 16
    assert server.http.get("/ready").is_success


def test_a_statement_that_waits_for_a_lock_is_left_alone(served, database, pool):
    server, _ = served
    thread = server.thread()
    with psycopg.connect(database) as holder:
        holder.execute("SELECT FROM threads FOR UPDATE")
        waiting = pool.submit(server.wait, thread, "echo", "hi")
        ends = time.monotonic() + 9
        while time.monotonic() < ends:
            assert server.http.get("/ready").is_success
            time.sleep(0.2)
    assert texts(waiting.result()) == ["hi", "re: hi"]


def test_a_lost_commit_is_done_once_or_not_at_all_and_leaves_no_lock(serve, relay, pool):
    server = serve(FILES, database=relay.url)
    sent, edited, ending = server.thread(), server.thread(), server.thread()
    server.wait(edited, "steps", {"log": []})
    first = server.create_run(ending, "counter", {"events": 0, "gated": True})
    second = server.create_run(ending, "fragile", {"log": []})
    reach(server, ending, "count")
    for thread in (sent, ending):
        open_gate(server, thread, "paid")

    def at_commit(action, delivered, words=b"COMMIT\0"):
        sprung = relay.swallow_at(words, delivered=delivered)
        result = pool.submit(action)
        assert sprung.wait(20)
        return result

    # An edit may hold its thread's lock through a minute of silence.
    edit = {"values": {"log": ["edit"]}}
    unheard = at_commit(lambda: server.http.post(f"/threads/{edited}/state", json=edit), False)
    body = run_body("fragile", {"log": []})
    # These two go with the journal, as one statement each.
    accepted = at_commit(lambda: server.http.post(f"/threads/{sent}/runs/wait", json=body), True, b'"key":')
    at_commit(lambda: open_gate(server, ending, "count"), True, b'"output":')

    assert accepted.result().json()["log"] == server.get(f"{second}/join")["log"] == ["prepared", "paid"]
    assert server.get(first)["status"] == "success"
    assert [marks(server, thread).count("prepared") for thread in (sent, ending)] == [1, 1]
    assert unheard.result().status_code == 503
    assert server.http.post(f"/threads/{edited}/state", json=edit, timeout=20).is_success
    assert server.get(f"/threads/{edited}/state")["values"]["log"] == ["first", "second", "edit"]


def test_other_processes_hear_of_an_end_whose_reply_was_lost(serve, database, relay):
    api = serve(FILES, database=database, env={"THREADKEEP_ROLE": "api"})
    serve(like=api, database=relay.url, env={"THREADKEEP_ROLE": "worker", "DATABASE_URL": relay.url})
    run = api.create_run(thread := api.thread(), "counter", {"events": 0, "gated": True})
    reach(api, thread, "count")
    until(lambda: api.sql("SELECT 1 FROM events"))

    with api.http.stream("GET", f"{run}/stream") as live:
        sprung, began = relay.swallow_at(b'"output":', delivered=True), time.monotonic()
        open_gate(api, thread, "count")
        assert list(read_events(live))[-1].name == "end"
    # A reader that hears nothing looks for itself after 20 s.
    assert sprung.is_set() and time.monotonic() - began < 17


def test_a_process_stops_though_the_database_never_answers_again(serve, relay):
    server = serve(FILES, database=relay.url, env={"THREADKEEP_DRAIN_TIMEOUT": "400ms"})
    thread = server.thread()
    server.create_run(thread, "payer", {"log": []})
    reach(server, thread, "paid")
    relay.swallows_new = True
    relay.swallow()
    open_gate(server, thread, "paid")

    assert server.stop() == 0


def test_a_migration_that_goes_silent_fails_and_leaves_no_lock(new_database):
    with DatabaseRelay(database := new_database(migrated=False)) as relay:
        relay.swallow_at(b"CREATE TABLE", delivered=True)
        with pytest.raises(StartupError, match="stopped answering"):
            migrate(relay.url)
        with psycopg.connect(database) as conn:
            until(lambda: not conn.execute("SELECT FROM pg_locks WHERE locktype = 'advisory'").rowcount, 10)
        assert migrate(relay.url)
