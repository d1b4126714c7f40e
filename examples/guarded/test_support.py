"""Run it with `pytest`. The model is scripted, but the tools really run: see payments.log."""

import pytest

from threadkeep.testing import Harness, ServerRefused, call


def test_a_small_refund_is_paid_at_once(threadkeep: Harness) -> None:
    threadkeep.script(call("refund", order="A1", amount=40), "It is on its way.")
    state = threadkeep.send("The lamp is broken")

    assert threadkeep.effects("refund") == [{"order": "A1", "amount": 40}]
    assert state["messages"][-1]["content"] == "It is on its way."


def test_a_large_refund_that_is_rejected_pays_nothing(threadkeep: Harness) -> None:
    threadkeep.script(call("refund", order="B2", amount=900), "Sorry, we can't.")
    threadkeep.send("I want my money back for the sofa")

    [approval] = threadkeep.waiting()
    assert approval["value"]["args"] == {"order": "B2", "amount": 900}
    threadkeep.decide("reject")
    assert threadkeep.effects("refund") == []


def test_a_crash_just_after_a_payment_does_not_pay_again(threadkeep: Harness) -> None:
    threadkeep.script(call("refund", order="A1", amount=15), "It is on its way.")
    threadkeep.crash(after="refund")
    threadkeep.send("The bulb was missing")

    [question] = threadkeep.waiting()
    assert question["value"]["type"] == "outcome_unknown"
    threadkeep.decide({"type": "respond", "message": "The bank has it."})
    assert len(threadkeep.effects("refund")) == 1


def test_only_finance_can_approve_a_large_refund(threadkeep: Harness) -> None:
    threadkeep.serve("desk.yaml")
    threadkeep.script(call("refund", order="B2", amount=900), "It is on its way.")
    threadkeep.send("I want my money back for the sofa", user="ann")

    with pytest.raises(ServerRefused, match='needs the role "finance"'):
        threadkeep.decide("approve", user="ann")
    threadkeep.decide("approve", user="fay", roles=["finance"])
    assert threadkeep.effects("refund") == [{"order": "B2", "amount": 900}]
