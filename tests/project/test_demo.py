import os

import pytest

from support.server import Server
from threadkeep.demo.notes_project import load_demo
from threadkeep.demo.offline_model import LABEL, choose_call
from threadkeep.settings.env import Settings


def say(server: Server, text: str) -> str:
    return server.wait(server.thread(), "notes", text)["messages"][-1]["content"]


def test_the_demo_keeps_its_notes_and_a_pending_approval_through_kill_9(serve):
    server = serve()
    assert "offline and rule-based" in server.log

    events = server.stream(server.thread(), "notes", "add a note trip: charger", stream_mode="messages-tuple")
    chunks = [event.data[0] for event in events if event.name == "messages"]
    tokens = [chunk["content"] for chunk in chunks if chunk["type"] == "AIMessageChunk"]
    assert len(tokens) > 3 and "".join(tokens) == f'{LABEL} Added the note "trip".'

    thread = server.thread()
    (interrupt,) = server.wait(thread, "notes", "Delete the groceries note")["__interrupt__"]
    assert interrupt["value"]["name"] == "notes__delete_note"
    server.kill()
    server.start()
    assert "lemons" in say(server, "read groceries")

    answer = server.resume(thread, {"type": "approve"}).json()["messages"][-1]["content"]
    assert answer == f'{LABEL} Deleted the note "groceries".'
    assert say(server, "list my notes") == f"{LABEL} Your notes:\n- welcome\n- ideas\n- trip"
    assert "already a note" in say(server, "add a note Trip: overwritten")


def test_the_demo_uses_a_configured_model(write):
    os.environ.update(OPENAI_BASE_URL="http://127.0.0.1:1/v1", THREADKEEP_DEMO_MODEL="small")
    project, notes = load_demo(Settings())
    assert project.agents["notes"].model.name == "small"
    assert not any("offline" in note for note in notes)


@pytest.mark.parametrize(
    ("request_", "call"),
    [
        ("What notes do I have?", ("list_notes", {})),
        ("show me all my notes", ("list_notes", {})),
        ("What's in the ideas note?", ("read_note", {"title": "ideas"})),
        ('Please remove the note called "to do".', ("delete_note", {"title": "to do"})),
        ("add a note chores: delete old mail", ("add_note", {"title": "chores", "text": "delete old mail"})),
        (
            "remember to call Ann at 12:30",
            ("add_note", {"title": "call Ann at", "text": "call Ann at 12:30"}),
        ),
        ("add a note new: a", ("add_note", {"title": "new", "text": "a"})),
        ("add a note", None),
        ("Hello", None),
    ],
)
def test_the_offline_model_follows_the_first_verb(request_, call):
    assert choose_call(request_) == call
