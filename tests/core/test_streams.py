import itertools

import psutil

from support.core import open_gate, reach, texts
from support.server import read_events, run_body, until


def numbers(events):
    return [event.data[0] for event in events if event.name == "custom"]


def test_a_stream_has_its_headers_ids_modes_and_an_end(server):
    thread = server.thread()
    body = run_body("echo", "hi", stream_mode=["values", "updates", "messages-tuple", "custom"])
    with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as reply:
        events = list(read_events(reply))
    by_name = {event.name: event.data for event in events}

    run = f"/threads/{thread}/runs/{events[0].data['run_id']}"
    assert (reply.headers["content-location"], reply.headers["location"]) == (run, f"{run}/stream")
    assert reply.headers["x-accel-buffering"] == "no"
    assert (events[0].name, events[-1].name) == ("metadata", "end")
    assert [int(event.id) for event in events[:-1]] == list(range(1, len(events)))
    assert by_name["custom"] == {"heard": 2}
    assert texts(by_name["values"]) == ["hi", "re: hi"]
    assert texts(by_name["updates"]["reply"]) == ["re: hi"]
    assert (by_name["messages"][0]["content"], by_name["messages"][1]["langgraph_node"]) == (
        "re: hi",
        "reply",
    )


def test_a_replay_from_any_id_on_any_replica_is_the_rest_of_the_live_stream(server, other):
    thread = server.thread()
    server.wait(thread, "echo", "earlier")
    live = server.stream(thread, "echo", "hi", stream_mode=["values", "updates", "custom"])
    run = f"/threads/{thread}/runs/{live[0].data['run_id']}"
    server.wait(thread, "echo", "later")

    assert other.replay(run) == live
    for index, event in enumerate(live[:-1]):
        assert other.replay(run, event.id) == live[index + 1 :]
    assert {event.name for event in other.replay(run, stream_mode="custom")} == {"metadata", "custom", "end"}
    assert other.http.get(f"{run}/stream", headers={"Last-Event-ID": "soon"}).status_code == 422


def test_an_idle_stream_gets_heartbeats(server):
    thread = server.thread()
    with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=run_body("echo", "wait")) as reply:
        assert any(line.startswith(": ping") for line in reply.iter_lines())
    open_gate(server, thread, "think")


def test_fifteen_reconnects_across_replicas_lose_and_repeat_nothing(replicas, server):
    run = server.create_run(
        server.thread(), "counter", {"events": 1500, "pause": 0.001}, stream_mode="custom"
    )
    events = []
    for replica in itertools.cycle(replicas):
        headers = {"Last-Event-ID": events[-1].id if events else "-1"}
        with replica.http.stream("GET", f"{run}/stream", headers=headers) as reply:
            events += itertools.islice(read_events(reply), 97)
        if events[-1].name == "end":
            break
    assert numbers(events) == list(range(1500))


def test_readers_that_stop_reading_cost_little_memory_and_miss_nothing(server, other):
    thread = server.thread()
    server.create_run(thread, "echo", "wait")
    run = server.create_run(thread, "counter", {"events": 100_000, "padding": 1000}, stream_mode="custom")
    reading = psutil.Process(other.process.pid)
    with server.http.stream("GET", f"{run}/stream") as near, other.http.stream("GET", f"{run}/stream"):
        before = reading.memory_info().rss
        open_gate(server, thread, "think")
        server.get(f"{run}/join")

        assert reading.memory_info().rss - before < 50 * 2**20  # The stream is 100 MB.
        events = [(event.id, event.data[0]) for event in read_events(near) if event.name == "custom"]
    assert [number for _, number in events] == list(range(100_000))
    assert numbers(other.replay(run, events[-12_001][0])) == list(range(88_000, 100_000))


def test_expired_events_are_announced_as_a_gap(server):
    thread = server.thread()
    run = server.create_run(
        thread, "counter", {"events": 3, "gated": True}, stream_mode=["custom", "updates"]
    )
    reach(server, thread, "count")
    until(lambda: server.sql("SELECT 1 FROM events WHERE thread_id = %s AND last_id = 4", [thread]))
    server.sql("UPDATE events SET created_at = now() - interval '2 days' WHERE thread_id = %s", [thread])
    open_gate(server, thread, "count")
    until(lambda: not server.sql("SELECT 1 FROM events WHERE thread_id = %s AND first_id = 1", [thread]))

    assert [event.name for event in server.replay(run)] == ["gap", "updates", "end"]
    server.sql("UPDATE events SET created_at = now() - interval '2 days' WHERE thread_id = %s", [thread])
    until(lambda: not server.sql("SELECT 1 FROM events WHERE thread_id = %s", [thread]))
    assert [(event.name, event.data.get("reason")) for event in server.replay(run)] == [
        ("gap", "expired"),
        ("end", None),
    ]
