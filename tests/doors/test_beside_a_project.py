"""The protocols' routes take nothing from a project, and give nothing that it has switched off."""

import json

import pytest

from support.core import project

pytestmark = pytest.mark.optin

OWN_APP = """
    from fastapi import APIRouter, FastAPI
    from starlette.responses import JSONResponse

    app, at_root, router = FastAPI(), FastAPI(), APIRouter()
    router.post("/mcp")(lambda: "mine")
    at_root.include_router(router)
    at_root.get("/{page:path}")(lambda: "a page")
    at_root.post("/threads")(lambda: "mine")
    app.mount("/", at_root)

    slashed = FastAPI()
    slashed.post("/mcp/")(lambda: "mine")
    slashed.post("/ag-ui/mine/")(lambda: "mine")
    slashed.mount("/a2a/mine", JSONResponse("mine"))
"""
ECHO = """
    from langgraph.graph import MessagesState, StateGraph

    graph = StateGraph(MessagesState).add_node("only", lambda state: {}).set_entry_point("only")
"""
CARD = "/a2a/quiet/.well-known/agent-card.json"


def files(**http):
    text = f"  quiet: ./quiet.py:graph\nhttp: {json.dumps(http)}\n"
    return {**project(text), "web.py": OWN_APP, "quiet.py": ECHO}


def rpc(server, path, method="ping"):
    return server.http.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method}, follow_redirects=True)


@pytest.mark.parametrize(
    ("app", "paths"), [("app", ["/mcp"]), ("slashed", ["/mcp", "/ag-ui/mine", "/a2a/mine"])]
)
def test_a_projects_route_wins_below_a_mount_at_the_root_and_by_a_redirect(serve, app, paths):
    server = serve(files(app=f"./web.py:{app}"))

    assert [rpc(server, path).json() for path in paths] == ["mine"] * len(paths)
    assert rpc(server, "/a2a/quiet", "ListTasks").json()["result"]["tasks"] == []
    assert server.get(CARD)["name"] == "quiet"
    assert server.thread() != "mine"


def test_no_protocol_tells_of_assistants_once_their_routes_are_off(serve):
    server = serve(files(disable_assistants=True))

    assert (rpc(server, "/mcp", "tools/list").status_code, server.http.get(CARD).status_code) == (404, 404)
    assert rpc(server, "/a2a/quiet", "ListTasks").json()["result"]["tasks"] == []
