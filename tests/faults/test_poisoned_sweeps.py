"""One thread that a sweep can't deal with."""

import psycopg
import pytest

from support.core import paused, project, texts
from support.server import until

pytestmark = pytest.mark.optin

SOON = {"ttl": 0.01}


@pytest.fixture(scope="module")
def server(serve_module):
    files = project("approvals: {expires_after: 1s}\n")
    return serve_module(files, env={"THREADKEEP_SWEEP_INTERVAL": "200ms"})


def others_are_swept(server):
    doomed, (asking, _), later = server.thread(ttl=SOON), paused(server), server.thread()
    server.create_run(later, "echo", "hi", after_seconds=1)
    until(lambda: server.http.get(f"/threads/{doomed}").status_code == 404, timeout=20)
    until(lambda: server.get(f"/threads/{asking}")["status"] != "interrupted", timeout=20)
    until(lambda: len(server.messages(later)) == 2, timeout=20)


@pytest.mark.parametrize("value", [5, "text"])
def test_metadata_that_takes_a_key_of_langgraphs_own_harms_neither_runs_nor_pruning(server, value):
    thread = server.thread(ttl={**SOON, "strategy": "keep_latest"})
    server.wait(thread, "echo", "hi", metadata={"counters_since_delta_snapshot": value})

    until(lambda: len(server.post(f"/threads/{thread}/history")) == 1, timeout=20)
    assert texts(server.wait(thread, "echo", "again"))[-1] == "re: again"


@pytest.mark.parametrize("error", ["query_canceled", "division_by_zero"])
def test_threads_and_crons_that_always_fail_stop_no_others(server, error):
    asking, _ = paused(server)
    expiring, delayed, timed = server.thread(ttl=SOON), server.thread(), server.thread()
    server.create_run(delayed, "echo", "hi", after_seconds=1)
    server.sql(
        f"""
        CREATE FUNCTION {error}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE {error}; END $$;
        CREATE TRIGGER {error} BEFORE UPDATE OR DELETE ON threads FOR EACH ROW
        WHEN (OLD.thread_id IN ('{asking}', '{expiring}', '{delayed}', '{timed}')) EXECUTE FUNCTION {error}()
        """
    )
    cron = {"assistant_id": "echo", "schedule": "* * * * * *", "input": {"messages": ["tick"]}}
    server.post(f"/threads/{timed}/runs/crons", cron)
    server.post(f"/threads/{(ticking := server.thread())}/runs/crons", cron)

    others_are_swept(server)
    until(lambda: len(server.messages(ticking)) >= 4, timeout=20)
    assert "a sweep failed on one thread" in server.log
    server.sql(f"DELETE FROM crons; DROP TRIGGER {error} ON threads")


def test_a_thread_that_stays_locked_stops_no_others_and_is_swept_in_the_end(server):
    locked = server.thread(ttl=SOON)
    with psycopg.connect(server.database) as holder:
        holder.execute("SELECT FROM threads WHERE thread_id = %s FOR UPDATE", [locked])
        others_are_swept(server)
    until(lambda: server.http.get(f"/threads/{locked}").status_code == 404, timeout=20)
