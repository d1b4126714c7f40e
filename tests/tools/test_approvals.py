"""The tool's side of an approval."""

import jsonschema
import pytest

from support.model import Call, call
from support.server import until
from tools.driver import APPROVE, edit, signed_in

both_graphs = pytest.mark.parametrize("graph", ["agent", "node"])


@pytest.mark.parametrize("graph", ["agent", "node", "nested_sync"])
def test_only_a_call_that_meets_the_condition_waits_for_approval(chat):
    large = chat.call("pay", amount=500)
    chat.play(chat.call("pay", amount=100), large)
    asked = chat.question["value"]
    assert (asked["type"], asked["name"], asked["tool_call_id"]) == ("tool_approval", "pay", large.id)
    assert (asked["args"]["amount"], chat.log) == (500, ["pay 100"])

    chat.answer(APPROVE)

    assert (chat.heard, chat.log) == (["paid 100", "paid 500"], ["pay 100", "pay 500"])


def test_a_number_in_quotes_does_not_get_round_the_condition(chat):
    chat.play(chat.call("pay", amount="500"))
    assert (chat.question["value"]["name"], chat.log) == ("pay", [])


def test_an_approval_rule_that_raises_asks(chat):
    (chat.at / "price").write_text("5")
    chat.play(chat.call("buy"))
    assert (chat.question["value"]["name"], chat.log) == ("buy", [])


def test_an_mcp_tool_needs_approval_unless_it_is_read_only(chat):
    chat.play(call("shop__stock", item="tea"), chat.call("shop__clear"))
    assert (chat.outcomes, chat.question["value"]["name"], chat.log) == (["ok"], "shop__clear", [])


def test_a_rejection_reaches_the_model_with_its_reason(chat):
    chat.play(chat.call("pay", amount=500))
    chat.answer({"type": "reject", "message": "too much"})
    assert (chat.outcomes, chat.log) == (["rejected"], [])
    assert "too much" in chat.heard[0]


def test_a_rejection_holds_even_if_the_rule_would_no_longer_ask(chat):
    (chat.at / "price").write_text("5")
    (chat.at / "watched").write_text("yes")
    chat.play(chat.call("buy"))
    (chat.at / "watched").write_text("no")
    chat.answer({"type": "reject"})
    assert (chat.outcomes, chat.log) == (["rejected"], [])


def test_a_response_takes_the_place_of_the_result(chat):
    chat.play(chat.call("pay", amount=500))
    chat.answer({"type": "respond", "message": "paid by hand"})
    assert (chat.heard, chat.outcomes, chat.log) == (["paid by hand"], ["responded"], [])


@both_graphs
def test_an_edit_runs_as_edited_and_the_model_is_told(chat):
    chat.play(chat.call("pay", amount=500))
    chat.answer(edit("pay", at=str(chat.at), amount=200, to={"city": "Oslo"}))
    assert chat.log == ["pay 200"]
    assert '"amount": 200' in chat.heard[0]
    assert chat.results[0]["response_metadata"]["edited_args"]["amount"] == 200


def test_an_edit_outside_the_schema_or_the_limits_gets_422_and_stays_pending(chat):
    chat.play(chat.call("pay", amount=500))
    question, at = chat.question, str(chat.at)
    jsonschema.Draft202012Validator.check_schema(question["response_schema"])
    for wrong in [
        edit("pay", at=at, amount=5000),
        edit("pay", at=at, amount=5, to={"city": 7}),
        edit("buy", at=at, amount=5),
        {**edit("pay", at=at, amount=5), "type": "approve"},
    ]:
        assert chat.try_answer(wrong).status_code == 422
    assert (chat.question["id"], chat.log) == (question["id"], [])


def test_an_edit_that_fails_the_custom_check_asks_again(chat):
    chat.play(chat.call("pay", amount=500))
    chat.answer(edit("pay", at=str(chat.at), amount=13))
    assert "13 is unlucky" in chat.question["value"]["problem"]
    chat.answer(edit("pay", at=str(chat.at), amount=14))
    assert chat.log == ["pay 14"]


