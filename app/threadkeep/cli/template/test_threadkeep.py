"""Run it with `pytest`. The model is scripted and the database is thrown away, but the tools really run."""

from threadkeep.testing import Harness, call


def test_a_note_is_deleted_only_after_approval_and_only_once(threadkeep: Harness) -> None:
    threadkeep.script(call("delete_note", title="welcome"), "I deleted it.")
    threadkeep.send("Delete the welcome note")

    [approval] = threadkeep.waiting()
    assert approval["value"]["args"] == {"title": "welcome"}
    assert threadkeep.effects("delete_note") == []

    # The worst moment for a crash: the tool has done its work, and the server doesn't know yet.
    threadkeep.crash(after="delete_note")
    threadkeep.decide("approve")

    # The new server asks a person, instead of running the tool again.
    [question] = threadkeep.waiting()
    assert question["value"]["type"] == "outcome_unknown"
    state = threadkeep.decide("skip")

    assert state["messages"][-1]["content"] == "I deleted it."
    assert threadkeep.effects("delete_note") == [{"title": "welcome"}]
