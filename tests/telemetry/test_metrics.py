import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.model import Hold, Reply, call
from support.server import until
from telemetry.watching import USER, Scrape, lines_of_run
from threadkeep.db.pool import Database
from threadkeep.telemetry.metrics import Names
from threadkeep.tools.stats import ToolStats

ROOT = Path(__file__).parents[2]


def grown_by(api, worker, graph, script):
    before, thread = Scrape(worker), api.thread()
    api.stream(thread, graph, script.prompt, stream_mode=["messages-tuple"])
    lines_of_run(worker, thread)
    after = Scrape(worker)
    return lambda name, **labels: after(name, **labels) - before(name, **labels)


@pytest.mark.parametrize(("graph", "model_name"), [("agent", "scripted"), ("plain", "unguarded")])
def test_a_turn_is_counted_once_by_the_worker(api, worker, model, graph, model_name):
    grown = grown_by(api, worker, graph, model.script(call("echo", text="hi"), "Done."))

    assert grown("runs_total", graph=graph, status="success") == grown("queue_wait_seconds_count") == 1
    assert grown("tool_calls_total", tool="echo", outcome="ok") == grown("tool_calls_total") == 1
    assert grown("tool_call_seconds_count", tool="echo") == 1
    assert grown("model_calls_total", model=model_name, outcome="ok") == 2
    assert grown("first_token_seconds_count", model=model_name) == 2
    assert grown("tokens_total", model=model_name, direction="input") > 0
    assert Scrape(worker)("runs_active") == 0


def test_the_first_token_is_timed_under_the_thread_protocol_too(api, worker, model):
    thread = api.thread()
    given = {"messages": [{"role": "user", "content": model.script("Done.").prompt}]}
    command = {"id": 1, "method": "run.start", "params": {"assistant_id": "agent", "input": given}}
    api.post(f"/threads/{thread}/commands", command)
    [call_line] = [line for line in lines_of_run(worker, thread) if line["event"] == "model call finished"]
    assert call_line["first_token_ms"] <= call_line["duration_ms"]


def test_guard_trips_are_counted_and_an_invented_name_is_no_label(api, worker, model):
    script = model.script(call("made_up_tool"), call("echo", wrong=1), call("dawdle"), "I give up.")
    grown = grown_by(api, worker, "agent", script)

    for guard in ("unknown_tool", "refused", "timed_out", "max_steps"):
        assert grown("guard_trips_total", guard=guard) == 1
    assert grown("tool_calls_total", tool="(unknown)", outcome="unknown_tool") == 1
    assert "made_up_tool" not in Scrape(worker).text


def test_requests_are_labelled_by_route_and_never_by_path(api):
    thread = api.thread()
    api.get(f"/threads/{thread}")
    api.http.get("/made-up-path")
    scrape = Scrape(api)
    assert scrape("http_requests_total", method="GET", route="/threads/{thread_id}", status="200") >= 1
    assert scrape("http_requests_total", route="other", status="404") >= 1
    assert thread not in scrape.text and "made-up-path" not in scrape.text


def test_names_past_the_bound_share_one_label():
    names = Names(2)
    assert [names.label(name) for name in ("a", "x" * 200, "b", "c", "a")] == [
        "a",
        "(other)",
        "b",
        "(other)",
        "a",
    ]


def test_the_queue_is_read_at_the_scrape_by_a_process_that_runs_nothing(api, model):
    hold, busy = Hold(), api.thread()
    runs = [api.create_run(busy, "agent", model.script(Reply("a b", hold=hold), "Next.").prompt)]
    hold.wait()
    runs += [api.create_run(busy, "agent", "Behind"), api.create_run(api.thread(), "agent", "Ready")]
    later = api.create_run(api.thread(), "agent", "Later", after_seconds=3600)
    scrape = Scrape(api)
    hold.release()
    api.post(f"{later}/cancel")
    for run in runs:
        api.get(f"{run}/join")

    assert [scrape("queue_depth", state=state) for state in ("ready", "behind", "scheduled")] == [1, 1, 1]
    assert scrape("queue_oldest_seconds") > 0
    assert Scrape(api)("queue_depth") == 0


