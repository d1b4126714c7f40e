"""`get_client()` with no URL, and the SDK's cache, from a project's graphs, routes and lifespan."""

import json
from uuid import uuid4

import pytest

from support.server import until

BOB = {"Authorization": "Bearer bob"}
STRANGER = {"Authorization": "Bearer stranger"}


def result(client, job, given=None, graph="calls", **more):
    return client.runs.wait(None, graph, input={"job": job, "given": given}, **more)["result"]


def test_a_graph_runs_another_as_its_own_user(client):
    found = result(client, "ask_another", headers=BOB)
    told = found["seen"]["configurable"]
    assert (told["langgraph_auth_user_id"], told["langgraph_auth_permissions"]) == ("bob", ["chat"])
    assert client.threads.get(found["thread"], headers=BOB)["status"] == "idle"


def test_a_graph_reaches_only_what_its_user_may(server, client, threadkeep_only):
    anns = server.thread()
    assert result(client, "read_thread", anns) == anns
    assert result(client, "read_thread", anns, headers=BOB) == 404
    assert result(client, "read_without_context", anns) == 401


def test_a_sync_node_calls_from_an_event_loop_of_its_own(client):
    found = result(client, "ask_another", graph="calls_from_sync", headers=BOB)
    assert found["seen"]["configurable"]["user_id"] == "bob"


@pytest.mark.parametrize("graph", ["calls", "calls_from_sync"])
def test_a_graph_gets_another_runs_events_as_they_come(client, graph):
    assert result(client, "stream_another", uuid4().hex, graph) == ["start", "end"]


def test_a_remote_graph_works_on_that_client(client):
    assert result(client, "use_remote_graph") == "You said: Hello"


def test_cancelling_a_run_is_a_disconnect_for_the_run_that_it_waits_for(server, client, threadkeep_only):
    inner = server.thread()
    outer = server.create_run(server.thread(), "calls", {"job": "wait_on", "given": inner})
    until(lambda: client.runs.list(inner, status="running"))
    server.post(f"{outer}/cancel")
    until(lambda: client.runs.list(inner, status="interrupted"))


def test_the_clients_timeout_holds(server, client, threadkeep_only):
    inner = server.thread()
    assert result(client, "time_out", inner) == "timed out"
    until(lambda: client.runs.list(inner, status="interrupted"))


def test_the_users_credentials_are_stored_and_logged_nowhere(server, client, threadkeep_only):
    thread = server.thread()
    events = server.stream(thread, "calls", {"job": "ask_another"}, stream_mode=["debug", "events", "values"])
    shown = json.dumps(
        [[one.data for one in events], client.runs.list(thread), client.threads.get_history(thread)]
    )
    # A field that only the user's record has.
    assert '"team"' not in shown + server.log


def test_a_lifespan_can_wait_for_a_run(server):
    assert server.get("/started")["messages"][-1]["content"] == "You said: Starting"


def test_an_open_route_runs_a_graph_for_someone_who_has_not_signed_in(server):
    assert server.http.get("/ask/shows_settings", headers=STRANGER).json()["thread"]


def test_an_open_route_acts_for_its_caller_and_else_reaches_only_its_own(server, threadkeep_only):
    def count(thread, headers):
        return server.http.get(f"/count/{thread}", headers=headers).json()

    bobs, open_one = (server.http.get("/ask/shows_settings", headers=one).json() for one in (BOB, STRANGER))
    assert (bobs["user"], open_one["user"]) == ("bob", "threadkeep:project")
    assert [count(bobs["thread"], one) for one in (BOB, STRANGER, {})] == [1, 0, 0]
    assert [count(open_one["thread"], one) for one in (BOB, STRANGER)] == [0, 1]
    posing = server.http.post("/threads/search", headers={"Authorization": "Bearer threadkeep:project"})
    assert posing.status_code == 401


def test_the_url_that_a_run_is_told_is_the_servers(server, client):
    assert (
        client.runs.wait(None, "shows_settings", input={})["seen"]["metadata"]["langgraph_api_url"]
        == server.url
    )


def test_the_sdks_cache_keeps_values_and_loads_stale_ones_again(client):
    statuses = [["miss", 1], ["fresh", 1], ["stale", 1]]
    assert result(client, "use_cache", uuid4().hex) == [None, {"sizes": [1, 2]}, statuses, 99]
