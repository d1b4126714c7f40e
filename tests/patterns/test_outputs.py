"""What a caller gets back from a run."""

import pytest

from support.server import read_events, run_body

MODES = [
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "events",
]


def streamed(client, graph, mode, **more):
    """The events of a run on a new thread, and the state that it leaves."""
    thread = client.threads.create()["thread_id"]
    events = list(client.runs.stream(thread, graph, input={"question": "?"}, stream_mode=[mode], **more))
    assert [event.data for event in events if event.event == "error"] == []
    return events, client.threads.get_state(thread)["values"]


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_the_stream_mode_does_not_change_what_a_graph_computes(client, on_langgraph_dev, mode, subgraphs):
    if on_langgraph_dev and mode == "events":
        pytest.skip("langgraph dev hands the subgraph's private keys to its parent")
    _, state = streamed(client, "nesting", mode, stream_subgraphs=subgraphs)
    assert state == {"question": "?", "answer": "42", "log": ["AIMessage", "last"]}


def test_events_have_a_chunk_for_each_node_and_task_and_for_each_token(client):
    def chunks(graph):
        events = [event.data for event in streamed(client, graph, "events")[0] if event.event == "events"]
        return [(one["name"], one["data"]["chunk"]) for one in events if one["event"].endswith("_stream")]

    assert chunks("functional") == [("double", [1, 1]), ("functional", [1, 1])]
    nesting = chunks("nesting")
    nodes = ["think", "answer", "inner", "chain"]
    assert [name for name, _ in nesting if name in nodes] == nodes
    assert [chunk["content"] for name, chunk in nesting if name == "FakeListChatModel"] == ["H", "i"]


def test_a_value_that_json_cannot_hold_does_not_fail_the_run_that_streams_it(client, threadkeep_only):
    events, _ = streamed(client, "looping", "custom")
    assert [event.data for event in events if event.event == "custom"] == [{"circle": ["<list>"]}]


def stalled(server, thread):
    """The path of a run that has stored a step, and will get no further."""
    run = server.create_run(thread, "discreet", {"question": "stall"}, stream_mode=["custom"])
    with server.http.stream("GET", f"{run}/stream", headers={"Last-Event-ID": "-1"}) as response:
        next(event for event in read_events(response) if event.name == "custom")
    return run


@pytest.mark.parametrize("by", ["cancel", "a new run"])
def test_whoever_waits_for_a_run_that_is_rolled_back_is_told_so(server, threadkeep_only, by):
    thread = server.thread()
    run = stalled(server, thread)
    body = run_body("discreet", {"question": "?"})
    with (
        server.http.stream("GET", f"{run}/join") as joined,
        server.http.stream("GET", f"{run}/stream") as stream,
        server.http.stream("POST", f"/threads/{thread}/runs/wait", json=body) as queued,
    ):
        if by == "cancel":
            server.post(f"{queued.headers['Content-Location']}/cancel?action=rollback")
            server.post(f"{run}/cancel?action=rollback")
        else:
            server.wait(thread, "discreet", {"question": "?"}, multitask_strategy="rollback")
        last = list(read_events(stream))[-1]
        assert last.name == "error" and "rolled back" in last.data["message"]
        for response in (joined, queued):
            response.read()
            assert response.json() == {"__error__": last.data}


@pytest.mark.parametrize("graph", ["discreet", "discreet_factory"])
def test_a_result_keeps_to_the_output_schema_and_the_state_does_not(server, graph):
    thread = server.thread()
    assert server.wait(thread, graph, {"question": "?"}) == {"answer": "42"}
    assert server.get(f"/threads/{thread}")["values"]["notes"] == "private"
    assert server.post("/runs/wait", run_body(graph, {"question": "?"})) == {"answer": "42"}

    result = server.wait(thread, graph, {"question": "ask"})
    assert list(result) == ["answer", "__interrupt__"]
    assert server.wait(thread, graph, command={"resume": "yes"}) == {"answer": "42"}


@pytest.mark.parametrize("mode", ["values", "updates", "events"])
def test_so_does_a_join_whatever_the_run_streams(server, threadkeep_only, mode):
    run = server.create_run(server.thread(), "discreet", {"question": "?"}, stream_mode=[mode])
    assert server.get(f"{run}/join") == server.get(f"{run}/join") == {"answer": "42"}


def test_so_does_the_result_of_a_run_that_is_cancelled(server, threadkeep_only):
    thread = server.thread()
    run = stalled(server, thread)
    server.post(f"{run}/cancel")
    assert server.get(f"{run}/join") == {"answer": "draft"}

    unstarted = server.create_run(thread, "discreet", {"question": "?"}, after_seconds=600)
    server.post(f"{unstarted}/cancel")
    assert server.get(f"{unstarted}/join") == {"answer": "draft"}


def test_a_graph_whose_output_is_one_channel_gives_that_value(server):
    assert server.wait(server.thread(), "bare", {"question": "?"}) == {"echo": "?"}


def test_a_rename_leaves_a_chat_list_in_its_order(server, client):
    tag = {"list": server.thread()}
    older, newer = threads = [server.thread(metadata=tag), server.thread(metadata=tag)]

    def order():
        found = server.post("/threads/search", {"metadata": tag, "sort_by": "state_updated_at"})
        return [thread["thread_id"] for thread in found]

    for thread in threads:
        server.wait(thread, "echo", "Hello")
    before = client.threads.get(older)
    renamed = client.threads.update(older, metadata={"title": "Greetings"})
    assert renamed["state_updated_at"] == before["state_updated_at"] > before["created_at"]
    assert renamed["updated_at"] > before["updated_at"]
    assert order() == [newer, older]

    client.threads.update_state(older, {"messages": ["An edit"]})
    assert order() == [older, newer]
    server.wait(newer, "echo", "Again")
    assert order() == [newer, older]


def test_a_run_that_leaves_no_trace_does_not_count_as_a_change_of_state(server, threadkeep_only):
    thread = server.thread()
    server.post(f"{stalled(server, thread)}/cancel?action=rollback&wait=1")
    shown = server.get(f"/threads/{thread}")
    assert shown["created_at"] == shown["state_updated_at"] < shown["updated_at"]
