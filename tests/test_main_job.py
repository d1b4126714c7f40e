"""Create a thread, stream an agent, survive kill -9 while paused, approve: with the official Python SDK."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from support.server import read_events

ROOT = Path(__file__).parents[1]
MODES = ["updates", "messages-tuple"]


def the_main_job(server, agent, message):
    """Returns the approval that was asked for, and the thread's messages."""
    client = get_sync_client(url=server.url, api_key=None)
    thread = client.threads.create()["thread_id"]
    parts = list(client.runs.stream(thread, agent, input={"messages": message}, stream_mode=MODES))
    [[asked]] = [
        part.data["__interrupt__"]
        for part in parts
        if part.event == "updates" and "__interrupt__" in part.data
    ]
    assert client.threads.get(thread)["status"] == "interrupted"

    server.kill()
    server.start()

    answer = {"resume": {"type": "approve"}, "interrupt_id": asked["id"]}
    with server.http.stream(
        "POST", f"/threads/{thread}/resume", json=answer, headers={"Accept": "text/event-stream"}
    ) as reply:
        events = list(read_events(reply))
    tokens = [
        event.data[0]["content"]
        for event in events
        if event.name == "messages" and event.data[0]["type"] != "tool"
    ]
    messages = server.messages(thread)
    assert len(tokens) > 2 and "".join(tokens) == messages[-1]["content"]
    assert events[-1].name == "end"
    assert server.http.post(f"/threads/{thread}/resume", json=answer).status_code == 409
    return asked["value"], messages


@pytest.fixture(scope="module")
def demo(serve_module):
    return serve_module(database=None)


@pytest.mark.skipif(shutil.which("curl") is None, reason="curl is not installed")
def test_the_readmes_own_commands(demo):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    [script] = [block.replace("http://127.0.0.1:2024", demo.url) for block in blocks if "curl" in block]
    env = {**os.environ, "no_proxy": "*"}
    output = subprocess.run(
        ["sh", "-e", "-c", script], env=env, capture_output=True, text=True, check=True
    ).stdout

    streamed, _, result = output.rpartition("\n\n")
    assert "tool_approval" in streamed and "event: end" in streamed
    assert [one["status"] for one in json.loads(result)["messages"] if one["type"] == "tool"] == ["success"]


def test_the_demo_on_its_private_cluster(demo):
    asked, messages = the_main_job(demo, "notes", "delete the note ideas")
    assert (asked["type"], asked["name"]) == ("tool_approval", "notes__delete_note")
    assert [one["status"] for one in messages if one["type"] == "tool"] == ["success"]


@pytest.mark.optin
@pytest.mark.timeout(600)
@pytest.mark.skipif(
    "TEST_MODEL_URL" not in os.environ, reason="set TEST_MODEL_URL, TEST_MODEL_NAME and TEST_MODEL_KEY"
)
def test_a_real_model_and_a_public_mcp_server(serve, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "-q", "mcp-server-time"], check=True)
    project = f"""
        mcpServers:
          time: {{command: "{tmp_path}/bin/mcp-server-time", args: [--local-timezone, UTC], required: true}}
        agents:
          clock:
            model:
              name: ${{TEST_MODEL_NAME}}
              base_url: ${{TEST_MODEL_URL}}
              api_key: ${{TEST_MODEL_KEY:-unused}}
              temperature: 0
              max_tokens: 100
            tools: [time__get_current_time]
            policies:
              time__get_current_time: {{approval: always}}
    """
    server = serve({"threadkeep.yaml": project}, database=None)
    asked, messages = the_main_job(server, "clock", "What time is it in Europe/Paris? Use the tool.")

    for message in messages:
        print(f"{message['type']}: {message['content'] or message['tool_calls']}")
    assert asked["name"] == "time__get_current_time"
    [result] = [one for one in messages if one["type"] == "tool"]
    assert result["status"] == "success" and "Europe/Paris" in result["content"]


@pytest.mark.optin
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("source", "pinned"),
    [("wheel", True), ("git", False)],
    ids=["pinned wheel", "git with the newest dependencies"],
)
def test_an_installed_release(serve, tmp_path, source, pinned):
    """Set TEST_PYTHON to try another interpreter."""
    python = tmp_path / "venv/bin/python"
    subprocess.run(
        [os.environ.get("TEST_PYTHON", sys.executable), "-m", "venv", tmp_path / "venv"], check=True
    )
    pip = [python, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    wanted = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run(
        [*pip, "install", wanted, *(["-c", ROOT / "constraints.txt"] if pinned else [])], check=True
    )

    server = serve(database=None, start=False)
    server.python = python
    asked, _ = the_main_job(server.start(), "notes", "delete the note ideas")
    assert asked["name"] == "notes__delete_note"
    assert "<title>" in server.http.get("/console", follow_redirects=True).text
