"""neo4j.yaml on the real mcp-neo4j-cypher, with no database behind it. Needs the PyPI registry."""

import socket
import subprocess
import sys

import pytest

from support.model import tool_names
from threadkeep.testing import call

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]


def test_the_agent_gets_neo4j_s_tools_under_the_same_rules(threadkeep, copy_example, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "-q", "mcp-neo4j-cypher==0.6.0"], check=True)
    threadkeep.script(
        [
            call("graph__read_neo4j_cypher", query="LOAD CSV FROM 'file:///notes.csv' AS row RETURN row"),
            call("find_movie_recommendations", movie_title="Orbit of Moths"),
        ],
        call("graph__write_neo4j_cypher", query="CREATE (:User {id: 'ann'})"),
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "NEO4J_MCP_COMMAND": tmp_path / "bin/mcp-neo4j-cypher",
            "NEO4J_URI": f"bolt://127.0.0.1:{closed.getsockname()[1]}",
        }
        threadkeep.serve(copy_example("movies") / "neo4j.yaml", env=env)
        state = threadkeep.send("Go on")

    assert "graph__get_neo4j_schema" in tool_names(threadkeep.requests[0])
    refused, unreachable = (message for message in state["messages"] if message["type"] == "tool")
    assert refused["response_metadata"]["outcome"] == "refused"
    assert unreachable["response_metadata"]["outcome"] in ("failed", "timed_out")
    assert [each["value"]["name"] for each in threadkeep.waiting()] == ["graph__write_neo4j_cypher"]
