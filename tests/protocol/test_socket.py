import pytest
from websockets.exceptions import InvalidStatus

from protocol.listener import BOB, Listener, data, frames, send, statuses, text
from support.server import run_body


def test_one_socket_carries_commands_and_several_subscriptions_in_order(thread):
    with thread.socket() as socket:
        send(socket, "subscription.subscribe", {"channels": ["lifecycle", "input"], "depth": 0})
        send(socket, "subscription.subscribe", {"channels": ["messages", "lifecycle"], "depth": 0})
        send(socket, "run.start", run_body("asks", "Hello"))
        listener = Listener(frames(socket))
        paused = listener.until("interrupted")
        [question] = data(paused, "input.requested")
        send(socket, "input.respond", {"interrupt_id": question["interrupt_id"], "response": "yes"})
        events = paused + listener.until("completed")
    assert text(paused) == "one moment"
    assert statuses(events) == ["running", "interrupted", "running", "completed"]


def test_a_later_subscription_gets_its_replay_and_an_ended_one_gets_nothing(thread):
    thread.start("tour")
    with thread.socket() as socket:
        listener = Listener(frames(socket))
        send(socket, "subscription.subscribe", {"channels": ["messages", "lifecycle"]})
        first = listener.until("completed")[0]["result"]
        send(socket, "subscription.subscribe", {"channels": ["tools", "lifecycle"]})
        assert {event.get("method") for event in listener.until("completed")} == {None, "tools", "lifecycle"}
        send(socket, "subscription.unsubscribe", first)
        send(socket, "subscription.unsubscribe", first)
        send(socket, "run.start", run_body("tour", "Again"))
        events = listener.until("completed")
    assert events[1]["error"] == "no_such_subscription"
    assert (text(events), len(data(events, "tools"))) == ("", 2)


def test_bad_frames_get_errors_and_the_socket_stays_open(thread):
    with thread.socket() as socket:
        for frame in ("", "{", b"\xff\xfe\xfd", "[]", "null", '{"id": "x"}', "[" * 5000, '{"id": 1e999}'):
            socket.send(frame)
            reply = next(frames(socket))
            assert (reply["id"], reply["error"]) == (None, "invalid_argument")


@pytest.mark.parametrize(
    ("options", "status"),
    [({"headers": {}}, 401), ({"headers": BOB}, 404), ({"origin": "https://a.example"}, 403)],
)
def test_a_socket_is_refused_without_a_key_to_another_user_and_to_an_unknown_origin(thread, options, status):
    thread.start("tour")
    with pytest.raises(InvalidStatus) as refused, thread.socket(**options):
        pass
    assert refused.value.response.status_code == status
