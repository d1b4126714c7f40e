"""SIGTERM while clients wait for a run that another process executes."""

import asyncio

import httpx
import pytest
from langgraph_sdk import get_client

from support.core import open_gate, project, reach
from support.relay import Relay
from support.server import run_body

pytestmark = pytest.mark.optin

# This kind of middleware ends a response properly, whatever the app within has done.
APP = """
    from fastapi import FastAPI

    app = FastAPI()

    @app.middleware("http")
    async def passing(request, call_next):
        return await call_next(request)
"""


@pytest.fixture(scope="module")
def staying(serve_module):
    return serve_module({**project("http: {app: ./webapp.py:app}\n"), "webapp.py": APP})


def test_every_kind_of_wait_is_broken_off_and_not_ended(staying, serve):
    leaving, thread = serve(like=staying, args=["--role", "api"]), staying.thread()
    run = staying.create_run(thread, "payer", {"log": []})
    requests = [
        ("GET", f"{run}/stream", None),
        ("GET", f"{run}/join", None),
        ("GET", f"/threads/{thread}/stream", None),
        ("POST", f"/threads/{thread}/runs/wait", run_body("steps", {"log": []})),
        ("POST", f"/threads/{thread}/stream/events", {"channels": ["values"]}),
    ]
    http = leaving.http
    replies = [http.send(http.build_request(*line, json=body), stream=True) for *line, body in requests]

    assert leaving.stop() == 0
    for reply in replies:
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
    assert '"error"' not in leaving.log


@pytest.mark.filterwarnings("ignore:Request failed")
async def test_the_sdk_gets_the_tail_of_a_run_that_finished_while_it_was_away(staying, serve):
    leaving, threads = serve(like=staying, args=["--role", "api"]), [staying.thread(), staying.thread()]
    with Relay(leaving.port) as balancer:
        runs = get_client(url=f"http://127.0.0.1:{balancer.port}", api_key=None, timeout=30).runs
        waited = asyncio.create_task(runs.wait(threads[0], "payer", input={"log": []}))
        stream = runs.stream(threads[1], "payer", input={"log": []}, stream_mode="updates")
        parts = [await anext(stream), await anext(stream)]
        await asyncio.to_thread(reach, staying, threads[0], "paid")

        # These block the loop, so the clients notice nothing until their runs have finished.
        balancer.target = staying.port
        leaving.stop()
        for thread in threads:
            open_gate(staying, thread, "paid")
            [run] = staying.get(f"/threads/{thread}/runs")
            staying.get(f"/threads/{thread}/runs/{run['run_id']}/join")

        parts += [part async for part in stream]
        assert [part.event for part in parts] == ["metadata", "updates", "updates", "end"]
        assert await waited == {"log": ["prepared", "paid"]}
