"""The supervisor as the users of a real server meet it."""

import json
import os
import signal

import pytest

from mcp_supervisor.helpers import alive, raw
from support.model import ScriptedModel, call
from support.server import read_events, run_body, until

OWN_GRAPH = """
    from langgraph.graph import START, MessagesState, StateGraph
    from threadkeep import mcp_tools

    (spawn,) = [tool for tool in mcp_tools("stubborn") if tool.name == "stubborn__spawn"]

    def node(state):
        return {"messages": [("ai", spawn.invoke({}))]}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
"""


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def server(serve_module, model):
    servers = {
        "s": raw(
            cwd="s", required=True, autoApprove=[], use_instructions=True, env={"DB_PASSWORD": "hunter22"}
        ),
        "stubborn": raw(env={"STUBBORN": 1}, transportType="stdio"),
        "missing": {"command": "no-such-program"},
    }
    agent = {
        "model": {"name": "scripted", "base_url": model.url, "api_key": "key"},
        "tools": [*servers],
        "policies": {"s*": {"approval": "never"}},
    }
    project = {"mcpServers": servers, "agents": {"agent": agent}, "graphs": {"own": "./own.py:graph"}}
    return serve_module(
        {"threadkeep.yaml": json.dumps(project), "own.py": OWN_GRAPH, "s/instructions": "Count slowly."}
    )


def status(server, name):
    return next(each for each in server.get("/mcp-servers") if each["name"] == name)


def test_the_stream_carries_progress_and_tells_of_lost_tools(server, model):
    script = model.script(call("s__count", to=2), "Done.")
    events = server.stream(server.thread(), "agent", script.prompt, stream_mode=["custom"])
    custom = [event.data for event in events if event.name == "custom"]
    assert [each["progress"] for each in custom if each["type"] == "tool_progress"] == [1, 2]
    lost = next(each for each in custom if each["type"] == "tools_unavailable")
    assert (lost["server"], "no-such-program" in lost["reason"]) == ("missing", True)
    assert "an agent has lost tools" in server.log


def test_a_servers_instructions_reach_the_model_and_a_change_leaves_the_system_message_alone(server, model):
    thread, script = server.thread(), model.script(then="Yes.")
    server.wait(thread, "agent", script.prompt)
    (server.folder / "s" / "instructions").write_text("Count fast.")
    server.post("/mcp-servers/s/restart")
    server.wait(thread, "agent", "And now?")
    first, second = (request["messages"] for request in script.requests)
    assert first[0]["role"] == "system" and "Count slowly." in first[0]["content"]
    assert second[: len(first)] == first and "Count fast." in str(second[-1]["content"])


def test_a_client_gets_the_image_that_the_model_only_hears_of(server, model):
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    script = model.script(call("s__answer", result={"content": [image]}), "Done.")
    messages = server.wait(server.thread(), "agent", script.prompt)["messages"]
    assert messages[-2]["artifact"]["content"] == [image]
    assert "[image: image/png" in script.requests[-1]["messages"][-1]["content"]


def test_a_servers_question_is_answered_through_the_approvals_flow(server, model):
    script, thread = model.script(call("s__ask", message="Which colour?"), "Done."), server.thread()
    body = run_body("agent", script.prompt, stream_mode=["custom"])
    with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as response:
        events = read_events(response)
        asked = next(e.data for e in events if e.name == "custom" and e.data["type"] == "question")
        (listed,) = server.get("/approvals", thread_id=thread)
        assert (listed["interrupt_id"], listed["value"]["message"]) == (
            asked["interrupt_id"],
            "Which colour?",
        )
        assert server.resume(thread, {"colour": 7}, interrupt_id=asked["interrupt_id"]).status_code == 422
        assert server.resume(thread, {"colour": "red"}, interrupt_id=asked["interrupt_id"]).status_code == 200
        assert list(events)[-1].name == "end"
    assert '"colour": "red"' in script.requests[-1]["messages"][-1]["content"]


def test_cancelling_a_run_cancels_its_call(server, model):
    script = model.script(call("s__wait", gate="never"))
    run = server.create_run(server.thread(), "agent", script.prompt)
    until((server.folder / "s/never.entered").exists)
    server.post(f"{run}/cancel")
    until((server.folder / "s/cancelled").exists)


def test_an_operator_sees_a_required_server_fail_and_restarts_it(server):
    assert server.http.get("/ready").status_code == 200
    (broken := server.folder / "s/broken").touch()
    os.kill(status(server, "s")["pid"], signal.SIGKILL)
    until(lambda: status(server, "s")["state"] == "failed")
    assert [server.http.get(path).status_code for path in ("/ok", "/ready")] == [200, 503]
    assert "cannot open the database: ${DB_PASSWORD}" in status(server, "s")["stderr"]
    assert any("stderr" in line and "cannot open the database" in line for line in server.log.splitlines())
    assert "hunter22" not in server.log

    broken.unlink()
    assert server.post("/mcp-servers/s/restart")["state"] == "ready"
    assert server.http.get("/ready").status_code == 200
    assert server.http.post("/mcp-servers/other/restart", json={"command": "true"}).status_code == 404
    assert server.http.post("/mcp-servers", json={"command": "true"}).status_code == 405


# Last, because it ends the server that this module shares.
def test_no_child_or_grandchild_outlives_a_killed_service(server, model):
    family = json.loads(server.wait(server.thread(), "own", "Go")["messages"][-1]["content"])
    assert len(family) == 3
    server.create_run(server.thread(), "agent", model.script(call("stubborn__block", gate="never")).prompt)
    until((server.folder / "never.entered").exists)
    family.append(status(server, "s")["pid"])
    server.kill()
    until(lambda: not any(map(alive, family)))
