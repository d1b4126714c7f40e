"""The `http` section: headers, switches, the order of middleware, and the API's description.

On Threadkeep, `closed` is an API process beside a worker that has room for one run.
"""

import json
from uuid import uuid4

import pytest

from patterns.conftest import merged, project_files
from support.server import until

BOB = {"Authorization": "Bearer bob"}
CLOSED = {
    "auth": {
        "disable_studio_auth": True,
        "openapi": {
            "securitySchemes": {"login": {"type": "http", "scheme": "basic"}},
            "security": [{"login": []}],
        },
    },
    "http": {
        "enable_custom_route_auth": True,
        "middleware_order": "auth_first",
        "logging_headers": {"includes": ["x-shop-*"]},
        **{f"disable_{name}": True for name in ("store", "assistants", "webhooks", "mcp", "a2a", "ui")},
    },
}


def changed(config):
    files = project_files()
    return {**files, "langgraph.json": json.dumps(merged(json.loads(files["langgraph.json"]), config))}


@pytest.fixture(scope="module")
def closed(request, serve_either, on_langgraph_dev, model):
    env = {"MODEL_URL": model.url, "NO_RUN_AT_START": "1", "THREADKEEP_ROLE": "api"}
    servers = [serve_either(changed(CLOSED), env=env)]
    if not on_langgraph_dev:
        one_place = {"THREADKEEP_ROLE": "worker", "THREADKEEP_MAX_ACTIVE_RUNS": "1"}
        servers.append(request.getfixturevalue("serve_session")(like=servers[0], env=one_place))
        servers[0].worker = servers[1]
    yield servers[0]
    for server in servers:
        server.kill()


def result(server, job, given=None, graph="calls"):
    return server.wait(server.thread(), graph, {"job": job, "given": given})["result"]


def test_the_chosen_headers_reach_the_graph_and_beat_the_body(client):
    headers = {"X-Shop-Id": "7", "x-shop-private-note": "no", "x-other": "no"}
    told = client.runs.wait(
        None, "shows_settings", input={}, config={"configurable": {"x-shop-id": "8"}}, headers=headers
    )["seen"]["configurable"]
    assert {name: value for name, value in told.items() if name.startswith("x-")} == {"x-shop-id": "7"}


@pytest.mark.parametrize(
    ("answerer", "expected"),
    [
        ({}, {"x-shop-id": "8", "x-shop-token": "fresh"}),
        ({"Authorization": "Bearer root"}, {"x-shop-id": "7"}),
    ],
)
def test_an_answers_headers_reach_only_a_run_of_the_same_user(server, threadkeep_only, answerer, expected):
    path, body = f"/threads/{server.thread()}/runs/wait", {"assistant_id": "asks_then_shows"}
    server.http.post(path, json={**body, "input": {}}, headers={"x-shop-id": "7"})
    headers = {**answerer, "x-shop-id": "8", "x-shop-token": "fresh"}
    told = server.http.post(path, json={**body, "command": {"resume": "yes"}}, headers=headers).json()["seen"]
    for settings in (told["configurable"], told["context"]):
        assert {name: value for name, value in settings.items() if name.startswith("x-")} == expected


def test_no_pattern_passes_the_servers_own_key_on(server):
    body = {"assistant_id": "shows_settings", "input": {}}
    told = server.http.post("/runs/wait", json=body, headers={"x-api-key": "k", "x-api-level": "2"}).json()
    assert [name for name in told["seen"]["configurable"] if name.startswith("x-")] == ["x-api-level"]


def test_a_header_with_a_secrets_name_is_not_shown_or_kept(server, client, threadkeep_only):
    thread, secret = server.thread(), uuid4().hex
    client.runs.wait(
        thread, "echo", input={"messages": "Hi"}, headers={"x-shop-token": secret, "x-shop-id": "7"}
    )
    shown = json.dumps([client.runs.list(thread), client.threads.get_history(thread)])
    assert "x-shop-id" in shown
    assert secret not in shown + str(server.sql("SELECT kwargs FROM runs WHERE thread_id = %s", [thread]))


def test_the_projects_routes_are_in_the_apis_description(server, threadkeep_only):
    paths = server.get("/openapi.json")["paths"]
    assert paths["/ask/{graph}"]["get"]["description"] == "Runs a graph on a new thread."
    assert [one["name"] for one in paths["/ask/{graph}"]["get"]["parameters"]] == ["graph"]
    assert "/threads" in paths


def test_middleware_comes_before_the_check_of_credentials_by_default(server):
    reply = server.http.post(
        "/runs/wait", json={"assistant_id": "shows_user", "input": {}}, headers={"cookie": "Bearer bob"}
    )
    assert (reply.headers["x-middleware-saw"], reply.json()["seen"]["names"][0]) == ("nobody", "bob")


def test_with_auth_first_the_middleware_sees_the_user_and_no_stranger(closed):
    assert closed.http.post("/threads", json={}, headers=BOB).headers["x-middleware-saw"] == "bob"
    for path in ("/threads", "/whoami/a"):
        refused = closed.http.post(path, json={}, headers={"Authorization": "Bearer stranger"})
        assert (refused.status_code, refused.headers.get("x-middleware-saw")) == (401, None)


