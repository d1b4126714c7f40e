import json

import pytest

from support.model import Call, Failure, call
from support.server import run_body


@pytest.fixture(scope="module")
def server(serve_example):
    return serve_example("patterns")


@pytest.fixture
def sent(server):
    """A function that gives what this test's runs have put into the outbox."""
    file = server.folder / "outbox.jsonl"
    file.write_text("")
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def results(values):
    return [message for message in values["messages"] if message["type"] == "tool"]


def test_react_answers_from_the_calculator(server, model):
    sums = {"(2 + 3) * 4 ** 2": "80", " 0.1 + 0.2": "0.3", "-7 // 2 + 7 % 4": "-1"}
    script = model.script([call("calculate", expression=each) for each in sums], "Done.")
    values = server.wait(server.thread(), "react", script.prompt)
    assert [result["content"] for result in results(values)] == list(sums.values())
    assert values["messages"][-1]["content"] == "Done."


def test_react_tells_the_model_what_the_calculator_refuses_and_goes_on(server, model):
    reasons = {
        "__import__('os').getpid()": "is not allowed",
        "'a' * 3": "is not allowed",
        "9 ** 9 ** 9": "too large",
        "1e308 * 10": "too large",
        "1 / 0": "division by zero",
        "2 +": "not an arithmetic expression",
        "1+" * 100 + "1": "Not run",
    }
    calls = [call("calculate", expression=each) for each in reasons]
    script = model.script([*calls, Call("calculate", '{"expression": ')], "No luck.")
    values = server.wait(server.thread(), "react", script.prompt)
    for result, reason in zip(results(values), [*reasons.values(), "Not run"], strict=True):
        assert result["status"] == "error"
        assert reason in result["content"]
    assert values["messages"][-1]["content"] == "No luck."


def test_review_publishes_only_the_draft_that_a_person_accepted(server, model, sent):
    script, thread = model.script("A long draft.", "Short."), server.thread()
    paused = server.wait(thread, "review", script.prompt)
    assert paused["__interrupt__"][0]["value"] == {"draft": "A long draft."}
    assert server.resume(thread, {"action": "shrug"}).status_code == 422

    paused = server.resume(thread, {"action": "revise", "feedback": "Shorter."}).json()
    assert paused["__interrupt__"][0]["value"] == {"draft": "Short."}
    assert script.requests[-1]["messages"][-1]["content"] == "Shorter."
    assert sent() == []

    assert server.resume(thread, {"action": "publish"}).json()["messages"][-1]["content"] == "Published."
    assert server.resume(thread, {"action": "publish"}).status_code == 409
    assert sent() == [{"kind": "announcement", "text": "Short."}]


def test_review_sends_nothing_when_the_draft_is_dropped(server, model, sent):
    script, thread = model.script("A draft."), server.thread()
    server.wait(thread, "review", script.prompt)
    assert "__interrupt__" not in server.resume(thread, {"action": "drop"}).json()
    assert sent() == []


def test_retrieval_appends_sums_and_deduplicates_afresh_for_each_question(server, model):
    thread = server.thread()
    script = model.script(Failure(503), "Within 30 days.", prompt="What about returns?")
    values = server.wait(thread, "retrieval", {"question": script.prompt})
    assert (len(values["passages"]), values["searched"], values["pages"]) == (3, 5, ["returns", "holidays"])
    assert all(passage in script.requests[-1]["messages"][-1]["content"] for passage in values["passages"])
    assert values["answer"] == "Within 30 days."

    values = server.wait(thread, "retrieval", {"question": "And gift cards?"})
    assert values["passages"] == ["Gift cards never expire."]
    assert (values["searched"], values["pages"]) == (5, ["gifts"])


def test_retrieval_without_a_question_says_what_it_needs(server):
    answer = server.http.post(f"/threads/{server.thread()}/runs/wait", json=run_body("retrieval", {}))
    assert "needs a question" in answer.text


def test_routing_escalates_a_lost_parcel_among_parallel_calls_and_not_again_later(server, model, sent):
    script, thread = model.script([call("track", number="P2"), call("track", number="P1")]), server.thread()
    assert "lost P2." in server.wait(thread, "routing", script.prompt)["messages"][-1]["content"]

    script.add(call("track", number="P9"), call("track", number="P1"), "On its way.")
    assert server.wait(thread, "routing", "And the others?")["messages"][-1]["content"] == "On its way."
    assert sent() == [{"kind": "ticket", "parcels": ["P2"]}]


@pytest.mark.parametrize(
    ("pay", "status", "last"), [(True, "ordered", "charge"), (False, "cancelled", "release")]
)
def test_subgraph_asks_and_holds_the_item_once(server, sent, pay, status, last):
    thread = server.thread()
    paused = server.wait(thread, "subgraph", {"item": "a lamp"})
    assert paused["__interrupt__"][0]["value"] == {"question": "Pay for a lamp?"}
    assert server.resume(thread, {"pay": pay}).json()["status"] == status
    assert [line["kind"] for line in sent()] == ["hold", last]
