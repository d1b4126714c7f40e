"""What happens inside a single process: its room for runs, its reads and its background tasks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.core import open_gate, project, reach, texts
from support.server import until


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(project(), env={"THREADKEEP_MAX_ACTIVE_RUNS": "1"})


def test_runs_that_arrive_together_keep_to_the_limit_on_active_runs(server):
    threads = [server.thread() for _ in range(8)]
    with ThreadPoolExecutor(len(threads)) as pool:
        runs = list(pool.map(lambda thread: server.create_run(thread, "echo", "wait"), threads))

    assert sorted(server.get(run)["status"] for run in runs) == ["pending"] * 7 + ["running"]
    for thread in threads:
        open_gate(server, thread, "think")
    assert [texts(server.get(f"{run}/join")) for run in runs] == [["wait", "re: wait"]] * 8


def test_a_database_error_as_a_run_ends_deletes_no_checkpoint(server):
    thread = server.thread()
    run = server.create_run(thread, "payer", {"log": []})
    reach(server, thread, "paid")
    stored = server.sql("SELECT checkpoint_id FROM checkpoints WHERE thread_id = %s", [thread])

    server.sql("ALTER TABLE checkpoint_blobs RENAME blob TO out_of_reach")
    try:
        server.post(f"{run}/cancel?wait=1")
    finally:
        server.sql("ALTER TABLE checkpoint_blobs RENAME out_of_reach TO blob")

    assert server.sql("SELECT checkpoint_id FROM checkpoints WHERE thread_id = %s", [thread]) == stored
    assert server.get(f"/threads/{thread}/state")["values"] == {"log": ["prepared"]}


@pytest.mark.parametrize("part", ["Journal", "Hub"])
def test_a_process_whose_background_task_dies_says_so_and_is_not_ready(server, part):
    if not server.http.get("/ready").is_success:
        server.kill()
        server.start()
    server.create_run(server.thread(), "echo", f"end {part}")

    until(lambda: not server.http.get("/ready").is_success, timeout=20)
    assert part.lower() in server.http.get("/ready").json()["message"]
    assert "a background task has died" in server.log
