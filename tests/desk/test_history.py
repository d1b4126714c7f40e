"""A call is held against those before it: on other branches, by `unique`, and by `totals`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from desk.driver import APPROVE, Case, new_order, payments

strict = pytest.mark.parametrize("graph", ["strict"])


@pytest.mark.parametrize(
    ("graph", "name", "amount"), [("desk", "refund", 50), ("node", "refund", 50), ("strict", "note", 50)]
)
def test_regenerating_asks_before_it_pays_again_and_says_when_the_first_call_ran(case, name, amount):
    case.run(f"{name} A {amount}")
    case.run(checkpoint=case.first_checkpoint())

    [reason] = case.question["value"]["reasons"]
    assert (case.paid, reason["type"]) == ([amount], "repeat")
    assert reason["started_at"][:19].replace("T", " ") in case.question["value"]["description"]
    case.answer(APPROVE, "fay" if name == "refund" else "ann")
    assert case.paid == [amount] * 2


def test_editing_and_resending_a_message_tells_the_approver_of_the_first_payment(case):
    case.run("hello")
    start = case.get("/state")["checkpoint"]
    case.run("refund A 500")
    case.answer(APPROVE)
    case.run("please: refund a 500.0", checkpoint=start)
    assert (case.paid, case.reasons) == ([500], ["rule", "repeat"])


def test_a_payment_whose_run_was_rolled_back_is_not_forgotten(case):
    order = case.roll_back("refund {} 50")
    case.run(f"refund {order} 50")
    assert (case.paid, case.reasons) == ([50], ["repeat"])


@pytest.mark.parametrize(("graph", "name"), [("desk", "look"), ("strict", "look")])
def test_regenerating_a_search_does_not_pause(case, name):
    case.run(f"{name} A 1")
    case.run(checkpoint=case.first_checkpoint())
    assert (case.paid, case.questions) == ([1, 1], [])


@pytest.mark.parametrize("graph", ["desk", "node"])
def test_the_same_call_twice_in_one_conversation_is_two_calls(case):
    case.run("refund A 50, refund A 50")
    case.run("refund A 50")
    assert (case.paid, case.questions) == ([50] * 3, [])


def test_a_call_that_was_declined_may_be_regenerated_but_one_that_crashed_asks(server):
    declined, crashed = Case(server), Case(server)
    for case, order in [(declined, "declined"), (crashed, "crash")]:
        case.run(f"refund {order} 50")
        case.run(checkpoint=case.first_checkpoint())
    assert (declined.questions, crashed.paid, crashed.reasons) == ([], [50], ["repeat"])


@strict
def test_a_unique_value_asks_on_any_thread_even_after_the_first_is_deleted(server, case):
    order = new_order()
    case.run(f"credit {order} 10")
    case.delete()

    other = Case(server, "strict", "bea")
    other.run(f"credit {order.upper()} 20, credit {new_order()} 30")

    assert (other.paid, other.reasons) == ([30], ["unique"])
    assert case.id not in str(other.question)
    other.answer(APPROVE)
    assert other.paid == [30, 20]


def test_an_approver_who_was_not_told_of_a_payment_made_meanwhile_is_asked_again(server):
    order, cases = new_order(), [Case(server, "strict") for _ in range(2)]
    for case in cases:
        case.run(f"credit {order} 500")
    for case in cases:
        case.answer(APPROVE)
    assert (cases[0].paid, cases[1].paid, cases[1].reasons) == ([500], [], ["unique"])


def test_an_edit_onto_an_order_that_was_paid_asks_again(server):
    order, first, second = new_order(), Case(server, "strict"), Case(server, "strict")
    first.run(f"credit {order} 10")
    second.run(f"credit {new_order()} 500")
    second.answer(
        {"type": "edit", "edited_action": {"name": "credit", "args": {"order": order, "amount": 5}}}
    )
    assert (second.paid, second.reasons, second.question["value"]["args"]["amount"]) == ([], ["unique"], 5)
    second.answer(APPROVE)
    assert second.paid == [5]


def test_totals_and_unique_hold_across_parallel_calls_threads_and_replicas(server, serve):
    replicas, order = [server, serve(like=server)], new_order()
    cases = [Case(replicas[number % 2], "strict", "bea") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda case: case.run(f"tip A 100, tip B 100, credit {order} 1"), cases))

    assert sorted(amount for case in cases for amount in case.paid) == [1, 100, 100]
    for case in cases:
        case.delete()
    later, another_user = Case(server, "strict", "bea"), Case(server, "strict", "gus")
    for case in (later, another_user):
        case.run("tip C 51")
    [reason] = later.question["value"]["reasons"]
    assert (later.paid, another_user.paid, reason["so_far"], reason["above"]) == ([], [51], 200, 250)
    assert later.try_answer(APPROVE).status_code == 403
    later.answer(APPROVE)
    assert later.paid == [51]


@strict
def test_a_total_leaves_out_what_is_known_not_to_have_happened_and_what_is_too_old(server, case):
    for order in ["declined", "crash", "negative"]:
        case.run(f"tip {order} {-100 if order == 'negative' else 100}")
    case.run("tip rejected 100")
    assert case.question["value"]["reasons"][0]["so_far"] == 200
    case.answer({"type": "reject"})
    case.run("tip A 50")
    assert case.questions == []

    server.sql("UPDATE counted_calls SET started_at = now() - interval '25h' WHERE thread_id = %s", [case.id])
    case.run("tip B 250")
    assert case.paid == [100, -100, 50, 250]


@strict
def test_a_total_of_calls_can_refuse(case):
    case.run("voucher A 1, voucher B 1, voucher C 1")
    [refusal] = [text for text in case.results if text.startswith("Not run")]
    assert (len(case.paid), case.questions) == (2, [])
    assert "total of calls within 1h to 3, above the limit of 2" in refusal


@strict
def test_amounts_add_up_exactly_and_one_that_cannot_be_judged_asks(server, case):
    case.run("bonus A 0.1, bonus B 0.2")
    assert (sorted(case.paid), case.questions) == ([0.1, 0.2], [])
    other = Case(server, "strict", "bea")
    other.run("bonus C 0.1")
    assert (other.reasons, "0.3" in str(other.question["value"])) == (["total"], False)
    case.run("bonus C null")
    assert case.reasons == ["unclear"]
    assert [line for line in payments(server) if line["amount"] is None] == []


@strict
def test_a_policys_functions_can_learn_the_user_and_the_thread(server, case):
    case.run("personal A 10")
    assert "no order of ann" in case.results[0]
    case.run(f"personal ann-{case.id} 500")
    assert case.question["value"]["facts"] == {"thread": case.id}

    trusted = Case(server, "strict", "bea")
    trusted.run(f"personal bea-{trusted.id} 500")
    assert trusted.paid == [500]
