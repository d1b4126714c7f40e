"""A data folder that a release made opens in this code."""

import sys

import pytest

from release.client import APPROVE, answer, run_python
from support.model import call

pytestmark = [pytest.mark.optin, pytest.mark.timeout(300)]


def test_the_demos_data_folder_opens_with_its_thread_and_its_notes(release_python, serve, model):
    script = model.script(
        call("notes__add_note", title="trip", text="Pack the charger."),
        call("notes__delete_note", title="groceries"),
        call("notes__list_notes"),
        "It is done.",
    )
    env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused", "THREADKEEP_DEMO_MODEL": "chosen"}
    server = serve(env=env, database=None, start=False)
    server.python = release_python
    thread = server.start().thread()
    [asked] = server.wait(thread, "notes", script.prompt)["__interrupt__"]
    assert asked["value"]["name"] == "notes__delete_note"
    server.stop()

    psql = ["-m", "threadkeep.db.cluster", "psql", "--no-psqlrc", "-Atc", "SELECT thread_id FROM threads"]
    assert run_python(sys.executable, *psql, cwd=server.folder).split() == [thread]

    server.python = sys.executable
    *_, notes, last = answer(server.start(), thread, APPROVE)["messages"]
    assert "trip" in notes["content"] and "groceries" not in notes["content"]
    assert (last["content"], script.requests[-1]["model"]) == ("It is done.", "chosen")
