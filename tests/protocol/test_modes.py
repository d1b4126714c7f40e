import json
from importlib.metadata import version
from typing import get_args

import pytest
from langgraph_sdk.schema import StreamMode
from packaging.version import Version

from protocol.listener import data, text
from support.server import read_events, run_body


def stream(server, graph, mode, **more):
    return server.stream(server.thread(), graph, "Hello", stream_mode=mode, **more)[1:-1]


def test_every_mode_of_the_sdk_streams_and_none_shows_a_secret(server, thread):
    secrets = {"api_key": "hunter2", "cookie": "hunter2", "db": {"password": "hunter2"}, "colour": "red"}
    secrets |= {"jwt": "hunter2", "db_url": "postgresql://ann:hunter2@db/shop"}
    config = {"configurable": secrets, "metadata": {"token": "hunter2"}}
    events = stream(server, "tour", get_args(StreamMode), stream_subgraphs=True, config=config)
    thread.start("tour", config=config)

    names = {event.name.partition("|")[0] for event in events}
    assert names == {*get_args(StreamMode), "messages/metadata", "messages/partial", "messages/complete"} - {
        "messages-tuple"
    }
    shown = json.dumps([[event.data for event in events], thread.replay("completed")])
    shown += json.dumps([server.get(f"{thread.path}/{part}") for part in ("history", "runs")])
    assert "hunter2" not in shown
    assert '"red"' in shown


def test_no_mode_or_channel_shows_a_secret_that_an_exception_quotes(server, thread):
    context, modes = {"api_key": "hush-of-the-caller"}, [*{*get_args(StreamMode), "tools", "lifecycle"}]
    events = stream(server, "blabs", modes, stream_subgraphs=True, context=context)
    thread.start("blabs", context=context)

    told = [*(event.data for event in events), *thread.replay("failed"), server.get(f"{thread.path}/history")]
    assert [one for one in told if "hush" in json.dumps(one)] == []
    assert {"tasks", "debug", "events", "tools", "lifecycle"} <= {
        event.name.partition("|")[0] for event in events if "*** was refused" in json.dumps(event.data)
    }


def test_a_secret_stays_out_of_the_message_that_a_tool_node_makes_of_an_exception(server):
    thread, given = server.thread(), {"context": {"api_key": "hush-of-the-caller"}}
    events = server.stream(thread, "blabs_on", "Hello", stream_mode=get_args(StreamMode), **given)
    assert "hush" not in json.dumps(
        [[event.data for event in events], server.get(f"/threads/{thread}/history")]
    )
    assert "*** was refused" in server.messages(thread)[-1]["content"]


def test_the_events_mode_is_astream_events_beside_the_other_modes(server):
    events = stream(server, "tour", ["events", "values"])
    traced = [event.data for event in events if event.name == "events"]
    tokens = [one["data"]["chunk"]["content"] for one in traced if one["event"] == "on_chat_model_stream"]
    values = [event.data for event in events if event.name != "events"]

    assert "".join(tokens) == "hello therefrom below"
    assert [len(one["messages"]) for one in values] == [1, 2, 3, 4, 5]
    assert (traced[0]["event"], traced[-1]["event"]) == ("on_chain_start", "on_chain_end")
    assert traced[-1]["data"]["output"] == values[-1]


@pytest.mark.skipif(
    Version(version("langchain-core")) < Version("1.9.5"), reason="its astream_events shows no interrupt"
)
def test_an_interrupt_seen_among_events_can_be_answered_at_once(server):
    thread, body = server.thread(), run_body("asks", "Hello", stream_mode="events")
    with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as response:
        next(event for event in read_events(response) if "Sure?" in json.dumps(event.data))
        assert server.resume(thread, "yes").json()["messages"][-1]["content"] == "Sure? yes"


def test_the_tools_mode_has_the_shape_that_the_clients_declare(server):
    start, end = (event.data for event in stream(server, "tour", "tools"))
    assert start == {
        "event": "on_tool_start",
        "toolCallId": "call-2",
        "name": "double",
        "input": {"number": 21},
    }
    assert (end["event"], end["name"], end["output"]["content"]) == ("on_tool_end", "double", "42")


def test_the_lifecycle_mode_tells_how_each_subgraph_ended(server):
    for graph, end in (("tour", "completed"), ("asks", "interrupted"), ("fails", "failed")):
        events = stream(server, graph, "lifecycle")
        assert [event.data["event"] for event in events] == ["started", end]
        assert events[1].name == "|".join(["lifecycle", *events[1].data["namespace"]])


def test_a_remote_graph_inside_a_node_streams_through(server, thread):
    config = {"configurable": {"url": server.url}}
    events = stream(
        server, "delegates", ["messages-tuple", "tools", "debug"], stream_subgraphs=True, config=config
    )
    chunks = [event.data[0] for event in events if event.name.startswith("messages")]
    assert (
        "".join(one["content"] for one in chunks if one["type"] == "AIMessageChunk")
        == "hello therefrom below"
    )

    thread.start("delegates", config=config)
    told = thread.replay("completed")
    assert text(told) == "hello therefrom below"
    assert [one["event"] for one in data(told, "tools")] == ["tool-started", "tool-finished"]
