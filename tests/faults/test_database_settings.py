"""The database has settings of its operator's choosing, or refuses some writes."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from support.core import project, texts
from support.server import until

pytestmark = pytest.mark.optin


def with_setting(database, setting):
    with psycopg.connect(database, autocommit=True) as conn:
        conn.execute(f"ALTER DATABASE {conninfo_to_dict(database)['dbname']} SET {setting}")
    return database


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