def test_the_oldest_approvals_age_is_read_at_the_scrape(api, model):
    thread = api.thread()
    api.wait(thread, "agent", model.script(call("pay", receipts="none")).prompt)
    api.sql("UPDATE approvals SET created_at = now() - interval '1 day' WHERE thread_id = %s", [thread])
    scrape = Scrape(api)
    assert scrape("approvals_pending") >= 1 and scrape("approval_oldest_seconds") >= 86400


def test_mcp_restarts_and_the_pool_are_reported(worker):
    worker.post("/mcp-servers/raw/restart")
    scrape = Scrape(worker)
    assert scrape("mcp_restarts_total", server="raw") == scrape("mcp_up", server="raw") == 1
    assert 1 <= scrape("pool_connections") <= scrape("pool_limit") == 10


@pytest.mark.parametrize("path", ["/metrics", "/tool-stats"])
def test_only_an_admin_sees_the_figures(api, worker, path):
    for server in (api, worker):
        assert server.http.get(path, headers=USER).status_code == 403
        assert server.http.get(path, headers={"x-api-key": "wrong"}).status_code == 401


def test_the_alert_rules_and_the_manual_name_exactly_what_is_served(worker):
    served = set(re.findall(r"# TYPE (threadkeep_\w+)", Scrape(worker).text))
    rules = (ROOT / "examples/monitoring/alerts.yml").read_text()
    assert {name.removesuffix("_bucket") for name in re.findall(r"threadkeep_\w+", rules)} <= served
    assert (
        set(re.findall(r"`(threadkeep_\w+)`", (ROOT / "docs/reference/observability.md").read_text()))
        == served
    )


def test_a_workers_tool_calls_reach_the_stats_of_another_process(api, worker, model):
    def totals():
        # A read stores what its own process has counted, which spares the wait for the chore.
        worker.get("/tool-stats")
        buckets = [bucket for bucket in api.get("/tool-stats", hours=24) if bucket["tool"] == "leak"]
        return [sum(bucket[name] for bucket in buckets) for name in ("calls", "failures")]

    calls, failures = totals()
    api.wait(api.thread(), "agent", model.script(call("leak", note=""), "Sorry.").prompt)
    until(lambda: totals() == [calls + 1, failures + 1])
    assert api.http.get("/tool-stats", params={"hours": 0}).status_code == 422


async def test_replicas_add_to_the_same_buckets_and_old_ones_are_deleted(new_database):
    async with Database(new_database(), 2) as db:
        await db.execute("INSERT INTO tool_stats VALUES (now() - interval '3 days', 'old', 1, 0, 1, 1)")
        one, other = ToolStats(db, 86400), ToolStats(db, 86400)
        one.count("echo", 10, False)
        other.count("echo", 5, True, "Older")
        one.count("echo", 30, True, "Bad \0 \ud800 at https://ann:pass@example.com")
        await other.flush()
        buckets = await one.read(hours=24 * 7)

    assert {(bucket.tool, bucket.seconds) for bucket in buckets} == {("echo", 3 * 3600)}
    assert [sum(getattr(b, name) for b in buckets) for name in ("calls", "failures", "total_ms")] == [
        3,
        2,
        45,
    ]
    assert buckets[-1].last_error == "Bad \ufffd ? at https://***@example.com"
    assert max(bucket.max_ms for bucket in buckets) == 30
    assert datetime.now(UTC) - buckets[-1].start < timedelta(hours=4)


async def test_stats_make_no_query_while_nothing_is_counted(new_database):
    async with Database(new_database(), 2) as db:
        await ToolStats(db, 86400).flush()
        assert "requests_num" not in db.pool.get_stats()
