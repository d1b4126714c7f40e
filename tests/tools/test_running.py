"""Timeouts, caps, order, retries and withdrawal."""

import time

import pytest

from support.model import call, tool_names
from support.server import until
from tools.driver import APPROVE, edit

both_graphs = pytest.mark.parametrize("graph", ["agent", "node"])


@pytest.mark.parametrize("name", ["hang", "stall"])
def test_a_timed_out_call_may_have_happened_and_is_not_repeated_even_by_the_model(chat, name):
    chat.play(chat.call(name), chat.call(name))
    chat.wait_for_log(1)
    assert (chat.outcomes, len(chat.log)) == (["timed_out", "refused"], 1)
    assert "may have happened" in chat.heard[0]
    assert chat.results[0]["response_metadata"]["duration_ms"] > 0


def test_a_call_in_doubt_is_recognised_after_an_edit_and_in_another_spelling(chat):
    chat.play(chat.call("wire", amount=500), chat.call("wire", amount="50", currency="EUR"))
    chat.answer(edit("wire", at=str(chat.at), amount=50))
    assert (chat.outcomes, chat.log) == (["failed", "refused"], ["wire 50"])


def test_the_clock_stops_while_a_person_answers_an_mcp_servers_question(chat):
    chat.begin(call("shop__pick"))
    [asked] = until(lambda: chat.server.get("/approvals", thread_id=chat.id))
    # Outlasting the tool's timeout is the point, and nothing marks the moment.
    time.sleep(2.1)
    chat.answer({"action": "accept", "content": {"colour": "green"}}, {"id": asked["interrupt_id"]})
    chat.join()
    assert chat.heard == ["green"]


def test_a_tool_that_is_not_thread_safe_is_not_entered_while_a_timed_out_call_is_still_in_it(chat):
    chat.play(chat.call("fragile"), chat.call("fragile"))
    chat.wait_for_log(1)
    assert (chat.outcomes, len(chat.log)) == (["timed_out", "not_run"], 1)


@both_graphs
def test_ten_calls_to_a_sync_tool_run_at_once_and_the_rest_wait(chat):
    chat.begin([*(chat.call("send") for _ in range(12)), chat.call("step")])
    until(lambda: "-step" in chat.log and len(chat.log) >= 12)
    assert sum(line.startswith("send") for line in chat.log) == 10
    chat.open_gate()
    chat.join()
    assert chat.heard == ["send done"] * 12 + ["step"]


def test_a_cap_of_one_runs_calls_in_turn(chat):
    chat.play([chat.call("serial") for _ in range(3)])
    assert chat.log == ["+serial", "-serial"] * 3


def test_a_rate_limit_delays_a_call_or_refuses_it_if_the_wait_is_too_long(chat):
    chat.play([chat.call("paced") for _ in range(3)], [chat.call("scarce") for _ in range(3)])
    assert sorted(chat.outcomes[3:]) == ["not_run", "ok", "ok"]
    assert chat.outcomes[:3] == ["ok"] * 3
    assert any("rate limit" in text for text in chat.heard)


@both_graphs
def test_failures_of_any_kind_leave_their_siblings_and_the_server_alone(chat):
    chat.play([*(call("explode", how=how) for how in ("key", "exit", "stop")), call("publish", title="fine")])
    assert chat.outcomes == ["failed", "failed", "failed", "ok"]
    assert chat.heard[0] == "Failed: KeyError: 'key'"


@both_graphs
def test_a_tool_declared_alone_overlaps_with_no_other_call(chat):
    chat.play([chat.call("step"), chat.call("solo"), chat.call("step")])
    at = chat.log.index("+solo")
    assert chat.log[at + 1] == "-solo"
    assert chat.log[:at].count("+step") == chat.log[:at].count("-step")


@both_graphs
def test_a_tool_runs_after_the_one_it_names_and_results_keep_the_calls_order(chat):
    chat.play([chat.call("deploy"), chat.call("step")])
    assert (chat.log, chat.heard) == (["+step", "-step", "+deploy", "-deploy"], ["deploy", "step"])


def test_a_tool_does_not_run_after_one_that_failed(chat):
    chat.play([chat.call("deploy"), chat.call("step", fail=True)])
    assert (chat.outcomes, chat.log) == (["not_run", "failed"], ["+step", "-step"])


@both_graphs
def test_order_holds_across_approvals(chat):
    chat.play([chat.call("release"), chat.call("deploy"), chat.call("pay", amount=500), chat.call("step")])
    assert (chat.question["value"]["name"], chat.log) == ("pay", ["+step", "-step"])
    chat.answer(APPROVE)
    assert chat.question["value"]["name"] == "release"
    chat.answer(APPROVE)
    assert chat.log[2:] == ["pay 500", "+deploy", "-deploy", "+release", "-release"]


def test_tools_that_each_come_after_the_other_run_in_the_models_order(chat):
    chat.play([chat.call("egg"), chat.call("chicken")])
    assert chat.log == ["+egg", "-egg", "+chicken", "-chicken"]


def test_a_transient_failure_of_an_idempotent_tool_is_retried_with_one_key(chat):
    chat.play(chat.call("flaky_idempotent"))
    assert (chat.heard, len(chat.log), len(set(chat.log))) == (["third time lucky"], 3, 1)


def test_a_transient_failure_of_any_other_tool_is_reported_without_its_credentials(chat):
    chat.play(chat.call("flaky_once"))
    assert (chat.outcomes, len(chat.log)) == (["failed"], 1)
    assert "may have happened" in chat.heard[0]
    assert "example.com" in chat.heard[0]
    assert "hunter2" not in str(chat.state)


def test_a_tool_is_withdrawn_after_three_failures_until_the_next_message(chat):
    chat.play(*(call("explode", how=str(number)) for number in range(4)))
    assert all("explode" in tool_names(body) for body in chat.script.requests)
    assert "withdrawn" in chat.script.requests[3]["messages"][-1]["content"]
    assert chat.outcomes == ["failed"] * 3 + ["withdrawn"]
    chat.say("Again.")
    assert "explode" in tool_names(chat.script.requests[-1])


@both_graphs
def test_after_a_cancel_each_call_has_one_result_and_the_next_message_works(chat):
    chat.begin([chat.call("send"), chat.call("step"), chat.call("deploy")])
    # The guard has recorded that step finished by the time that deploy starts.
    until(lambda: "+deploy" in chat.log and any(line.startswith("send") for line in chat.log))
    chat.cancel()
    chat.say("Hello?")
    by_name = {result["name"]: result["content"] for result in chat.results}
    assert (len(chat.results), by_name["step"]) == (3, "step")
    assert "may have happened" in by_name["send"]
    assert chat.messages[-1]["content"] == "Done."


@pytest.mark.parametrize("graph", ["chatter"])
def test_a_model_stream_that_a_cancel_cannot_reach_stops_at_its_next_token(chat):
    chat.start(str(chat.at))
    chat.wait_for_log(1)
    chat.cancel()
    chat.open_gate()
    until(lambda: "over" in chat.log)
    assert chat.log == ["token", "over"]
