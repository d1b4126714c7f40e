"""The database has settings of its operator's choosing, or refuses some writes."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.core import marks, open_gate, paused, project, reach, texts
from support.proxies import POOLED_SESSIONS, pgbouncer
from support.server import run_body, until

pytestmark = pytest.mark.optin


def with_setting(database, setting):
    with psycopg.connect(make_conninfo(database, dbname="postgres"), autocommit=True) as conn:
        conn.execute(f"ALTER DATABASE {conninfo_to_dict(database)['dbname']} SET {setting}")
    return database


@pytest.fixture(params=["direct", "pgbouncer"])
def serve_either_way(request, serve):
    with ExitStack() as stack:

        def start(database):
            url = stack.enter_context(pgbouncer(database)) if request.param == "pgbouncer" else database
            return serve(project(), database=url, env={"THREADKEEP_DIRECT_DATABASE_URL": database})

        yield start


def before_each_checkpoint(server, thread, statement):
    server.sql(
        f"""
        CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NEW; END $$;
        CREATE TRIGGER meddle BEFORE INSERT ON checkpoints
        FOR EACH ROW WHEN (NEW.thread_id = '{thread}') EXECUTE FUNCTION meddle()
        """
    )


def test_a_write_that_passes_statement_timeout_holds_up_no_other_run_and_is_not_lost(serve, new_database):
    server = serve(project(), database=with_setting(new_database(), "statement_timeout = '500ms'"))
    slow = server.thread()
    before_each_checkpoint(server, slow, "PERFORM pg_advisory_xact_lock(1)")
    with psycopg.connect(server.database) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(1)")
        run = server.create_run(slow, "steps", {"log": []}, stream_mode="updates")
        until(lambda: server.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        for _ in range(3):
            assert texts(server.wait(server.thread(), "echo", "hi")) == ["hi", "re: hi"]
        assert server.get(run)["status"] == "running"

    assert server.get(f"{run}/join") == {"log": ["first", "second"]}
    assert [event.name for event in server.replay(run)] == ["metadata", "updates", "updates", "end"]


def test_a_write_that_always_times_out_fails_only_its_own_run(serve):
    server = serve(project())
    doomed = server.thread()
    before_each_checkpoint(server, doomed, "RAISE query_canceled USING MESSAGE = 'statement timeout'")

    assert "statement timeout" in server.wait(doomed, "echo", "hi")["__error__"]["message"]
    assert texts(server.wait(server.thread(), "echo", "hi")) == ["hi", "re: hi"]


def test_a_full_disk_is_logged_and_runs_wait_for_room(serve):
    server = serve(project())
    thread = server.thread()
    before_each_checkpoint(server, thread, "RAISE disk_full USING MESSAGE = 'No space left on device'")
    run = server.create_run(thread, "steps", {"log": []})
    until(lambda: '"error":"No space left on device"' in server.log)

    server.sql("DROP TRIGGER meddle ON checkpoints")
    assert server.get(f"{run}/join") == {"log": ["first", "second"]}
    assert server.log.count("No space left") == 1


def test_sessions_that_began_in_a_read_only_spell_do_not_outlast_it(serve_either_way, new_database):
    server = serve_either_way(database := new_database())
    thread = server.thread()
    run = server.create_run(thread, "payer", {"log": []})
    reach(server, thread, "paid")

    with_setting(database, "default_transaction_read_only = on")
    with psycopg.connect(make_conninfo(database, dbname="postgres")) as conn:
        everyone = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        conn.execute(everyone, [conninfo_to_dict(database)["dbname"]])
    open_gate(server, thread, "paid")
    until(lambda: "read-only" in server.http.get("/ready").text)
    ends = time.monotonic() + 2
    while time.monotonic() < ends:
        assert server.http.post("/threads").status_code == 503
        assert server.http.get("/ready").status_code == 503
        time.sleep(0.1)
    with_setting(database, "default_transaction_read_only = off")

    until(lambda: all(server.http.post("/threads").is_success for _ in range(10)), timeout=20)
    assert server.get(f"{run}/join") == {"log": ["prepared", "paid"]}
    assert (marks(server, thread).count("receipt"), server.get(run)["attempt"]) == (1, 1)
    # A session that lay idle may be met only now: see the next test.
    until(lambda: server.http.get("/ready").is_success, timeout=20)


def test_a_read_only_session_that_a_pooler_kept_refuses_one_request_at_most(serve, new_database):
    database = with_setting(new_database(), "default_transaction_read_only = on")
    with pgbouncer(database) as url, ExitStack() as stack:
        stale, *others = [stack.enter_context(psycopg.connect(url)) for _ in range(POOLED_SESSIONS)]
        [(pid,)] = stale.execute("SELECT pg_backend_pid()")
        with_setting(database, "default_transaction_read_only = off")
        server = serve(project(), database=url, env={"THREADKEEP_DIRECT_DATABASE_URL": database})
        # Open transactions take the pooler's other sessions, so that it must hand out the stale one.
        for conn in others:
            conn.execute("SELECT")
        stale.commit()

        statuses = [server.http.post("/threads").status_code for _ in range(10)]
        assert statuses[0] in (200, 503) and statuses[1:] == [200] * 9
        assert "read-only transaction" in server.log
        assert server.http.get("/ready").is_success
        until(lambda: not server.sql("SELECT 1 FROM pg_stat_activity WHERE pid = %s", [pid]))


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_the_default_isolation_makes_no_difference(serve_either_way, new_database, level):
    server = serve_either_way(
        with_setting(new_database(migrated=False), f"default_transaction_isolation = '{level}'")
    )
    thread, (asking, _) = server.thread(), paused(server)

    def statuses(send):
        with ThreadPoolExecutor(10) as pool:
            return sorted(reply.status_code for reply in pool.map(send, range(10)))

    http, item = server.http, {"namespace": ["a"], "key": "k", "value": {}}
    sent = statuses(lambda n: http.post(f"/threads/{thread}/runs/wait", json=run_body("echo", str(n))))
    assert (sent, len(server.messages(thread))) == ([200] * 10, 20)
    assert statuses(lambda _: server.resume(asking, "yes")) == [200] + [409] * 9
    assert statuses(lambda _: http.put("/store/items", json=item)) == [204] * 10
