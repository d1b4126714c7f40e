"""kill -9 in the middle of a side effect. Restarts are slow, so many threads go through the same two."""

import signal

import pytest

from support.model import Hold, Reply
from support.server import until
from tools.driver import APPROVE, edit, signed_in

RETRY = {"type": "retry"}


def is_in_doubt(chat, starts: int) -> bool:
    asked = chat.question["value"]
    return (asked["type"], asked["starts"]) == ("outcome_unknown", starts)


@pytest.mark.timeout(300)
def test_after_a_crash_an_effect_starts_again_only_if_idempotent_or_a_person_says_so(shared_server, new_chat):
    skipped, supplied, idempotent, siblings = (new_chat(shared_server, "agent") for _ in range(4))
    unstored, harmless = (new_chat(shared_server, "agent") for _ in range(2))
    retried = [new_chat(shared_server, graph) for graph in ("agent", "node", "nested_sync")]
    onces = [new_chat(shared_server, graph) for graph in ("once_sync", "once_async")]
    everyone = [skipped, supplied, idempotent, siblings, *retried, *onces]

    def crash() -> None:
        shared_server.kill()
        shared_server.start()

    def lost(tool: str) -> int:
        return sum(one["lost"] for one in shared_server.get("/tool-stats") if one["tool"] == tool)

    lost_before = {name: lost(name) for name in ("upsert", "send_approved")}
    skipped.begin(skipped.call("send"))
    supplied.begin(supplied.call("send"))
    idempotent.begin(idempotent.call("upsert"))
    siblings.begin([siblings.call("step"), siblings.call("send_after_step")])
    for chat in retried:
        chat.play([chat.call("send_approved"), chat.call("pay", amount=1)])
        (chat.at / "edited").mkdir()
        chat.at /= "edited"
        chat.begin_answer(edit("send_approved", at=str(chat.at)))
    for chat in onces:
        chat.start(str(chat.at))
    unstored.begin(unstored.call("send"), durability="exit")
    harmless.begin(Reply("Hello there.", hold=(hold := Hold())), durability="exit")
    hold.wait()
    for chat in [*everyone, unstored]:
        chat.wait_for_log(3 if chat is siblings else 1)
    crash()

    error = shared_server.get(f"{unstored.run}/join")["__error__"]
    assert (error["error"], len(unstored.log)) == ("WorkerDied", 1)
    assert "after starting send" in error["message"]
    harmless.join()

    idempotent.wait_for_log(2)
    idempotent.open_gate()
    for chat in everyone:
        chat.join()
    assert (idempotent.heard, len(set(idempotent.log))) == (["upsert done"], 1)

    assert skipped.try_answer(APPROVE).status_code == 422
    skipped.answer({"type": "skip"})
    assert "may have happened" in skipped.heard[0]
    supplied.answer({"type": "respond", "message": "sent at noon"})
    assert (supplied.heard, len(supplied.log), len(skipped.log)) == (["sent at noon"], 1, 1)
    siblings.say("Forget it.")
    assert (siblings.outcomes, len(siblings.log)) == (["ok", "unknown"], 3)
    assert [lost(name) - before for name, before in lost_before.items()] == [1, 3]

    # One retry pays for one start: the answer is sent again after the second crash, and must not count twice.
    for chat in [*retried, *onces]:
        assert is_in_doubt(chat, starts=1)
        chat.begin_answer(RETRY)
        chat.wait_for_log(2)
    crash()

    for chat in [*retried, *onces]:
        chat.join()
        assert is_in_doubt(chat, starts=2)
        assert len(chat.log) == 2
        chat.open_gate()
        chat.answer(RETRY)
    for chat in retried:
        assert chat.outcomes == ["ok", "ok"]
        assert "A reviewer changed the arguments" in chat.heard[0]
        assert (chat.at.parent / "log").read_text() == "pay 1\n"
    for chat in onces:
        chat.answer("no")
        assert chat.messages[-1]["content"] == "receipt no"
    for chat in [*retried, *onces]:
        assert (len(chat.log), len(set(chat.log))) == (3, 1)


@pytest.mark.optin
def test_a_frozen_worker_that_lost_its_run_does_not_start_the_call_on_waking(own_server, serve, new_chat):
    chat = new_chat(own_server, "agent")
    chat.begin(chat.call("send_checked"))
    until((chat.at / "checking").exists)
    own_server.process.send_signal(signal.SIGSTOP)
    chat.open_gate()
    chat.server = serve(like=own_server)
    chat.server.http.headers.update(signed_in("ann"))
    chat.join()

    # It wakes just short of the call, and a graceful stop waits for whatever it then does.
    own_server.stop()

    assert (chat.outcomes, len(chat.log)) == (["ok"], 1)
