from contextlib import contextmanager
from itertools import islice
from uuid import uuid4

import pytest

from compat.talking import refused, say, texts
from support.server import read_events


@contextmanager
def following(server, thread, after=None, **params):
    headers = {"Last-Event-ID": after} if after else {}
    with server.http.stream("GET", f"/threads/{thread}/stream", headers=headers, params=params) as response:
        yield read_events(response)


def names(events):
    return [event.data.get("status", "start") if event.name == "metadata" else event.name for event in events]


def test_supersteps_give_a_new_thread_a_history_to_go_on_from(server, ann):
    steps = [
        {"updates": [{"values": {"trail": ["x"]}, "as_node": "__start__"}]},
        {"updates": [{"values": None, "command": {"update": {"trail": ["y"]}}, "as_node": "a"}]},
    ]
    thread = ann.threads.create(graph_id="steps", supersteps=steps)["thread_id"]
    ann.threads.create(thread_id=thread, if_exists="do_nothing", graph_id="steps", supersteps=steps)
    assert server.wait(thread, "steps") == {"trail": ["x", "y", "b", "c"]}


def test_a_thread_moves_over_from_another_server_as_the_docs_say(server, ann):
    values = server.wait(server.thread(), "echo", "one")
    steps = [{"values": values, "as_node": "__start__"}, {"values": None, "as_node": "__end__"}]
    moved = ann.threads.create(graph_id="echo", supersteps=[{"updates": [step]} for step in steps])
    assert (moved["status"], texts(moved["values"])) == ("idle", texts(values))
    assert texts(server.wait(moved["thread_id"], "echo", "two"))[::2] == ["one", "two"]


def test_refused_supersteps_leave_no_thread_behind(ann):
    thread, steps = str(uuid4()), [{"updates": [{"values": {}, "as_node": "nowhere"}]}]
    with refused(422, "nowhere"):
        ann.threads.create(thread_id=thread, graph_id="steps", supersteps=steps)
    assert ann.threads.search(ids=[thread]) == []


def test_search_extracts_and_state_selects_parts_of_a_thread(server, ann):
    thread = server.thread(metadata={"tags": ["x"]})
    server.wait(thread, "echo", "you")
    paths = {
        "last": "values.messages[-1].content",
        "tag": "metadata.tags[0]",
        "none": "values.messages[9].id",
    }
    assert ann.threads.search(ids=[thread], select=["status"], extract=paths) == [
        {"status": "idle", "extracted": {"last": "Hello, you", "tag": "x", "none": None}}
    ]
    state = ann.threads.get_state(thread, select=["next", "values.messages"])
    assert (list(state), texts(state["values"])) == (["next", "values"], ["you", "Hello, you"])


def test_the_thread_stream_follows_later_runs_and_resumes_from_any_event(server):
    thread = server.thread()
    server.wait(thread, "echo", "earlier")
    with following(server, thread) as events:
        server.create_run(thread, "echo", "fail")
        server.create_run(thread, "echo", "two")
        seen = list(islice(events, 8))
    assert names(seen) == ["start", "values", "error", "run_done", "start", "values", "values", "run_done"]
    for place, event in enumerate(seen[:-1]):
        if event.name != "error":
            with following(server, thread, event.id) as events:
                assert list(islice(events, 7 - place)) == seen[place + 1 :]
    with following(server, thread, "-", stream_mode="lifecycle") as events:
        assert names(islice(events, 6)) == ["start", "run_done"] * 3


def test_the_thread_stream_tells_of_edits_and_ends_with_the_thread(server, ann):
    thread = server.thread(metadata={"graph_id": "steps"})
    with following(server, thread, stream_mode="state_update") as events:
        ann.threads.update_state(thread, {"trail": ["x"]}, as_node="c")
        assert next(events).data["state"]["values"] == {"trail": ["x"]}
        ann.threads.delete(thread)
        assert names(events) == ["error"]


