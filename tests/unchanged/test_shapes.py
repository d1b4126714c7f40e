"""Approvals and the ledger hold for each shape of graph, from outside."""

import pytest

from desk.driver import APPROVE, Case, as_user, new_order
from support.server import until
from unchanged.hosting import IN_TURN, PARALLEL, files, paid_for

REJECT = {"type": "reject"}


def about(case, amount):
    [question] = [one for one in case.questions if one["value"]["args"]["amount"] == amount]
    return question


@pytest.mark.parametrize(
    ("graph", "first"),
    [*((name, first) for name in PARALLEL for first in (500, 600)), *((name, 500) for name in IN_TURN)],
)
def test_of_three_calls_one_is_free_one_approved_and_one_rejected(server, case, first):
    order, decisions = new_order(), {500: APPROVE, 600: REJECT}
    case.run(f"refund {order} 10, refund {order} 500, refund {order} 600")
    assert paid_for(server, order) == [10]
    assert case.try_answer(APPROVE, question=about(case, first)).status_code == 403

    for amount in (first, 1100 - first):
        values = case.answer(decisions[amount], question=about(case, amount))

    results = str([message["content"] for message in values["messages"] if message["type"] == "tool"])
    places = [results.index(text) for text in ("paid 10.0", "paid 500.0", "Rejected")]
    assert (paid_for(server, order), places, case.questions) == ([10, 500], sorted(places), [])
    assert {entry["result"]["outcome"] for entry in case.entries()} == {"ok", "rejected"}


def test_after_a_crash_inside_a_tool_no_shape_pays_again_unasked(serve, model, shapes):
    server = serve(files(), env={"TEST_MODEL_URL": model.url, "THREADKEEP_LEASE": "1s"})
    # Its tool blocks the server's loop, so it must be the last to start.
    shapes = sorted([*shapes, "own_thread"], key=lambda name: name == "invoke_in_async")
    cases = {name: (Case(server, name), new_order(), f"stuck{new_order()}") for name in shapes}
    # It has paid by the time that its graph is cut off, so going on from there would pay again.
    reporting, report = Case(server, "nested"), f"stuck{new_order()}"
    reporting.run(f"pay_and_report {report} 500")
    answer = {"assistant_id": "nested", "command": {"resume": APPROVE}}
    runs = {"nested": f"/runs/{reporting.post('/runs', answer, 'fay').json()['run_id']}"}
    until(lambda: len(reporting.paid) == 2)
    for name, (case, done, stuck) in cases.items():
        # Only a direct call has ended for certain by the time that the next one starts.
        runs[name] = case.start(
            f"refund {done} 1, refund {stuck} 2" if name in IN_TURN else f"refund {stuck} 2"
        )
        until(lambda stuck=stuck: paid_for(server, stuck), what=f"{name} to pay")

    server.kill()
    for _, _, stuck in cases.values():
        (server.folder / f"{stuck}.open").touch()
    server.start()

    reporting.get(f"{runs['nested']}/join")
    assert (reporting.question["value"]["name"], reporting.paid) == ("pay_and_report", [500, 0])
    for number, (name, (case, done, stuck)) in enumerate(cases.items()):
        case.get(f"{runs[name]}/join")
        asked = case.question
        assert (asked["value"]["type"], asked["value"]["name"]) == ("outcome_unknown", "refund"), name
        assert (asked["required_role"], paid_for(server, stuck)) == ("finance", [2]), name
        decision = {"type": "retry"} if number % 2 else {"type": "respond", "message": "It was paid."}
        assert case.answer(decision)["messages"][-1]["content"] == "Done.", name
        assert paid_for(server, done, stuck) == [1] * (name in IN_TURN) + [2] * (1 + number % 2), name


@pytest.mark.parametrize("graph", ["tool_node", "agent", "invoke", "gather", "subgraph", "subagent"])
def test_an_edit_runs_as_edited(server, case):
    case.run("refund A 500")
    case.answer({"type": "edit", "edited_action": {"name": "refund", "args": {"order": "B", "amount": 7}}})
    assert (case.paid, case.results[0].endswith("paid 7.0 for B")) == ([7], True)


@pytest.mark.parametrize("graph", ["tool_node", "gather"])
def test_the_calls_of_one_reply_are_answered_together_in_their_order(case):
    case.run("refund A 300, refund B 400, refund C 500")
    case.answer({"decisions": [REJECT, APPROVE, REJECT]})
    assert case.paid == [400]


@pytest.mark.parametrize("graph", ["tool_node", "agent", "invoke", "gather"])
def test_equal_calls_are_each_their_own_until_the_reply_is_regenerated(case):
    case.run("refund A 50, refund A 50")
    case.run("refund A 50")
    assert (case.paid, case.questions) == ([50] * 3, [])
    case.run(checkpoint=case.first_checkpoint())
    assert case.paid == [50] * 3
    assert {one["value"]["reasons"][0]["type"] for one in case.questions} == {"repeat"}


@pytest.mark.parametrize("graph", ["subagent"])
def test_subagents_in_one_node_each_go_on_from_their_own_checkpoint(case):
    case.run("refund A 10;refund B 500;refund C 600")
    for amount in (600, 500):
        case.answer(question=about(case, amount))
    assert case.results == ["paid 10.0 for A", "paid 500.0 for B", "paid 600.0 for C"]
    assert case.paid == [10, 600, 500]


@pytest.mark.parametrize("graph", ["both"])
def test_a_guard_in_the_graphs_code_takes_the_files_policy_too_and_asks_once(case):
    case.run("refund A 500")
    assert case.question["required_role"] == "finance"
    case.answer(APPROVE)
    assert (case.paid, len(case.entries())) == ([500], 1)


@pytest.mark.parametrize("graph", ["invoke", "tool_node"])
def test_a_new_message_hears_what_came_of_each_open_call(case):
    case.run("refund A 10, refund B 500")
    case.run("hello")
    assert [text[:7] for text in case.results] == ["paid 10", "Not run"]


@pytest.mark.parametrize("graph", ["tool_node"])
def test_the_calls_are_in_the_statistics_once(server, case):
    case.run("voucher A 1, refund B 500")
    case.answer(APPROVE)
    periods = server.http.get("/tool-stats", headers=as_user("root")).json()
    assert sum(one["calls"] for one in periods if one["tool"] == "voucher") == 1
