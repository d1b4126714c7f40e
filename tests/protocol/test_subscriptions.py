import json
import zlib
from contextlib import ExitStack

from protocol.listener import data, statuses, text
from support.model import Hold, Reply, call


def test_a_run_is_told_on_every_channel(thread):
    thread.start("tour")
    events = thread.replay("completed")

    assert statuses(events) == ["running", "started", "completed", "completed"]
    assert text(events) == "hello therefrom below"
    assert [one["event"] for one in data(events, "tools")] == ["tool-started", "tool-finished"]
    assert [next(iter(one)) for one in data(events, "updates")] == ["greet", "plan", "tools", "deep", "inner"]
    assert data(events, "tasks")[1]["result"]["messages"][0]["content"] == "hello there"
    assert data(events, "values")[-1]["messages"] == thread.server.messages(thread.id)
    numbers = [event["seq"] for event in events]
    assert numbers == sorted(set(numbers))


def test_each_checkpoint_comes_just_before_its_values(thread):
    thread.start("tour")
    events = thread.replay("completed", channels=["values", "checkpoints", "lifecycle"], depth=0)
    history = thread.server.post(f"{thread.path}/history")
    sizes = {one["checkpoint"]["checkpoint_id"]: len(one["values"].get("messages", [])) for one in history}

    pairs = [
        data(events[at - 1 : at], "checkpoints") + data([event], "values")
        for at, event in enumerate(events)
        if event["method"] == "values"
    ]
    assert [sizes[checkpoint["id"]] for checkpoint, _ in pairs] == [1, 2, 3, 4, 5]
    assert [len(values["messages"]) for _, values in pairs] == [1, 2, 3, 4, 5]


def test_a_subscription_gets_only_its_channels_and_namespaces(thread):
    thread.start("tour")
    assert text(thread.replay("completed", depth=0)) == "hello there"
    with thread.listen(channels=["messages"], namespaces=[["inner"]]) as listener:
        assert next(listener.events)["params"]["node"] == "deep"
    named = thread.replay("completed", channels=["custom:shouts", "lifecycle"])
    assert data(named, "custom") == [
        {"name": "shouts", "payload": one} for one in ("HELLO THERE", "FROM BELOW")
    ]


def test_a_subscription_resumes_after_any_event_on_any_replica(thread, replica):
    thread.start("asks")
    paused = thread.replay("interrupted")
    thread.respond(data(paused, "input.requested")[0]["interrupt_id"], "yes")
    events = thread.replay("completed", since=0)

    for at, event in enumerate(events[:-1]):
        rest = thread.replay("completed", on=replica, since=event["seq"])
        assert [one["event_id"] for one in rest] == [one["event_id"] for one in events[at + 1 :]]


def test_a_subscription_waits_for_its_thread_and_lasts_across_runs(thread, replica):
    with thread.listen(on=replica) as listener:
        for size in (5, 10):
            thread.start("tour")
            assert len(data(listener.until("completed"), "values")[-1]["messages"]) == size


def test_without_since_the_replay_starts_with_the_latest_run(thread):
    thread.server.get(thread.start("tour") + "/join")
    latest = thread.start("tour").rpartition("/")[2]
    assert {event["event_id"].split(":")[1] for event in thread.replay("completed")} == {latest}


def test_an_ordinary_run_shows_its_start_values_and_end_and_logs_nothing_for_the_protocol(thread, server):
    server.wait(thread.id, "tour", "Hello", if_not_exists="create")
    events = thread.replay("completed")
    assert [event["method"] for event in events] == ["lifecycle", *["values"] * 5, "lifecycle"]
    assert server.sql("SELECT last_event FROM threads WHERE thread_id = %s", [thread.id]) == [(6,)]


def test_joining_a_protocol_run_the_ordinary_way_shows_only_ordinary_events(thread, server):
    events = server.replay(thread.start("tour"))
    assert {event.name for event in events} == {"metadata", "values", "end"}


def test_the_log_does_not_repeat_the_transcript(thread, server):
    server.get(thread.start("tour", "a distinctive opening") + "/join")
    server.get(thread.start("tour") + "/join")
    batches = server.sql("SELECT batch FROM events WHERE thread_id = %s", [thread.id])
    assert not any(b"distinctive" in zlib.decompress(batch) for (batch,) in batches)
    assert "distinctive" in json.dumps(data(thread.replay("completed"), "values")[-1])


def test_more_subscriptions_than_database_connections_are_all_served(thread):
    with ExitStack() as stack:
        listeners = [stack.enter_context(thread.listen()) for _ in range(12)]
        thread.start("tour")
        assert {text(listener.until("completed")) for listener in listeners} == {"hello therefrom below"}


def test_expired_events_leave_a_gap_and_the_question_is_still_told(thread, server):
    server.get(thread.start("asks") + "/join")
    server.sql("DELETE FROM events WHERE thread_id = %s", [thread.id])
    gap, question, _ = thread.replay("interrupted")
    assert gap == {"type": "gap", "reason": "expired"}
    assert question["params"]["data"]["value"] == "Sure?"


def test_a_reply_streams_its_reasoning_text_and_calls_as_blocks(thread, model):
    hold = Hold()
    script = model.script(Reply("Let me see", [call("double", number=4)], "Hmm", hold=hold), "Eight")
    thread.start("agent", script.prompt)
    with thread.listen() as listener:
        early = listener.until("content-block-delta")
        hold.release()
        events = early + listener.until("message-finish")
    blocks = [one["content"] for one in data(events, "messages") if one["event"] == "content-block-finish"]
    assert [block["type"] for block in blocks] == ["reasoning", "text", "tool_call"]
    assert (blocks[0]["reasoning"], blocks[1]["text"], blocks[2]["args"]) == (
        "Hmm",
        "Let me see",
        {"number": 4},
    )


def test_a_reply_that_breaks_off_is_withdrawn(thread, model):
    thread.start("agent", model.script(Reply("half an", drop=True), "A whole answer").prompt)
    messages = data(thread.replay("completed"), "messages")
    ends = [(one["event"], one["id"]) for one in messages if one["event"] in ("error", "message-finish")]
    assert ends == [
        ("error", messages[0]["id"]),
        ("message-finish", thread.server.messages(thread.id)[-1]["id"]),
    ]
