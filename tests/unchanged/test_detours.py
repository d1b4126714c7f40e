"""However a graph's code gets to a tool, the call is judged, and nothing is repeated on the way."""

import pytest

from desk.driver import APPROVE, Case, new_order
from unchanged.hosting import DETOURS, paid_for


@pytest.mark.parametrize("graph", DETOURS)
def test_a_pause_that_the_graphs_code_catches_or_absorbs_is_asked_all_the_same(server, case):
    case.run(f"refund {(order := new_order())} 500")
    assert (paid_for(server, order), case.question["value"]["name"]) == ([], "refund")
    case.answer(APPROVE)
    assert (paid_for(server, order), case.questions) == ([500], [])


@pytest.mark.parametrize("graph", ["nested"])
def test_a_tool_that_is_safe_to_repeat_may_wait_for_an_inner_calls_approval(case):
    case.run("carefully A 10, carefully B 500")
    assert (case.paid, case.question["value"]["name"]) == ([10], "refund")
    case.answer(APPROVE)
    assert (case.paid, case.results[1]) == ([10, 500], "paid 500.0 for B")


@pytest.mark.parametrize("graph", ["nested"])
@pytest.mark.parametrize(("message", "paid"), [("close_order A 500", [0]), ("refund A 50", [])])
def test_an_inner_call_is_refused_if_its_approval_would_repeat_the_outer_tool(case, message, paid):
    case.run(message)
    assert (case.paid, case.questions) == (paid, [])
    assert f"would start {message.split()[0]} again" in case.results[0]


@pytest.mark.parametrize("graph", ["opaque"])
def test_an_argument_that_cannot_be_shown_is_not_approved_blindly(case):
    assert "Money, which can't be shown" in case.run("hello")["messages"][-1]["content"]
    assert (case.paid, case.questions) == ([], [])


@pytest.mark.parametrize("graph", ["polling"])
def test_a_nodes_retry_calls_a_tool_without_effects_afresh(case):
    assert case.run("hello")["messages"][-1]["content"] == "Ready."


def test_a_task_that_outlives_its_run_runs_no_restricted_tool_and_harms_no_later_run(server):
    def outcome(graph, message):
        return Case(server, graph).run(message)["messages"][-1]["content"]

    assert outcome("lazy_worker", "look A 1") == outcome("plain_lazy_worker", "look A 1") == "paid 1.0 for A"
    assert "after its node had ended" in outcome("lazy_worker", "refund A 500")
