import json

import pytest

from threadkeep.testing import ServerRefused, call
from threadkeep.testing.completions import ScriptedCall


@pytest.fixture(scope="module")
def folder(copy_example):
    return copy_example("patterns")


@pytest.fixture
def threadkeep(threadkeep, folder):
    threadkeep.serve(folder)
    return threadkeep


@pytest.fixture
def sent(folder):
    """A function that gives what this test's runs have put into the outbox."""
    file = folder / "outbox.jsonl"
    file.write_text("")
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def results(state):
    return [message for message in state["messages"] if message["type"] == "tool"]


def said(state):
    return state["messages"][-1]["content"]


def test_react_answers_from_the_calculator(threadkeep):
    sums = {"(2 + 3) * 4 ** 2": "80", " 0.1 + 0.2": "0.3", "-7 // 2 + 7 % 4": "-1"}
    threadkeep.script([call("calculate", expression=each) for each in sums], "Done.")
    state = threadkeep.send("Work these out", agent="react")
    assert [result["content"] for result in results(state)] == list(sums.values())
    assert said(state) == "Done."


def test_react_tells_the_model_what_the_calculator_refuses_and_goes_on(threadkeep):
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
    threadkeep.script([*calls, ScriptedCall("calculate", '{"expression": ')], "No luck.")
    state = threadkeep.send("Work these out", agent="react")
    for result, reason in zip(results(state), [*reasons.values(), "Not run"], strict=True):
        assert result["status"] == "error"
        assert reason in result["content"]
    assert said(state) == "No luck."


def test_review_publishes_only_the_draft_that_a_person_accepted(threadkeep, sent):
    threadkeep.script("A long draft.", "Short.")
    threadkeep.send("Announce the sale", agent="review")
    assert threadkeep.waiting()[0]["value"] == {"draft": "A long draft."}
    with pytest.raises(ServerRefused, match="422"):
        threadkeep.decide({"action": "shrug"})

    threadkeep.decide({"action": "revise", "feedback": "Shorter."})
    [second] = threadkeep.waiting()
    assert second["value"] == {"draft": "Short."}
    assert threadkeep.requests[-1]["messages"][-1]["content"] == "Shorter."
    assert sent() == []

    assert said(threadkeep.decide({"action": "publish"})) == "Published."
    with pytest.raises(ServerRefused, match="409"):
        threadkeep.decide({"action": "publish"}, second)
    assert sent() == [{"kind": "announcement", "text": "Short."}]


def test_review_sends_nothing_when_the_draft_is_dropped(threadkeep, sent):
    threadkeep.script("A draft.")
    threadkeep.send("Announce the sale", agent="review")
    threadkeep.decide({"action": "drop"})
    assert threadkeep.waiting() == sent() == []


def test_retrieval_appends_sums_and_deduplicates_afresh_for_each_question(threadkeep):
    threadkeep.script(503, "Within 30 days.", "Never.")
    state = threadkeep.send({"question": "What about returns?"}, agent="retrieval")
    assert (len(state["passages"]), state["searched"], state["pages"]) == (3, 5, ["returns", "holidays"])
    assert all(passage in threadkeep.requests[-1]["messages"][-1]["content"] for passage in state["passages"])
    assert state["answer"] == "Within 30 days."

    state = threadkeep.send({"question": "And gift cards?"}, agent="retrieval")
    assert state["passages"] == ["Gift cards never expire."]
    assert (state["searched"], state["pages"]) == (5, ["gifts"])


def test_retrieval_without_a_question_says_what_it_needs(threadkeep):
    with pytest.raises(AssertionError, match="needs a question"):
        threadkeep.send({}, agent="retrieval")


def test_routing_escalates_a_lost_parcel_among_parallel_calls_and_not_again_later(threadkeep, sent):
    threadkeep.script([call("track", number="P2"), call("track", number="P1")])
    assert "lost P2." in said(threadkeep.send("Where are my parcels?", agent="routing"))

    threadkeep.script(call("track", number="P9"), call("track", number="P1"), "On its way.")
    assert said(threadkeep.send("And the others?", agent="routing")) == "On its way."
    assert sent() == [{"kind": "ticket", "parcels": ["P2"]}]


@pytest.mark.parametrize(
    ("pay", "status", "last"), [(True, "ordered", "charge"), (False, "cancelled", "release")]
)
def test_subgraph_asks_and_holds_the_item_once(threadkeep, sent, pay, status, last):
    threadkeep.send({"item": "a lamp"}, agent="subgraph")
    assert threadkeep.waiting()[0]["value"] == {"question": "Pay for a lamp?"}
    assert threadkeep.decide({"pay": pay})["status"] == status
    assert [line["kind"] for line in sent()] == ["hold", last]
