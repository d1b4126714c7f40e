import pytest

from support.model import Failure, Hold, Reply, call
from support.server import run_body
from telemetry.watching import MODEL_KEY, lines_of_run


def told(lines):
    return [(line["event"], line.get("outcome")) for line in lines if " call " in line["event"]]


@pytest.mark.parametrize("graph", ["agent", "plain"])
def test_every_call_is_logged_under_the_id_of_a_request_to_another_process(api, worker, model, graph):
    script, thread = model.script(call("echo", text="private words"), "private answer"), api.thread()
    response = api.http.post(
        f"/threads/{thread}/runs", json=run_body(graph, script.prompt), headers={"X-Request-Id": "edge-42"}
    )
    lines = lines_of_run(worker, thread)

    assert response.headers["x-request-id"] == "edge-42"
    assert {(line["request_id"], line["run_id"]) for line in lines} == {
        ("edge-42", response.json()["run_id"])
    }
    model_call = [("model call started", None), ("model call finished", "ok")]
    assert told(lines) == [
        *model_call,
        ("tool call started", None),
        ("tool call finished", "ok"),
        *model_call,
    ]
    assert all(line["duration_ms"] >= 0 for line in lines if line["event"].endswith("finished"))
    assert "private" not in str(lines) and script.prompt not in str(lines)


@pytest.mark.parametrize("given", ["", 'a"b', "two words", "x" * 129])
def test_a_request_id_that_is_not_sane_is_replaced(api, given):
    response = api.http.get("/no-such-route", headers={"X-Request-Id": given})
    assert len(bytes.fromhex(response.headers["x-request-id"])) == 16


def test_failures_are_logged_with_their_kind_and_duration(api, worker, model):
    script, thread = (
        model.script(Failure(503), call("leak", note="private"), call("dawdle"), "."),
        api.thread(),
    )
    api.wait(thread, "agent", script.prompt)
    lines = lines_of_run(worker, thread)

    of_model, raised, timed_out = [line for line in lines if line["event"].endswith("call failed")]
    assert (of_model["model"], of_model["http_status"]) == ("scripted", 503)
    assert (raised["tool"], raised["outcome"], raised["error"]) == ("leak", "failed", "RuntimeError")
    assert (timed_out["tool"], timed_out["outcome"]) == ("dawdle", "timed_out")
    assert "duration_ms" in of_model.keys() & raised.keys()
    assert "private" not in str(lines)


def test_a_cancelled_model_call_is_logged_as_ended(api, worker, model):
    hold, thread = Hold(), api.thread()
    run = api.create_run(thread, "plain", model.script(Reply("one two", hold=hold)).prompt)
    hold.wait()
    api.post(f"{run}/cancel")
    assert told(lines_of_run(worker, thread))[1:] == [("model call finished", "cancelled")]
    hold.release()


def test_a_traceback_shows_no_secret_and_forges_no_line(api, worker, model):
    forged = '\n{"event": "forged"}\u2028{"event": "forged"}\n'
    script, thread = model.script(call("leak", note=forged)), api.thread()
    api.create_run(thread, "plain", script.prompt, config={"configurable": {"crm_token": "crm-83d1e6"}})
    [failure] = [line for line in lines_of_run(worker, thread) if line["event"] == "run failed"]

    assert f"{forged} *** *** postgresql://ann:***@db/shop" in failure["exception"]
    assert not [secret for secret in (MODEL_KEY, "crm-83d1e6", "hunter2") if secret in worker.log]
    assert not [line for line in worker.log.splitlines() if line.startswith('{"event": "forged"')]
