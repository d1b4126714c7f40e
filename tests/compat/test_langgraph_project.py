"""A langgraph.json with its own auth, web app, prefix and time limits."""

import json

import pytest
from langgraph_sdk import get_sync_client

from compat.conftest import PROJECT
from compat.talking import refused, say, texts
from support.server import read_events, until

CONFIG = {
    "graphs": {"echo": "./graphs.py:echo", "memory": "./graphs.py:memory"},
    "auth": {"path": "./security.py:auth"},
    "http": {"app": "./web.py:app", "mount_prefix": "/agents", "enable_custom_route_auth": True},
    "checkpointer": {
        "ttl": {"strategy": "keep_latest", "default_ttl": 0.001, "sweep_interval_minutes": 0.002}
    },
    "store": {"ttl": {"default_ttl": 60}},
}

SECURITY = """
    from langgraph_sdk import Auth

    auth = Auth()

    @auth.authenticate
    async def authenticate(authorization):
        assert authorization
        return authorization

    @auth.on
    async def by_team(ctx, value):
        team = {"team": ctx.user.identity.partition("/")[0]}
        value.setdefault("metadata", {}).update(team)
        return team

    @auth.on.store(actions=["put", "get"])
    async def below_team(ctx, value):
        value["namespace"] = (ctx.user.identity.partition("/")[0], *value["namespace"])
"""

WEB = """
    from contextlib import asynccontextmanager
    from pathlib import Path

    from fastapi import FastAPI, Request
    from fastapi.staticfiles import StaticFiles

    @asynccontextmanager
    async def lifespan(app):
        yield {"motto": "from the lifespan"}
        Path("closed").touch()

    app = FastAPI(lifespan=lifespan)

    @app.middleware("http")
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-stamp"] = "yes"
        return response

    @app.get("/motto")
    def motto(request: Request):
        return [request.state.motto, request.user.identity]

    app.mount("/", StaticFiles(directory="site", html=True))
"""


@pytest.fixture(scope="module")
def hosted(serve_module):
    files = {"langgraph.json": json.dumps(CONFIG), "security.py": SECURITY, "web.py": WEB}
    return serve_module({**files, "graphs.py": PROJECT["graphs.py"], "site/index.html": "a page"})


@pytest.fixture(scope="module")
def as_user(hosted):
    clients = {
        name: get_sync_client(url=f"{hosted.url}/agents", api_key=None, headers={"Authorization": name})
        for name in ("red/ann", "red/cat", "blue/bob")
    }
    yield clients
    for client in clients.values():
        client.close()


def test_the_projects_routes_and_files_are_served_below_the_prefix(hosted, as_user):
    http = as_user["red/ann"].http.client
    assert http.get("/motto").json() == ["from the lifespan", "red/ann"]
    assert http.get("/").text == "a page"
    assert hosted.http.get("/agents/motto").status_code == 401
    assert f"serving on {hosted.url}/agents " in hosted.log
    assert "/agents/openapi.json" in hosted.http.get("/agents/docs").text
    assert {"/threads", "/motto"} <= hosted.get("/agents/openapi.json")["paths"].keys()
    assert hosted.get("/ready") == hosted.get("/agents/ready")
    assert "below /agents" in hosted.http.post("/threads").json()["detail"]
    assert hosted.http.post("/agents/threads").status_code == 401


def test_a_stream_passes_the_projects_middleware_and_its_location_suits_the_sdk(hosted, as_user):
    http = as_user["red/ann"].http.client
    with http.stream("POST", "/runs/stream", json={"assistant_id": "echo", "input": say("you")}) as response:
        events = list(read_events(response))
    assert response.headers["x-stamp"] == "yes"
    with http.stream("GET", response.headers["location"]) as again:
        assert list(read_events(again)) == events


def test_the_projects_handlers_decide_who_shares_an_assistant(as_user):
    key = as_user["red/ann"].assistants.create("echo", context={"greeting": "Hi"})["assistant_id"]
    assert texts(as_user["red/cat"].runs.wait(None, key, input=say("you")))[-1] == "Hi, you"
    with refused(404):
        as_user["blue/bob"].runs.wait(None, key, input=say("you"))
    assert [one["name"] for one in as_user["blue/bob"].assistants.search()] == ["echo", "memory"]


def test_a_crons_threads_get_what_the_handlers_stamp_on_them(as_user):
    ann, cat, bob = as_user.values()
    cron = ann.crons.create("echo", schedule="* * * * * *", input=say("tick"), on_run_completed="keep")
    until(lambda: cat.threads.count(metadata={"cron_id": cron["cron_id"]}))
    assert (bob.crons.count(), bob.threads.count(metadata={"cron_id": cron["cron_id"]})) == (0, 0)
    cat.crons.delete(cron["cron_id"])


def test_store_handlers_choose_the_namespace_and_graphs_see_the_whole_store(hosted, as_user):
    ann, cat, bob = as_user.values()
    ann.store.put_item(["notes"], "k", {"n": 1})
    assert cat.store.get_item(["notes"], "k")["namespace"] == ["red", "notes"]
    assert bob.store.get_item(["notes"], "k") is None
    assert ann.runs.wait(None, "memory", input={"namespace": ["red"]})["found"] == [{"n": 1}]
    with refused(403, 'none that allows "search"'):
        bob.store.search_items([])
    assert hosted.sql("SELECT ttl_minutes FROM store") == [(60,)]


def test_the_projects_ttl_applies_to_every_new_thread(as_user):
    ann = as_user["red/ann"]
    thread = ann.threads.create()["thread_id"]
    ann.runs.wait(thread, "echo", input=say("you"))
    until(lambda: len(ann.threads.get_history(thread)) == 1)


def test_the_lifespan_ends_when_the_server_stops(hosted):
    assert hosted.stop() == 0
    assert (hosted.folder / "closed").exists()
