"""`get_client()` where people sign in with `api_keys`, or not at all. Opt-in for its several starts."""

import json
import subprocess
import sys

import pytest

from patterns.conftest import project_files
from support.server import clean_env, until

pytestmark = [pytest.mark.optin, pytest.mark.usefixtures("threadkeep_only")]

SEEDING = """
    from contextlib import asynccontextmanager

    from fastapi import FastAPI
    from langgraph_sdk import get_client
    from pydantic import BaseModel

    @asynccontextmanager
    async def lifespan(app):
        client = get_client()
        await client.http.post("/assistants", json={"graph_id": "echo", "name": "Desk", "shared": True})
        await client.crons.create("echo", schedule="* * * * * *", input={"messages": "Tick"})
        yield
        await client.store.put_item(["shared"], "stopped", {})

    app = FastAPI(lifespan=lifespan)

    class ThreadCreate(BaseModel):
        colour: str

    @app.post("/paint")
    def paint(body: ThreadCreate):
        return body
"""


def files(roles):
    given = project_files()
    graphs = json.loads(given["langgraph.json"])["graphs"]
    config = {"graphs": {name: graphs[name] for name in ("echo", "calls", "shows_settings")}}
    if roles is not None:
        keys = [{"key": "ann-key", "user": "ann", "roles": roles}, {"key": "bob-key", "user": "bob"}]
        config |= {"auth": {"api_keys": keys}, "http": {"app": "./seeding.py:app"}}
    return {**given, "seeding.py": SEEDING, "langgraph.json": json.dumps(config)}


def test_a_lifespan_seeds_an_assistant_and_a_cron_and_passes_check(serve):
    server = serve(files([]))
    server.http.headers["x-api-key"] = "bob-key"
    assert "Desk" in [one["name"] for one in server.post("/assistants/search")]
    until(
        lambda: server.sql(
            "SELECT 1 FROM runs WHERE created_by = 'threadkeep:project' AND status = 'success'"
        )
    )

    document = server.get("/openapi.json")
    for path, field in (("/paint", "colour"), ("/threads", "thread_id")):
        schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        assert field in document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]["properties"]

    assert server.stop() == 0
    assert server.sql("SELECT key FROM store") == [("stopped",)]
    command, env = [sys.executable, "-m", "threadkeep", "check"], {**clean_env(), **server.env}
    checked = subprocess.run(command, cwd=server.folder, env=env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_crons_graph_loses_a_role_that_the_project_file_has_taken_away(serve):
    server = serve(files(["admin"]))
    bobs = server.http.post("/threads", headers={"x-api-key": "bob-key"}).json()["thread_id"]
    server.http.headers["x-api-key"] = "ann-key"
    anns, job = server.thread(), {"job": "read_thread", "given": bobs}
    assert server.wait(anns, "calls", job)["result"] == bobs
    server.post(
        f"/threads/{anns}/runs/crons", {"assistant_id": "calls", "schedule": "* * * * * *", "input": job}
    )

    server.stop()
    (server.folder / "langgraph.json").write_text(files([])["langgraph.json"])
    server.start().http.headers["x-api-key"] = "ann-key"
    until(lambda: server.get(f"/threads/{anns}")["values"]["result"] == 404)


@pytest.mark.parametrize("public_url", ["https://api", "https://api/api/"])
def test_the_public_url_may_leave_out_the_mount_prefix(serve, public_url):
    given = files(None)
    config = json.loads(given["langgraph.json"]) | {"http": {"mount_prefix": "/api"}}
    server = serve(given | {"langgraph.json": json.dumps(config)}, env={"THREADKEEP_PUBLIC_URL": public_url})
    run = {"assistant_id": "calls", "input": {"job": "ask_another"}}
    told = server.post("/api/runs/wait", run)["result"]["seen"]["configurable"]
    assert told["langgraph_api_url"] == "https://api/api"


def test_without_auth_a_graph_calls_as_anyone_and_has_no_user_id(serve):
    server = serve(files(None), env={"THREADKEEP_PUBLIC_URL": "https://agents.example/api/"})
    told = server.wait(server.thread(), "calls", {"job": "ask_another"})["result"]["seen"]["configurable"]
    assert (told["langgraph_auth_permissions"], "user_id" in told) == ([], False)
    assert told["langgraph_api_url"] == "https://agents.example/api"
