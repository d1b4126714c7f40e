"""`on_message: wait`."""

import pytest

from desk.driver import APPROVE, as_user, new_order
from support.server import until

pytestmark = pytest.mark.parametrize("graph", ["strict"])


def texts(case):
    return [message["content"] for message in case.messages if message["content"]]


@pytest.mark.parametrize("strategy", ["enqueue", "reject", "interrupt", "rollback"])
def test_a_message_waits_for_the_decision_and_then_runs(server, case, strategy):
    case.run("wire A 500")
    asked, page = case.question, case.get("/state")
    made_up = {"type": "tool", "tool_call_id": asked["value"]["tool_call_id"], "content": "Handled."}
    given = {"messages": [made_up, {"type": "human", "content": "any news?"}]}
    run = case.start(given, checkpoint=page["checkpoint"], multitask_strategy=strategy)

    assert (case.get(run)["status"], case.get()["status"], case.question) == ("pending", "interrupted", asked)
    waiting = server.http.post("/threads/search", json={"status": "interrupted"}, headers=as_user("ann"))
    assert case.id in waiting.text
    case.answer(APPROVE)
    case.get(f"{run}/join")

    assert texts(case) == ["wire A 500", "paid 500.0 for A", "Done.", "any news?", "Done."]


def test_messages_that_were_queued_before_the_pause_wait_too_and_keep_their_order(case):
    first, *later = [case.start(text) for text in ("wire A 500, wire B 600", "one", "two")]
    case.get(f"{first}/join")
    for question in case.questions:
        assert [case.get(run)["status"] for run in later] == ["pending"] * 2
        case.answer(APPROVE, question=question)
    case.get(f"{later[-1]}/join")
    assert (sorted(case.paid), texts(case)[-4:]) == ([500, 600], ["one", "Done.", "two", "Done."])


def test_a_message_runs_once_the_approval_has_expired(server, case):
    case.run("brief A 500")
    run = case.start("any news?")
    server.sql("UPDATE approvals SET expires_at = now() WHERE thread_id = %s", [case.id])
    case.get(f"{run}/join")
    assert (case.paid, case.entries()[0]["status"], texts(case)[-2]) == ([], "expired", "any news?")


def test_a_waiting_message_can_be_cancelled_and_leaves_the_approval(case):
    case.run("wire A 500")
    case.post(f"{case.start('never mind')}/cancel?wait=true").raise_for_status()
    case.answer(APPROVE)
    until(lambda: case.get()["status"] == "idle")
    assert (case.paid, "never mind" in texts(case)) == ([500], False)


def test_without_it_a_message_closes_the_approval(case):
    case.run("credit waits-for-nothing 500")
    case.run("any news?")
    assert [entry["status"] for entry in case.entries()] == ["superseded"]


def test_a_question_about_a_lost_call_holds_messages_no_longer_than_its_approval_would(server, case):
    order = f"stuck{new_order()}"
    case.run(f"brief {order} 500")
    run = case.post("/runs", {"assistant_id": "strict", "command": {"resume": APPROVE}}, "fay").json()
    case.wait_for_payment()
    case.post(f"/runs/{run['run_id']}/cancel?wait=true").raise_for_status()
    (server.folder / f"{order}.open").touch()
    case.run()
    asked = case.question
    assert (asked["value"]["type"], asked["holds_messages"]) == ("outcome_unknown", True)
    assert asked["expires_at"] is not None
