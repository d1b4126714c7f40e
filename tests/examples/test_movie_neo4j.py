"""neo4j.yaml on the real mcp-neo4j-cypher, with no database behind it. Needs the PyPI registry."""

import socket
import subprocess
import sys

import pytest

from support.model import call, tool_names

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]


def test_the_agent_gets_neo4j_s_tools_under_the_same_rules(serve_example, model, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "-q", "mcp-neo4j-cypher==0.6.0"], check=True)
    script = model.script(
        [
            call("graph__read_neo4j_cypher", query="LOAD CSV FROM 'file:///notes.csv' AS row RETURN row"),
            call("find_movie_recommendations", movie_title="Orbit of Moths"),
        ],
        call("graph__write_neo4j_cypher", query="CREATE (:User {id: 'ann'})"),
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = serve_example(
            "movies",
            "--config=neo4j.yaml",
            NEO4J_MCP_COMMAND=str(tmp_path / "bin/mcp-neo4j-cypher"),
            NEO4J_URI=f"bolt://127.0.0.1:{closed.getsockname()[1]}",
            NEO4J_PASSWORD="unused-password",
        )
        thread = server.thread()
        run = server.create_run(thread, "movies", script.prompt)
        server.replay(run)

    assert "graph__get_neo4j_schema" in tool_names(script.requests[0])
    refused, unreachable = (message for message in server.messages(thread) if message["type"] == "tool")
    assert refused["response_metadata"]["outcome"] == "refused"
    assert unreachable["response_metadata"]["outcome"] in ("failed", "timed_out")
    assert [each["value"]["name"] for each in server.get("/approvals")] == ["graph__write_neo4j_cypher"]
