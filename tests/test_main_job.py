"""Create a thread, stream an agent, survive kill -9 while paused, approve: with the official Python SDK."""

import os
import subprocess
import sys

import pytest
from langgraph_sdk import get_sync_client

from support.server import read_events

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


def test_the_demo_on_its_private_cluster(serve):
    asked, messages = the_main_job(serve(database=None), "notes", "delete the note groceries")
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
