from datetime import UTC, datetime

import pytest

from support.model import Failure, Hold, Reply, call
from support.server import read_events, run_body, until

DOLLAR = (800, 100)


@pytest.fixture(scope="module")
def server(start):
    return start()


@pytest.fixture
def ann(server, sign_in):
    return sign_in(server)


def consulting(model):
    """A reply that costs a dollar, and calls a tool whose own model costs another."""
    inner = model.script(Reply("advice", usage=DOLLAR))
    return Reply(calls=[call("consult", question=inner.prompt)], usage=DOLLAR)


def finished(user, run):
    return until(lambda: (shown := user.get(run))["status"] not in ("pending", "running") and shown)


def test_a_plain_graphs_calls_are_priced_wherever_it_makes_them(ann, model):
    thread, script = ann.thread(), model.script(then=Reply("ok", usage=DOLLAR))
    for _ in range(2):
        run = finished(ann, ann.create_run(thread, "everywhere", script.prompt))
    assert run["usage"] == {"input_tokens": 2400, "output_tokens": 300, "total_tokens": 2700, "usd": 3}
    assert ann.get(f"/threads/{thread}")["usage"]["usd"] == 6
    assert run["owner"] == ann.get(f"/threads/{thread}")["owner"] == ann.name


def test_cached_tokens_and_a_tools_model_count_and_outlive_the_thread(server, ann, sign_in, model):
    thread = ann.thread()
    ann.wait(
        thread, "agent", model.script(consulting(model), Reply("ok", usage=(1000, 0), cached=900)).prompt
    )
    usage = ann.get(f"/threads/{thread}")["usage"]
    assert (usage["usd"], usage["cached_tokens"]) == (2.19, 900)

    ann.http.delete(f"/threads/{thread}")
    [row] = ann.get("/usage", by="user")
    expected = {"user": ann.name, "runs": 1, "input_tokens": 2600, "output_tokens": 200, "usd": 2.19}
    assert expected.items() <= row.items()
    by_model = [(row["agent"], row["model"], row["usd"]) for row in ann.get("/usage", by="agent,model")]
    assert by_model == [("agent", "own", 1.19), ("agent", "house", 1)]
    scraped = sign_in(server, roles=["admin"]).http.get("/metrics").text
    assert 'threadkeep_cost_usd_total{graph="agent",model="own"}' in scraped


def test_summaries_count(ann, model):
    thread, script = ann.thread(), model.script(then="word " * 200)
    for _ in range(4):
        ann.wait(thread, "forgetful", script.prompt)
    assert script.summaries
    assert ann.get("/usage")[0]["calls"] == len(script.requests) + len(script.summaries)


def test_a_known_model_needs_no_price_and_an_unknown_one_is_never_free(ann, model):
    thread, script = ann.thread(), model.script(then=Reply("ok", usage=(10_000, 1000), cached=4000))
    for name in ("gpt-4o", "nobody-knows"):
        ann.wait(thread, "choosing", script.prompt, config={"configurable": {"model": name}})
    # $2.50 in, $1.25 from the cache and $10 out, for a million.
    assert {row["model"]: row["usd"] for row in ann.get("/usage", by="model")} == {
        "gpt-4o": 0.03,
        "nobody-knows": None,
    }
    for total in (ann.get(f"/threads/{thread}")["usage"], ann.get("/usage")[0]):
        assert (total["usd"], total["priced_usd"], total["unpriced_calls"]) == (None, 0.03, 1)


def test_a_stream_that_reports_no_tokens_gets_an_estimate(ann, model):
    thread, config = ann.thread(), {"configurable": {"model": "house"}}
    ann.stream(
        thread, "choosing", model.script("word " * 400).prompt, config=config, stream_mode="messages-tuple"
    )
    usage = ann.get(f"/threads/{thread}")["usage"]
    assert usage["estimated_calls"] == 1 and 0.8 < usage["usd"] < 1.3 and "input_tokens" not in usage


def test_a_failed_run_counts(ann, model):
    script = model.script(consulting(model), Failure(500))
    run = finished(ann, ann.create_run(ann.thread(), "agent", script.prompt))
    assert (run["status"], run["usage"]["usd"], ann.get("/usage")[0]["usd"]) == ("error", 2, 2)


