"""Sharing an assistant, and the fields of a thread that clients may ask for."""

from datetime import datetime, timedelta

import pytest

ROOT, BOB = ({"Authorization": f"Bearer {name}"} for name in ("root", "bob"))
SETTINGS = {"step": "review", "api_key": "only-for-the-graph"}


@pytest.fixture
def anns(server, threadkeep_only):
    """The path of an assistant of Ann's, in its second version."""
    made = server.post("/assistants", {"graph_id": "shows_settings", "context": {"draft": "private"}})
    path = f"/assistants/{made['assistant_id']}"
    server.http.patch(path, json={"context": SETTINGS}).raise_for_status()
    yield path
    server.http.delete(path, headers=ROOT)


def test_everyone_finds_and_runs_a_shared_assistant_until_that_is_taken_back(server, client, anns):
    key = anns.rpartition("/")[2]

    def bob_finds_it():
        listed = key in [one["assistant_id"] for one in client.assistants.search(limit=1000, headers=BOB)]
        ran = server.http.post("/runs/wait", json={"assistant_id": key, "input": {}}, headers=BOB)
        return [listed, server.http.get(anns, headers=BOB).status_code, ran.status_code]

    assert bob_finds_it() == [False, 404, 404]
    shared = server.http.patch(anns, json={"shared": True}, headers=ROOT).json()
    assert (shared["shared"], shared["version"]) == (True, 2)
    assert bob_finds_it() == [True, 200, 200]
    told = client.runs.wait(None, key, input={}, headers=BOB)["seen"]["configurable"]
    assert told.items() >= {**SETTINGS, "user_id": "bob"}.items()
    assert [one["context"] for one in client.assistants.get_versions(key, headers=BOB)] == [
        {"step": "review"}
    ]

    assert server.http.patch(anns, json={"name": "Desk"}, headers=ROOT).json()["shared"]
    assert server.http.post(f"{anns}/latest", json={"version": 2}, headers=ROOT).json()["shared"]
    server.http.patch(anns, json={"shared": False}, headers=ROOT)
    assert bob_finds_it() == [False, 404, 404]


def test_only_an_admin_shares_an_assistant_or_changes_a_shared_one(server, anns):
    assert server.http.patch(anns, json={"shared": True}).status_code == 403
    new = {"graph_id": "echo", "shared": True}
    assert server.http.post("/assistants", json=new).status_code == 403
    made = server.http.post("/assistants", json=new, headers=ROOT).json()
    assert server.get(f"/assistants/{made['assistant_id']}")["shared"]
    assert server.http.delete(f"/assistants/{made['assistant_id']}", headers=ROOT).status_code == 204

    server.http.patch(anns, json={"shared": True}, headers=ROOT)
    thread = server.thread()
    server.wait(thread, anns.rpartition("/")[2], {})
    for user in ({}, BOB):
        tries = [
            server.http.patch(anns, json={"name": "Mine"}, headers=user),
            server.http.patch(anns, json={"shared": False}, headers=user),
            server.http.post(f"{anns}/latest", json={"version": 1}, headers=user),
            server.http.delete(anns, params={"delete_threads": True}, headers=user),
        ]
        assert [one.status_code for one in tries] == [403] * 4
    assert server.get(f"/threads/{thread}")


def test_a_thread_shows_the_config_of_its_assistant(server, client):
    assistant = client.assistants.create("echo", config={"configurable": {"tone": "dry"}})["assistant_id"]
    thread = server.thread()
    assert client.threads.get(thread)["config"] == {}
    server.wait(thread, assistant, "Hi")
    assert client.threads.get(thread)["config"]["configurable"]["tone"] == "dry"


def test_a_threads_context_has_no_secrets_and_is_never_a_strangers(server, client, anns):
    key = anns.rpartition("/")[2]
    thread = server.thread()
    server.wait(thread, key, {})
    assert client.threads.search(ids=[thread], select=["context"]) == [{"context": {"step": "review"}}]
    assert client.threads.create(metadata={"assistant_id": key}, headers=BOB)["context"] == {}


def test_a_thread_stops_showing_an_assistant_that_is_no_longer_shared(server, client, anns):
    server.http.patch(anns, json={"shared": True}, headers=ROOT)
    thread = client.threads.create(headers=BOB)["thread_id"]
    client.runs.wait(thread, anns.rpartition("/")[2], input={}, headers=BOB)
    assert client.threads.get(thread, headers=BOB)["context"] == {"step": "review"}
    server.http.patch(anns, json={"shared": False}, headers=ROOT)
    server.http.patch(anns, json={"context": {"draft": "private again"}}).raise_for_status()
    assert client.threads.get(thread, headers=BOB)["context"] == {}


def test_a_threads_time_limit_is_shown_when_it_is_asked_for(client, threadkeep_only):
    thread = client.threads.create(ttl={"ttl": 90, "strategy": "keep_latest"})
    assert "ttl" not in client.threads.get(thread["thread_id"])
    ttl = client.threads.get(thread["thread_id"], include=["ttl"])["ttl"]
    ends = datetime.fromisoformat(thread["updated_at"]) + timedelta(minutes=90)
    assert abs(datetime.fromisoformat(ttl.pop("expires_at")) - ends) < timedelta(seconds=30)
    assert ttl == {"strategy": "keep_latest", "ttl_minutes": 90}
    assert client.threads.get(client.threads.create()["thread_id"], include=["ttl"])["ttl"] is None


def test_an_update_can_ask_for_no_reply(server, client):
    thread = server.thread()
    assert client.threads.update(thread, metadata={"title": "New"}, return_minimal=True) is None
    assert client.threads.get(thread)["metadata"]["title"] == "New"


def test_a_thread_whose_run_failed_tells_why(server, client):
    thread = server.thread()
    failure = server.wait(thread, "calls", {"job": "missing"})["__error__"]
    assert client.threads.get(thread)["error"]["error"] == failure["error"] == "KeyError"
    server.wait(thread, "calls", {"job": "nest", "given": 0})
    assert client.threads.get(thread)["error"] is None