def test_a_route_behind_auth_knows_its_user(closed):
    assert closed.http.post("/whoami/a", json=[1], headers=BOB).json() == ["bob", ["chat"], [1]]


def test_a_route_behind_auth_acts_for_its_user(closed, threadkeep_only):
    assert closed.http.get("/ask/shows_settings", headers=BOB).json()["user"] == "bob"


def test_authenticate_may_read_the_request_before_any_route_does(closed, threadkeep_only):
    headers, thread = {"Authorization": "Bearer in-the-request"}, str(uuid4())
    assert closed.http.post("/whoami/a", json=[1], headers=headers).json() == [
        "POST ['a'] [1]",
        ["chat"],
        [1],
    ]
    patched = closed.http.patch(f"/threads/{thread}", json={}, headers=headers)
    assert patched.headers["x-middleware-saw"] == f"PATCH ['{thread}'] {{}}"


def test_routes_that_are_switched_off_are_gone(closed):
    statuses = [
        closed.http.post(f"/{one}/search", json={}) for one in ("assistants", "store/items", "threads")
    ]
    assert [one.status_code for one in statuses] == [404, 404, 200]


def test_they_are_gone_from_the_description_but_not_for_the_projects_code(closed, threadkeep_only):
    assert not [
        one for one in closed.get("/openapi.json")["paths"] if one.startswith(("/store", "/assistants"))
    ]
    assert result(closed, "use_store", "k") == {"n": 1}
    assert "not supported" not in closed.log


def test_with_webhooks_off_a_run_that_names_one_still_runs(closed, threadkeep_only):
    named = f"{closed.url}/never-called"
    assert (
        closed.wait(closed.thread(), "echo", "Hi", webhook=named)["messages"][-1]["content"] == "You said: Hi"
    )


def test_the_description_has_the_projects_way_to_sign_in(closed, threadkeep_only):
    document = closed.get("/openapi.json")
    assert document["security"] == [{"login": []}]
    assert list(document["components"]["securitySchemes"]) == ["login"]


def test_the_chosen_headers_are_logged_without_secrets(closed, threadkeep_only):
    headers = {"x-shop-id": "shop-seven", "x-shop-token": "t0ps3cret", "x-other": "unlisted"}
    # A client of its own, since the server closes a connection after a 500.
    with closed.client(**headers) as http:
        assert http.get("/ask/missing").status_code == 500
    until(lambda: "shop-seven" in closed.log)
    assert "t0ps3cret" not in closed.log and "unlisted" not in closed.log


@pytest.mark.parametrize("graph", ["calls", "calls_from_sync"])
def test_runs_that_wait_for_runs_do_not_deadlock_a_full_worker(closed, graph):
    threads = [closed.thread() for _ in range(3)]
    runs = [closed.create_run(thread, graph, {"job": "nest", "given": 2}) for thread in threads]
    assert [closed.get(f"{run}/join")["result"] for run in runs] == ["bottom"] * 3


def test_nor_does_one_that_polls_a_run_from_the_queue(closed):
    assert result(closed, "poll_a_later_run") == "success"


def test_a_worker_tells_runs_the_apis_url_and_offers_no_api_itself(closed, threadkeep_only):
    assert result(closed, "ask_another")["seen"]["metadata"]["langgraph_api_url"] == closed.url
    assert [closed.worker.http.post(path).status_code for path in ("/threads", "/whoami/a")] == [404, 404]


@pytest.fixture(scope="module")
def only_own_routes(serve_either, model):
    off = {f"disable_{name}": True for name in ("runs", "threads", "meta")}
    config = {"http": {**off, "enable_custom_route_auth": True, "middleware_order": "middleware_first"}}
    server = serve_either(changed(config), env={"MODEL_URL": model.url, "NO_RUN_AT_START": "1"})
    yield server
    server.kill()


def test_threads_runs_and_meta_can_be_switched_off(only_own_routes):
    http, thread = only_own_routes.http, f"/threads/{uuid4()}"
    posts = ["/threads", "/runs/wait", "/runs/crons/search", f"{thread}/commands", f"{thread}/resume"]
    assert {http.post(path, json={}).status_code for path in posts} == {404}
    assert {http.get(path).status_code for path in ("/info", "/docs", "/openapi.json", "/metrics")} == {404}
    assert (http.get("/ok").status_code, http.post("/assistants/search", json={}).status_code) == (200, 200)


def test_with_middleware_first_it_can_supply_a_routes_credentials(only_own_routes):
    http = only_own_routes.http
    assert http.post("/whoami/a", json=1, headers={"cookie": "Bearer bob"}).json()[0] == "bob"
    refused = http.post("/whoami/a", json=1, headers={"cookie": "Bearer stranger"})
    assert (refused.status_code, refused.headers["x-middleware-saw"]) == (401, "nobody")


def test_a_route_runs_graphs_while_the_api_is_switched_off(only_own_routes, threadkeep_only):
    assert only_own_routes.http.get("/ask/shows_settings", headers=BOB).json()["user"] == "bob"