@pytest.mark.parametrize("ending", ["interrupt", "rollback", "delete"])
def test_a_run_that_is_ended_in_the_middle_of_a_reply_counts_with_what_it_streamed(ann, model, ending):
    thread, hold = ann.thread(), Hold(after=2)
    script = model.script(consulting(model), Reply("one two three", hold=hold))
    body = run_body("agent", script.prompt, stream_mode="messages-tuple")
    with ann.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as response:
        events = read_events(response)
        run = next(events).data["run_id"]
        next(event for event in events if "two" in event.data[0]["content"])
        if ending == "delete":
            ann.http.delete(f"/threads/{thread}")
        else:
            ann.post(f"/threads/{thread}/runs/{run}/cancel?action={ending}")
    [row] = until(lambda: [row for row in ann.get("/usage") if row["estimated_calls"]])
    hold.release()
    assert row["calls"] == 3 and 2 < row["usd"] < 2.5


def test_a_stream_of_long_chunks_that_is_cut_short_counts_by_their_length(ann, model):
    thread, hold = ann.thread(), Hold(after=2)
    script = model.script(Reply(f"{'x' * 4000} two three", hold=hold))
    body = run_body("agent", script.prompt, stream_mode="messages-tuple")
    with ann.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as response:
        events = read_events(response)
        run = next(events).data["run_id"]
        next(event for event in events if "two" in event.data[0]["content"])
        ann.post(f"/threads/{thread}/runs/{run}/cancel")
    [row] = until(lambda: ann.get("/usage"))
    hold.release()
    assert 2 < row["usd"] < 2.5


def test_a_turn_ends_at_its_budget_across_an_approval_and_the_next_starts_afresh(ann, model):
    thread, paying = ann.thread(), Reply(calls=[call("pay")], usage=DOLLAR)
    script = model.script(consulting(model), paying, Reply("out of money", usage=DOLLAR), "hello")
    ann.wait(thread, "thrifty", script.prompt)
    last = ann.resume(thread, {"type": "approve"}).json()["messages"][-1]
    assert (last["content"], last["response_metadata"]["threadkeep"]["stop_reason"]) == (
        "out of money",
        "usd_budget",
    )
    last = ann.wait(thread, "thrifty", "again")["messages"][-1]
    assert last["response_metadata"]["threadkeep"]["stop_reason"] == "answered"


def test_a_user_sees_their_own_and_an_admin_everyones(server, ann, sign_in, model):
    bob, admin = sign_in(server), sign_in(server, roles=["admin"])
    threads = {user.name: user.thread() for user in (ann, bob)}
    for user in (ann, bob):
        user.wait(threads[user.name], "agent", model.script("ok").prompt)
    assert [row["user"] for row in ann.get("/usage")] == [ann.name]
    assert ann.http.get("/usage", params={"user": bob.name}).status_code == 403
    assert server.http.get("/usage").status_code == 401
    assert {ann.name, bob.name} <= {row["user"] for row in admin.get("/usage")}
    assert [row["runs"] for row in admin.get("/usage", by="day", user=bob.name)] == [1]
    assert [one["thread_id"] for one in admin.post("/threads/search", {"owner": bob.name})] == [
        threads[bob.name]
    ]
    assert ann.post("/threads/count", {"owner": bob.name}) == 0

    [day] = [row["day"] for row in ann.get("/usage", by="day")]
    assert ann.get("/usage", since=day, until=datetime.now(UTC).isoformat())
    assert ann.get("/usage", until=day) == []
    for bad in ({"by": "colour"}, {"since": "soon"}, {"since": day, "until": "2001-01-01"}, {"model": "\0"}):
        assert ann.http.get("/usage", params=bad).status_code == 422


@pytest.mark.long
def test_a_crashed_run_counts_each_call_once(start, sign_in, model):
    server, hold = start(THREADKEEP_LEASE="1s"), Hold(after=0)
    ann = sign_in(server)
    script = model.script(consulting(model), Reply("lost", hold=hold), Reply("ok", usage=DOLLAR))
    thread = ann.thread()
    run = ann.create_run(thread, "agent", script.prompt)
    hold.wait()
    server.kill()
    hold.release()
    ann = sign_in(server.start(), ann.name)
    shown = finished(ann, run)
    assert (shown["status"], shown["attempt"], shown["usage"]["usd"]) == ("success", 2, 3)
    assert ann.get(f"/threads/{thread}")["usage"] == shown["usage"]
    assert [(row["runs"], row["calls"], row["usd"]) for row in ann.get("/usage")] == [(1, 3, 3)]
