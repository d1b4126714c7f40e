"""A second run, a run that is stopped, and two at once."""

import signal

import psycopg
import pytest
from langgraph.types import Command

from support.adopting import at, contents, new_id, sql
from support.server import until


def said(server, old):
    return [one["content"] for one in server.messages(new_id(server, old)) if one["type"] == "human"]


def test_a_second_run_takes_what_changed_at_the_source_and_never_what_changed_here(move, serve):
    names = ("same", "there", "here", "both", "deleted")
    with move.store() as store:
        for name in names:
            move.say(name, "first")
            store.put(("notes",), name, {"text": "first"})
        move.say("answered", "ask_and_refund 7")
        move.adopt()
        server = move.serve(serve)
        assert len(server.get("/approvals", status="pending")) == 1

        for name in ("there", "both", "deleted"):
            move.say(name, "there")
            store.put(("notes",), name, {"text": "there"})
    with move.stock() as graph:
        graph.invoke(Command(resume="yes"), at("answered"))
    for name in ("here", "both"):
        server.wait(new_id(server, name), "support", "here")
        server.http.put("/store/items", json={"namespace": ["notes"], "key": name, "value": {"text": "here"}})
    server.http.delete(f"/threads/{new_id(server, 'deleted')}")
    server.http.request("DELETE", "/store/items", json={"namespace": ["notes"], "key": "deleted"})

    output = move.adopt(code=3)
    assert "Skipped thread 'both': it has changed both here and at the source" in output
    assert "Compared with the source: 2 the same." in output
    assert {name: said(server, name)[1:] for name in names[:-1]} == {
        "same": [],
        "there": ["there"],
        "here": ["here"],
        "both": ["here"],
    }
    assert server.post("/threads/count") == 5
    assert server.get("/approvals") == []
    assert dict(server.sql("SELECT key, value->>'text' FROM store")) == {
        "same": "first",
        "there": "there",
        "here": "here",
        "both": "here",
    }
    assert server.wait(new_id(server, "there"), "support", "on")["messages"][-1]["content"] == "heard on"


def test_a_dry_run_writes_nothing_and_makes_no_database(move):
    move.say("1", "ask_and_refund 7")
    before = contents(move.target)
    output = move.adopt("--dry-run")
    assert "Threads: 1 copied." in output and "in the inbox: 1." in output
    assert contents(move.target) == before
    move.target = None
    assert "Threads: 1 copied." in move.adopt("--dry-run")
    assert not (move.folder / ".threadkeep").exists()


@pytest.mark.long
def test_a_copy_that_differs_is_named_until_it_is_mended(move):
    move.say("1", "pay 10")
    sql(
        move.target,
        """
        CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            NEW.blob = decode(replace(encode(NEW.blob, 'escape'), 'pay 10', 'pay 99'), 'escape'); RETURN NEW;
        END $$;
        CREATE TRIGGER spoil BEFORE INSERT ON checkpoint_messages FOR EACH ROW EXECUTE FUNCTION spoil()
        """,
    )
    for _ in range(2):
        assert "Different thread '1': the source and the copy differ at state.values.messages.0.content" in (
            move.adopt(code=3)
        )


@pytest.mark.long
def test_a_thread_of_another_database_doesnt_replace_its_namesake(move, new_database):
    move.say("1", "first")
    move.adopt()
    before, move.source = contents(move.target), new_database(migrated=False)
    move.say("1", "other")
    assert "so it is another database's thread" in move.adopt(code=3)
    assert contents(move.target) == before


@pytest.mark.long
def test_a_thread_that_a_client_has_made_here_stays(move, serve):
    server = move.serve(serve)
    thread = server.thread()
    move.say(thread, "there")
    assert f"another thread here is {thread} already" in move.adopt(code=3)
    assert server.messages(thread) == []


def repeat_thread(move, times):
    move.say("t", "ask_and_refund 7")
    for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
        sql(
            move.source,
            f"""INSERT INTO {table} SELECT copied.* FROM {table} t, generate_series(1000, 998 + {times}) n,
            jsonb_populate_record(t, jsonb_build_object('thread_id', 't' || n)) copied""",
        )


def hold_up_the_second_page(conn):
    """It waits at its last write, with all the rest of the page in its transaction."""
    conn.execute(
        """
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF (SELECT count(*) FROM threads) > 200 THEN PERFORM pg_advisory_xact_lock(7); END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER hold BEFORE INSERT ON adopted EXECUTE FUNCTION hold();
        SELECT pg_advisory_lock(7)
        """
    )
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
    return lambda: until(lambda: conn.execute(waiting).rowcount)


@pytest.mark.long
@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_run_that_is_stopped_goes_on_without_doubling_and_keeps_another_out(move, how, code):
    repeat_thread(move, 210)
    with psycopg.connect(move.target, autocommit=True) as conn:
        until_held = hold_up_the_second_page(conn)
        process, log = move.start()
        try:
            until_held()
            assert "Another `threadkeep adopt` is copying" in move.adopt(code=1)
            process.send_signal(how)
            assert process.wait(60) == code
        finally:
            process.kill()
    assert "Traceback" not in log.read_text()
    assert sql(move.target, "SELECT count(*) FROM threads") == [(200,)]
    output = move.adopt()
    assert "Threads: 200 unchanged, 10 copied." in output and "210 the same." in output
    assert sql(move.target, "SELECT count(*) FROM approvals") == [(210,)]
    count = "SELECT count(*) FROM checkpoints"
    assert sql(move.target, count) == sql(move.source, count)


@pytest.mark.long
def test_a_thread_that_goes_on_at_the_source_meanwhile_is_named_and_caught_up(move):
    repeat_thread(move, 201)
    with psycopg.connect(move.target, autocommit=True) as conn:
        until_held = hold_up_the_second_page(conn)
        process, log = move.start()
        try:
            until_held()
            sessions = "SELECT state FROM pg_stat_activity WHERE datname = current_database()"
            assert sql(move.source, f"{sessions} AND application_name = 'threadkeep'") == [("idle",)]
            move.say("t", "meanwhile")
            conn.execute("SELECT pg_advisory_unlock(7)")
            assert process.wait(100) == 3
        finally:
            process.kill()
    assert "Behind thread 't': it has changed at the source." in log.read_text()
    assert "Threads: 200 unchanged, 1 updated." in move.adopt()