def test_an_approval_is_asked_again_each_time_that_the_facts_have_changed(chat):
    (chat.at / "price").write_text("5")
    chat.play(chat.call("buy"))
    for was, now in [("5", "6"), ("6", "5")]:
        assert chat.question["value"]["facts"] == {"price": was}
        (chat.at / "price").write_text(now)
        chat.answer(APPROVE)
        assert (chat.question["value"]["facts"], chat.log) == ({"price": now}, [])
    chat.answer(APPROVE)
    assert chat.log == ["buy"]


def test_a_recheck_that_raises_stops_the_call(chat):
    (chat.at / "price").write_text("5")
    chat.play(chat.call("buy"))
    (chat.at / "price").unlink()
    chat.answer(APPROVE)
    assert (chat.outcomes, chat.log) == (["refused"], [])


def test_an_expired_approval_counts_as_rejected_and_the_agent_goes_on(chat):
    chat.play(chat.call("sign"))
    until(lambda: chat.messages[-1]["content"] == "Done.")
    assert (chat.outcomes, chat.log) == (["rejected"], [])


def test_the_question_carries_the_terms_and_decisions_of_its_policy(chat):
    chat.play(chat.call("countersign"))
    question = chat.question
    assert question["value"]["policy"] == {"role": "lawyer", "not_requester": True, "expires_after": 3600}
    assert question["response_schema"]["properties"]["type"]["enum"] == ["approve", "reject"]


def test_only_someone_who_has_the_role_and_did_not_ask_may_decide(chat):
    def approve_as(user):
        return chat.server.http.post(f"{chat.path}/resume", json={"resume": APPROVE}, headers=signed_in(user))

    chat.play(chat.call("countersign"))
    requester, admin = approve_as("ann"), approve_as("bob")
    assert (requester.status_code, admin.status_code, chat.log) == (403, 403, [])
    assert "other than the requester" in requester.text and "lawyer" in admin.text

    assert approve_as("lee").status_code == 200
    assert chat.heard == ["countersign"]


@both_graphs
def test_parallel_approvals_are_answered_singly_in_any_order(chat):
    chat.play([chat.call("pay", amount=amount) for amount in (101, 1, 102, 103)])
    asked = {question["value"]["args"]["amount"]: question for question in chat.questions}
    assert (sorted(asked), chat.log) == ([101, 102, 103], ["pay 1"])

    chat.answer(APPROVE, asked[103])
    chat.answer({"type": "reject"}, asked[101])
    chat.answer(edit("pay", at=str(chat.at), amount=2), asked[102])

    assert chat.outcomes == ["rejected", "ok", "ok", "ok"]
    assert chat.log == ["pay 1", "pay 103", "pay 2"]


@both_graphs
def test_an_update_sent_with_an_approval_cannot_change_what_runs(chat):
    chat.play(chat.call("pay", amount=500))
    reply = chat.messages[-1]
    reply["tool_calls"][0]["args"]["amount"] = 900
    chat.try_answer(APPROVE, update={"messages": [reply]})
    assert "pay 900" not in chat.log


@both_graphs
def test_a_new_message_in_place_of_an_answer_closes_each_call_truthfully(chat):
    chat.play([chat.call("pay", amount=500), chat.call("pay", amount=1)])
    chat.say("Never mind.")
    assert (sorted(chat.outcomes), chat.log) == (["not_run", "ok"], ["pay 1"])
    assert chat.messages[-1]["content"] == "Done."


@both_graphs
def test_a_new_message_works_while_calls_with_unusable_ids_are_paused(chat):
    arguments = chat.call("pay", amount=500).arguments
    chat.play([Call("pay", arguments, call_id) for call_id in (None, "same", "same")])
    chat.say("Never mind.")
    assert chat.outcomes == ["not_run"] * 3


def test_a_tool_that_interrupts_by_itself_gets_its_answer(chat):
    chat.play(call("ask_colour"))
    chat.answer("green")
    assert chat.heard == ["green"]
