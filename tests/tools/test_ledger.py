"""The ledger, short of a crash of the server."""

import json
from uuid import UUID

import pytest

from support.model import call
from support.server import until
from tools.driver import APPROVE, edit

both_graphs = pytest.mark.parametrize("graph", ["agent", "node"])


def fork(chat, reply):
    as_node = "think" if chat.graph == "node" else "model"
    chat.server.post(f"{chat.path}/state", {"values": {"messages": [reply]}, "as_node": as_node})
    chat.start()
    chat.join()


def replay_the_tools(chat):
    history = chat.server.post(f"{chat.path}/history")
    before = [state for state in history if "tools" in state["next"]][-1]
    chat.start(checkpoint_id=before["checkpoint"]["checkpoint_id"])
    chat.join()


def test_each_mcp_call_carries_its_own_idempotency_key(chat):
    chat.play([chat.call("shop__order", quantity=1) for _ in range(2)])
    assert len(set(map(UUID, chat.log))) == 2


@pytest.mark.parametrize("graph", ["unguarded"])
def test_an_mcp_server_is_told_the_user_and_nothing_that_a_caller_makes_up(chat):
    made_up = {"idempotency_key": "x", "pause_timeout": "x", "__threadkeep_idempotency_key": "x"}
    chat.start("Go.", config={"configurable": {**made_up, "user_id": "bob"}})
    chat.join()
    assert json.loads(chat.messages[-1]["content"]) == {"threadkeep/user": "ann"}


def test_a_call_lost_with_its_mcp_server_pauses_for_a_person(chat):
    chat.play(chat.call("shop__die"))
    assert chat.question["value"]["type"] == "outcome_unknown"
    chat.answer({"type": "skip"})
    assert (chat.outcomes, chat.log) == (["unknown"], ["die"])
    counted = [one for one in chat.server.get("/tool-stats") if one["tool"] == "shop__die"][-1]
    assert counted["calls"] == counted["failures"] == counted["lost"] > 0
    until(lambda: '"ready"' in chat.server.http.get("/mcp-servers").text)


def test_continuing_a_cancelled_run_does_not_repeat_a_call_that_had_started(chat):
    chat.begin(chat.call("send"))
    chat.wait_for_log(1)
    chat.cancel()
    chat.start()
    chat.join()
    assert (chat.question["value"]["type"], len(chat.log)) == ("outcome_unknown", 1)


def test_continuing_after_a_cancel_asks_what_came_of_an_approved_call_and_not_for_approval(chat):
    chat.play(chat.call("send_approved"))
    chat.begin_answer(APPROVE)
    chat.wait_for_log(1)
    chat.cancel()
    chat.start()
    chat.join()
    assert (chat.question["value"]["type"], len(chat.log)) == ("outcome_unknown", 1)


@both_graphs
def test_a_replay_repeats_a_call_that_failed_but_not_one_that_had_its_effect(chat):
    chat.play([chat.call("pay", amount=1), chat.call("step", fail=True)])
    replay_the_tools(chat)
    assert (chat.outcomes, chat.log.count("pay 1"), chat.log.count("+step")) == (["ok", "failed"], 1, 2)


def test_a_replay_asks_for_approval_again_and_says_if_the_call_has_run(chat):
    chat.play(chat.call("pay", amount=500))
    chat.answer({"type": "reject"})
    replay_the_tools(chat)
    assert "problem" not in chat.question["value"]
    chat.answer(APPROVE)

    replay_the_tools(chat)

    assert ("already run" in chat.question["value"]["problem"], chat.log) == (True, ["pay 500"])
    chat.answer(APPROVE)
    assert chat.log == ["pay 500"] * 2


@both_graphs
def test_on_a_fork_an_edited_call_in_doubt_asks_and_keeps_its_arguments_and_key(chat):
    chat.play(call("send_approved", at="nowhere"))
    chat.begin_answer(edit("send_approved", at=str(chat.at)))
    chat.wait_for_log(1)
    chat.cancel()
    chat.open_gate()

    fork(chat, chat.messages[-1])

    assert (chat.question["value"]["type"], len(chat.log)) == ("outcome_unknown", 1)
    chat.answer({"type": "retry"})
    assert (chat.outcomes, len(chat.log), len(set(chat.log))) == (["ok"], 2, 1)


@pytest.mark.parametrize("graph", ["node"])
def test_editing_a_paused_call_in_the_state_does_not_repeat_its_finished_sibling(chat):
    chat.play([chat.call("pay", amount=1), chat.call("pay", amount=500)])
    reply = chat.messages[-1]
    reply["tool_calls"][1]["args"]["amount"] = 2
    fork(chat, reply)
    assert (chat.heard, chat.log) == (["paid 1", "paid 2"], ["pay 1", "pay 2"])


@pytest.mark.parametrize("graph", ["once_sync", "once_async"])
def test_once_returns_its_stored_result_on_a_resume_and_runs_anew_in_a_later_step(chat):
    chat.open_gate()
    for visits in (1, 2):
        chat.say(str(chat.at))
        chat.answer("no")
        assert (chat.messages[-1]["content"], len(chat.log), len(set(chat.log))) == (
            "receipt no",
            visits,
            visits,
        )


@pytest.mark.parametrize("graph", ["once_async"])
def test_naming_the_latest_checkpoint_does_not_make_once_run_again(chat):
    chat.start(str(chat.at))
    chat.wait_for_log(1)
    chat.cancel()
    chat.open_gate()
    chat.start(checkpoint=chat.state["checkpoint"])
    chat.join()
    assert (chat.question["value"]["type"], len(chat.log)) == ("outcome_unknown", 1)

    chat.start(checkpoint=chat.state["checkpoint"], command={"resume": {"type": "skip"}})
    chat.join()
    assert (chat.question["value"], len(chat.log)) == ("Anything else?", 1)


@pytest.mark.parametrize("graph", ["once_failing"])
def test_once_raises_the_same_failure_on_a_resume_without_running_again(chat):
    chat.open_gate()
    chat.say(str(chat.at))
    chat.answer("no")
    assert "ValueError" in chat.messages[-1]["content"]
    assert len(chat.log) == 1