def test_a_batch_starts_each_run_on_a_thread_that_search_does_not_list(ann):
    runs = ann.runs.create_batch([{"assistant_id": "echo", "input": say(text)} for text in "ab"])
    assert [texts(ann.runs.join(run["thread_id"], run["run_id"]))[0] for run in runs] == ["a", "b"]
    assert ann.threads.search(ids=[run["thread_id"] for run in runs]) == []


def test_a_stateless_run_can_keep_its_thread(ann):
    run = ann.runs.create(None, "echo", input=say("a"), on_completion="keep")
    assert len(ann.threads.search(ids=[run["thread_id"]])) == 1


def test_a_refused_batch_says_which_runs_were_accepted(server):
    run = {"assistant_id": "echo", "input": say("a")}
    response = server.http.post("/runs/batch", json=[run, {**run, "thread_id": str(uuid4())}])
    assert (response.status_code, len(response.json()["accepted"])) == (404, 1)


def test_bulk_cancel_reaches_only_the_callers_runs_that_match(ann, bob, tmp_path):
    def start(client):
        thread = client.threads.create()["thread_id"]
        wait = say(f"wait for {tmp_path / 'never'}")
        runs = [client.runs.create(thread, "echo", input=wait)["run_id"] for _ in range(3)]
        return thread, runs

    def statuses(client, thread):
        return [run["status"] for run in reversed(client.runs.list(thread))]

    (anns, anns_runs), (bobs, bobs_runs) = start(ann), start(bob)
    with refused(404):
        bob.runs.cancel_many(thread_id=anns, run_ids=anns_runs)
    bob.runs.cancel_many(thread_id=bobs, run_ids=bobs_runs[2:])
    assert statuses(bob, bobs) == ["running", "pending", "interrupted"]
    bob.runs.cancel_many(status="pending")
    assert statuses(bob, bobs) == ["running", "interrupted", "interrupted"]
    bob.runs.cancel_many(status="all")
    bob.runs.join(bobs, bobs_runs[0])
    assert statuses(bob, bobs) == ["interrupted"] * 3
    assert statuses(ann, anns) == ["running", "pending", "pending"]
    ann.threads.delete(anns)


CRON = {"assistant_id": "echo", "schedule": "0 0 1 1 *"}
ITEM = {"namespace": ["a"], "key": "k", "value": {}}


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("POST /assistants", {"graph_id": "echo", "name": "\0"}),
        ("POST /assistants", {"graph_id": "echo", "config": {"configurable": 1}}),
        ("POST /assistants/search", {"sort_by": "owner; --"}),
        ("GET /assistants/echo/graph?xray=-1", None),
        ("POST /runs/crons", {**CRON, "schedule": "0 0 31 2 *"}),
        ("POST /runs/crons", {**CRON, "schedule": "*/0 * * * *"}),
        ("POST /runs/crons", {**CRON, "schedule": "often"}),
        ("POST /runs/crons", {**CRON, "timezone": "../UTC"}),
        ("POST /runs/crons", {**CRON, "timezone": "Europe"}),
        ("POST /runs/crons", {**CRON, "end_time": "9999-12-31T23:59:59-12:00"}),
        ("PUT /store/items", {**ITEM, "namespace": []}),
        ("PUT /store/items", {**ITEM, "namespace": ["a.b"]}),
        ("PUT /store/items", {**ITEM, "value": {"a": "\0"}}),
        ("PUT /store/items", {**ITEM, "key": "".join(uuid4().hex for _ in range(400))}),
        ("POST /store/items/search", {"filter": {"a": {"$like": 1}}}),
        ("GET /store/items?namespace=a..b&key=k", None),
        ("POST /threads/search", {"extract": {"a": "owner"}}),
        ("POST /threads/prune", {"thread_ids": ["x"]}),
        ("POST /runs/batch", {}),
        ("POST /runs/cancel", {}),
    ],
)
def test_bad_input_gets_422(server, route, body):
    assert server.http.request(*route.split(), json=body).status_code == 422
