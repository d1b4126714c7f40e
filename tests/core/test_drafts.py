"""Admissions and finishes that share the journal's statement with everybody else's."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.core import open_gate, paused, project, reach, texts
from support.server import run_body, until


def waiting_for_locks(server):
    query = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return len(server.sql(query))


@pytest.mark.parametrize("graph", ["counter", "payer"])
@pytest.mark.parametrize("goes_through", [True, False])
def test_the_slow_deletion_of_a_busy_thread_holds_up_no_other(server, other, graph, goes_through):
    thread, gate = server.thread(), {"counter": "count", "payer": "paid"}[graph]
    run = server.create_run(thread, graph, {"events": 1, "gated": True})
    reach(server, thread, gate)
    until(lambda: server.sql("SELECT 1 FROM checkpoints WHERE thread_id = %s", [thread]))

    with ThreadPoolExecutor() as pool, psycopg.connect(server.database) as holder:
        holder.execute("SELECT 1 FROM checkpoints WHERE thread_id = %s FOR KEY SHARE", [thread])
        deletion = pool.submit(other.http.delete, f"/threads/{thread}")
        until(lambda: waiting_for_locks(server) == 1)
        open_gate(server, thread, gate)
        until(lambda: waiting_for_locks(server) == 2)

        free = server.http.post("/threads", timeout=10).json()["thread_id"]
        reply = server.http.post(f"/threads/{free}/runs/wait", json=run_body("echo", "hi"), timeout=10)
        assert texts(reply.json()) == ["hi", "re: hi"]
        if not goes_through:
            holder.execute(
                "SELECT pg_cancel_backend(pid) FROM pg_locks "
                "WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            deletion.result()

    assert deletion.result().is_success == goes_through
    if goes_through:
        assert not server.sql("SELECT 1 FROM checkpoints WHERE thread_id = %s", [thread])
    else:
        assert server.get(f"{run}/join") == server.get(f"/threads/{thread}/state")["values"]
        assert server.get(f"/threads/{thread}/state")["next"] == []
        assert (server.get(run)["status"], server.get(run)["attempt"]) == ("success", 1)


def test_a_worker_finishes_every_turn_of_a_thread_without_its_lock(serve):
    api = serve(project(), env={"THREADKEEP_ROLE": "api"})
    serve(like=api, env={"THREADKEEP_ROLE": "worker"})
    # Only a finish under the lock looks for a cancel in this way.
    api.sql("""
        CREATE TABLE locked_finishes ();
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO locked_finishes DEFAULT VALUES; RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE OF cancel_action ON runs EXECUTE FUNCTION note()
    """)
    thread = api.thread()
    for text in ("one", "two", "three"):
        assert texts(api.wait(thread, "echo", text))[-1] == f"re: {text}"
    assert not api.sql("SELECT 1 FROM locked_finishes")


@pytest.mark.parametrize("seconds", [True, "60", [60], -1])
def test_a_question_whose_time_limit_is_no_length_of_time_can_be_answered(server, seconds):
    thread, _ = paused(server, question={"policy": {"expires_after": seconds}})
    assert server.resume(thread, "yes").json()["log"] == [{"answer": "yes"}]
