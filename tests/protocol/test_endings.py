import signal

import httpx
import pytest

from protocol.listener import ANN, Thread, data, statuses, text
from support.model import Hold, Reply
from support.server import until


@pytest.fixture
def hold():
    held = Hold()
    yield held
    held.release()


def test_a_failure_is_told_with_its_cause(thread):
    thread.start("fails")
    ends = [one for one in data(thread.replay("failed"), "lifecycle") if one["event"] == "failed"]
    assert [(one["graph_name"], one["error"]) for one in ends] == [
        ("inner", "ValueError: it broke"),
        ("fails", "ValueError: it broke"),
    ]


def test_a_breakpoint_is_told_as_interrupted(thread):
    thread.start("steps")
    assert text(thread.replay("interrupted")) == "one"
    thread.start("steps", None)
    assert text(thread.replay("completed")) == "two"


@pytest.mark.parametrize("action", ["interrupt", "rollback"])
def test_a_run_cancelled_in_mid_answer_ends(thread, server, replica, model, hold, action):
    run = thread.start("agent", model.script(Reply("one two", hold=hold)).prompt)
    with thread.listen(on=replica) as listener:
        listener.until("content-block-delta")
        server.post(f"{run}/cancel?action={action}")
        assert data(listener.until("failed"), "lifecycle")[0]["cancelled"]


def test_a_browser_is_told_of_a_cancel_as_interrupted(thread, server):
    server.post(thread.start("tour", after_seconds=3600) + "/cancel")
    [end] = data(thread.replay("interrupted", headers={"user-agent": "Mozilla/5.0"}), "lifecycle")
    assert end["cancelled"]


def test_a_run_cancelled_before_it_started_ends_after_the_run_ahead_of_it(
    thread, server, replica, model, hold
):
    thread.start("agent", model.script(Reply("one two", hold=hold)).prompt)
    with thread.listen(on=replica, channels=["lifecycle"]) as listener:
        listener.until("running")
        waiting = thread.start("agent")
        server.post(f"{waiting}/cancel")
        hold.release()
        events = listener.until("failed")
    assert statuses(events) == ["completed", "failed"]
    assert events[-1]["event_id"].split(":")[1] in waiting


@pytest.mark.parametrize("action", ["interrupt", "rollback"])
def test_a_delayed_run_that_is_cancelled_ends(thread, server, action):
    with thread.listen() as listener:
        delayed = thread.start("tour", after_seconds=3600)
        thread.start("tour")
        listener.until("completed")
        server.post(f"{delayed}/cancel?action={action}")
        assert statuses(listener.until("failed")) == ["failed"]


def test_deleting_the_thread_ends_its_run(thread, server, model, hold):
    thread.start("agent", model.script(Reply("one two", hold=hold)).prompt)
    with thread.listen() as listener:
        listener.until("content-block-delta")
        server.http.delete(thread.path).raise_for_status()
        assert "deleted" in data(listener.until("failed"), "lifecycle")[-1]["error"]


@pytest.mark.parametrize("how", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.optin)])
def test_a_stopping_server_breaks_its_subscriptions_and_the_run_is_taken_over(
    how, serve, server, replica, model, hold
):
    stopping = serve(like=server, env={"THREADKEEP_DRAIN_TIMEOUT": "100ms"})
    stopping.http.headers.update(ANN)
    thread = Thread(stopping)
    thread.start("agent", model.script(Reply("lost words", hold=hold), "The second try").prompt)
    with thread.listen() as listener:
        before = listener.until("content-block-delta")
        stopping.process.send_signal(how)
        # The Python SDK reconnects after a broken stream, and gives up after one that ends cleanly.
        with pytest.raises(httpx.RemoteProtocolError):
            before += listener.until("completed")
    after = thread.replay("completed", on=replica, since=before[-1]["seq"])

    assert statuses(after) == ["running", "completed"]
    emptied, withdrawn = data(after, "messages")[:2]
    assert emptied["content"]["text"] == ""
    assert (withdrawn["event"], withdrawn["id"]) == ("error", data(before, "messages")[0]["id"])
    assert text(after) == "The second try"
    until(lambda: stopping.process.poll() is not None)
    assert "ASGI" not in stopping.log
