from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph_sdk import get_client

from protocol.listener import ANN, BOB, data, statuses, text
from support.model import call
from support.server import run_body


def asked(thread):
    return [one["interrupt_id"] for one in data(thread.replay("interrupted"), "input.requested")]


def test_of_many_answers_one_wins_as_soon_as_the_question_is_seen(thread):
    thread.start("asks")
    with thread.listen() as listener, ThreadPoolExecutor() as pool:
        [question] = data(listener.until("input.requested"), "input.requested")
        replies = list(pool.map(lambda n: thread.respond(question["interrupt_id"], n), range(4)))
        events = listener.until("completed")

    assert question["payload"] == question["value"] == "Sure?"
    [winner] = [n for n, reply in enumerate(replies) if reply["type"] == "success"]
    late = [(reply["error"], reply["decision"]) for reply in replies if reply["type"] == "error"]
    assert late == [("no_such_interrupt", winner)] * 3
    assert data(events, "input.answered") == [{"interrupt_ids": [question["interrupt_id"]]}]
    assert data(events, "values")[-1]["messages"][-1]["content"] == f"Sure? {winner}"


def test_several_interrupts_are_answered_at_once_with_a_config(thread, server):
    thread.start("asks_twice")
    responses = [{"interrupt_id": one, "response": None} for one in asked(thread)]
    config = {"configurable": {"colour": "red", "thread_id": "another"}}
    run_id = thread.command("input.respond", {"responses": responses, "config": config})["result"]["run_id"]
    messages = data(thread.replay("completed"), "values")[-1]["messages"]
    assert [message["content"] for message in messages[1:]] == ["left None", "right None"]
    assert server.get(f"{thread.path}/runs/{run_id}")["kwargs"]["config"]["configurable"] == {"colour": "red"}


def test_an_invalid_decision_leaves_the_approval_open_and_resume_feeds_the_subscription(
    thread, server, model
):
    thread.start("agent", model.script(call("pay", amount=5), "Paid it").prompt)
    with thread.listen() as listener:
        [question] = data(listener.until("interrupted"), "input.requested")
        assert thread.respond(question["interrupt_id"], {"type": "maybe"})["error"] == "invalid_argument"
        assert thread.respond("not-an-id", {"type": "approve"})["error"] == "no_such_interrupt"
        server.resume(thread.id, {"type": "approve"}, stream_mode=["updates"]).raise_for_status()
        assert text(listener.until("completed")) == "Paid it"


def test_a_run_resumed_by_expiry_feeds_the_subscription(thread, model):
    with thread.listen(depth=0) as listener:
        thread.start("agent", model.script(call("sign"), "Nobody signed").prompt)
        events = listener.until("completed")
    assert statuses(events) == ["running", "interrupted", "running", "completed"]
    assert text(events) == "Nobody signed"


def test_on_a_paused_thread_messages_start_afresh_and_other_input_answers(thread):
    thread.start("asks")
    first = asked(thread)
    thread.start("asks", "Never mind")
    assert asked(thread) != first
    thread.command("run.start", {"assistant_id": "asks", "input": "yes"})
    assert data(thread.replay("completed"), "values")[-1]["messages"][-1]["content"] == "Sure? yes"


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("run.start", {}, "invalid_argument"),
        ("run.start", {"assistant_id": "nobody"}, "no_such_run"),
        ("run.start", {"assistant_id": "tour", "config": 5}, "invalid_argument"),
        ("run.start", {"assistant_id": "tour", "metadata": {"a": "\0"}}, "invalid_argument"),
        ("run.start", [], "invalid_argument"),
        ("input.respond", {"responses": []}, "invalid_argument"),
        ("input.respond", {"interrupt_id": ["x"]}, "invalid_argument"),
        ("input.respond", {"interrupt_id": "0" * 32, "response": 1}, "no_such_run"),
        ("state.get", {}, "not_supported"),
        ("run.stop", {}, "unknown_command"),
        (None, {}, "invalid_argument"),
    ],
)
def test_a_bad_command_gets_an_error_reply(thread, method, params, code):
    reply = thread.command(method, params)
    assert (reply["type"], reply["error"]) == ("error", code), reply


@pytest.mark.parametrize(
    "body",
    [{}, {"channels": []}, {"channels": ["x"]}, {"channels": ["values"], "since": 2**70}, ["values"]],
)
def test_a_bad_subscription_gets_422(thread, server, body):
    assert server.http.post(f"{thread.path}/stream/events", json=body).status_code == 422


def test_another_user_can_neither_listen_nor_command(thread, server):
    with thread.listen(headers=BOB) as early:
        thread.start("asks")
        assert [(event["type"], event["status"]) for event in early.events] == [("error", 404)]
    answer = {"interrupt_id": asked(thread)[0], "response": "yes"}
    assert thread.command("input.respond", answer, BOB)["status"] == 404
    assert thread.command("run.start", run_body("asks", "Hello"), BOB)["status"] == 404
    body = {"channels": ["values"]}
    assert server.http.post(f"{thread.path}/stream/events", json=body, headers=BOB).status_code == 404
    for route in ("commands", "stream/events"):
        assert (
            server.http.post(f"{thread.path}/{route}", json=body, headers={"x-api-key": ""}).status_code
            == 401
        )


def test_another_user_learns_nothing_of_a_paused_thread_from_a_refusal(thread, server):
    assistant = server.post("/assistants", {"graph_id": "asks"})["assistant_id"]
    thread.start(assistant)
    answer = {"interrupt_id": asked(thread)[0], "response": "yes", "config": {"tags": ["mine"]}}
    refusals = [
        thread.command("input.respond", answer, BOB),
        thread.command("run.start", run_body("asks", {"reply": "yes"}, after_seconds=5), BOB),
    ]
    assert {refusal["message"] for refusal in refusals} == {f"Thread {thread.id} was not found."}


@pytest.mark.filterwarnings("ignore:`client.threads.stream")
@pytest.mark.parametrize("transport", ["sse", "websocket"])
async def test_the_python_sdk_streams_answers_and_gets_the_output(server, transport):
    async with (
        get_client(url=server.url, api_key=None) as client,
        client.threads.stream(assistant_id="asks", transport=transport, headers=ANN) as thread,
    ):
        await thread.run.start(input={"messages": "Hello"})
        messages = [message async for message in thread.messages]
        assert [await message.text for message in messages] == ["one moment"]
        assert thread.interrupts[0]["value"] == "Sure?"
        await thread.run.respond("yes")
        assert (await thread.output)["messages"][-1]["content"] == "Sure? yes"


def test_a_start_that_is_repeated_with_its_key_gets_the_first_run(thread, server):
    body = run_body("asks", "Hello")
    first = thread.command("run.start", body, {"Idempotency-Key": "one"})["result"]
    assert thread.command("run.start", {**body, "idempotency_key": "one"})["result"] == first
    other = thread.command("run.start", run_body("asks", "Bye", idempotency_key="one"))
    assert (other["error"], len(server.get(f"{thread.path}/runs"))) == ("invalid_argument", 1)


def test_each_response_may_name_its_approval(thread, server):
    thread.start("asks_twice")
    asked(thread)
    one, other = [
        {"interrupt_id": entry["interrupt_id"], "approval_id": entry["approval_id"], "response": 1}
        for entry in server.get("/approvals", thread_id=thread.id)
    ]
    wrong = {**one, "approval_id": other["approval_id"]}
    for params in (wrong, {"responses": [other, wrong]}):
        assert "is not the pending one" in thread.command("input.respond", params)["message"]
    assert thread.command("input.respond", {"responses": [one, other]})["type"] == "success"
