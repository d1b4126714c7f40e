"""The ledger, short of a crash of the server."""

from uuid import UUID

import pytest

from support.server import until


def test_each_mcp_call_carries_its_own_idempotency_key(chat):
    chat.play([chat.call("shop__order", quantity=1) for _ in range(2)])
    assert len(set(map(UUID, chat.log))) == 2


def test_a_call_lost_with_its_mcp_server_pauses_for_a_person(chat):
    chat.play(chat.call("shop__die"))
    assert chat.question["value"]["type"] == "outcome_unknown"
    chat.answer({"type": "skip"})
    assert (chat.outcomes, chat.log) == (["unknown"], ["die"])
    until(lambda: '"ready"' in chat.server.http.get("/mcp-servers").text)


def test_continuing_a_cancelled_run_does_not_repeat_a_call_that_had_started(chat):
    chat.begin(chat.call("send"))
    chat.wait_for_log(1)
    chat.cancel()
    chat.start()
    chat.join()
    assert (chat.question["value"]["type"], len(chat.log)) == ("outcome_unknown", 1)


def test_a_replay_from_an_earlier_checkpoint_is_a_new_call_with_a_new_key(chat):
    chat.open_gate()
    chat.play(chat.call("send"))
    history = chat.server.post(f"{chat.path}/history")
    [before] = [state for state in history if state["next"] == ["tools"]]
    chat.start(checkpoint_id=before["checkpoint"]["checkpoint_id"])
    chat.join()
    assert len(set(chat.log)) == 2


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


@pytest.mark.parametrize("graph", ["once_failing"])
def test_once_raises_the_same_failure_on_a_resume_without_running_again(chat):
    chat.open_gate()
    chat.say(str(chat.at))
    chat.answer("no")
    assert "ValueError" in chat.messages[-1]["content"]
    assert len(chat.log) == 1
