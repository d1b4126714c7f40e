"""One caller takes all that they can, and another is still served."""

from pathlib import Path

import pytest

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
