"""Servers that we didn't write. Needs npx, git, and the npm and PyPI registries."""

import asyncio
import os
import signal
import socket
import subprocess
import sys

import jsonschema
import psutil
import pytest
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from mcp_supervisor.helpers import Person, alive, call, status, supervise, tool, tool_call, until

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]

EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
FILESYSTEM = "@modelcontextprotocol/server-filesystem@2026.8.31"


def npx(*args):
    quiet = {"npm_config_update_notifier": "false"}
    return {"command": "npx", "args": ["-y", *args], "env": quiet, "start_timeout": 300, "required": True}


def install(folder, package, version):
    """Into an environment of its own, as uvx would."""
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    subprocess.run([folder / "env/bin/pip", "install", "-q", f"{package}=={version}"], check=True)
    return str(folder / "env/bin" / package)


def assert_schemas_are_plain(supervisor):
    assert supervisor.tools("s")
    for each in supervisor.tools("s"):
        schema = convert_to_openai_tool(each)["function"]["parameters"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert schema["properties"].keys() == each.metadata["input_schema"].get("properties", {}).keys()


async def exercise_everything(supervisor):
    restarts = status(supervisor).restarts
    assert_schemas_are_plain(supervisor)
    assert "hello" in (await call(supervisor, "s__echo", message="hello")).content
    image = await call(supervisor, "s__get-tiny-image")
    assert "[image: image/png" in image.content
    assert image.artifact["content"][0]["data"]
    assert "[link to resource" in (await call(supervisor, "s__get-resource-links", count=2)).content
    weather = await call(supervisor, "s__get-structured-content", location="Chicago")
    assert "temperature" in weather.artifact["structured_content"]

    slow = "s__trigger-long-running-operation"
    graph = (
        StateGraph(MessagesState).add_node("tools", ToolNode(supervisor.tools("s"))).add_edge(START, "tools")
    )
    request = {"messages": [AIMessage("", tool_calls=[tool_call(slow, {"duration": 1, "steps": 3})])]}
    reports = [event async for event in graph.compile().astream(request, stream_mode="custom")]
    assert [report["progress"] for report in reports] == [1, 2, 3]

    await until(lambda: "s__trigger-elicitation-request" in status(supervisor).tools)
    ann = Person()
    ann.answers.put_nowait({"name": "Ann Example"})
    assert "Ann Example" in (await ann.runs(call(supervisor, "s__trigger-elicitation-request"))).content
    jsonschema.validate({"name": "Ann Example"}, ann.schema)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call(supervisor, slow, duration=60, steps=1), 0.5)
    assert (await call(supervisor, "s__echo", message="still here")).status == "success"
    assert status(supervisor).restarts == restarts


async def test_server_everything_works_and_no_process_under_npx_is_left(tmp_path):
    async with supervise(tmp_path, s=npx(EVERYTHING)) as supervisor:
        await exercise_everything(supervisor)
        launcher = psutil.Process(status(supervisor).pid)
        family = [launcher, *launcher.children(recursive=True)]
        assert len(family) > 1
        os.kill(launcher.pid, signal.SIGKILL)
        await until(lambda: status(supervisor).restarts)
        assert not any(alive(member.pid) for member in family)
        await until(lambda: status(supervisor).state == "ready", 120)
        assert (await call(supervisor, "s__echo", message="back")).status == "success"


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
async def test_server_everything_works_remotely(tmp_path, mode, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # It has no setting for its address, and would offer its tools to the whole network.
    (loopback := tmp_path / "loopback.cjs").write_text(
        "const {Server} = require('net'), listen = Server.prototype.listen;"
        "Server.prototype.listen = function (port, ...rest) {"
        "  return listen.call(this, port, '127.0.0.1', ...rest) };"
    )
    env = {name: os.environ[name] for name in ("PATH", "HOME", "NODE_EXTRA_CA_CERTS") if name in os.environ}
    env |= {"PORT": str(port), "NODE_OPTIONS": f'--require "{loopback}"', **npx()["env"]}
    with subprocess.Popen(["npx", "-y", EVERYTHING, mode], env=env, start_new_session=True) as site:
        try:
            async with supervise(tmp_path, s={"url": f"http://127.0.0.1:{port}{path}"}) as supervisor:
                await until(lambda: status(supervisor).state == "ready", 300)
                await exercise_everything(supervisor)
        finally:
            os.killpg(site.pid, signal.SIGKILL)


async def test_server_filesystem_reads_and_writes_below_the_project(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    async with supervise(tmp_path, s=npx(FILESYSTEM, "./docs")) as supervisor:
        assert_schemas_are_plain(supervisor)
        await call(supervisor, "s__write_file", path=str(docs / "a.txt"), content="größe")
        assert (await call(supervisor, "s__read_text_file", path=str(docs / "a.txt"))).content == "größe"
        assert (await call(supervisor, "s__read_text_file", path=str(docs / "none"))).status == "error"
        (docs / "big.txt").write_text("x" * 20_000_000)
        assert (
            "over the limit"
            in (await call(supervisor, "s__read_text_file", path=str(docs / "big.txt"))).content
        )
        assert tool(supervisor, "s__read_text_file").metadata["read_only"]
        assert not tool(supervisor, "s__write_file").metadata["read_only"]


async def test_mcp_server_git_reports_on_a_repository(tmp_path):
    program = install(tmp_path, "mcp-server-git", "2026.10.19")
    subprocess.run(["git", "init", "-q", repository := tmp_path / "repository"], check=True)
    (repository / "new.txt").touch()
    entry = {"command": program, "args": ["--repository", "repository"], "required": True}
    async with supervise(tmp_path, s=entry) as supervisor:
        assert_schemas_are_plain(supervisor)
        assert "new.txt" in (await call(supervisor, "s__git_status", repo_path=str(repository))).content


async def test_mcp_neo4j_cypher_lists_its_tools_or_shows_its_configuration_error(tmp_path):
    program = install(tmp_path, "mcp-neo4j-cypher", "0.6.0")

    def entry(uri):
        env = {"NEO4J_URI": uri, "NEO4J_PASSWORD": "hunter22", "FASTMCP_CHECK_FOR_UPDATES": "off"}
        return {"command": program, "env": env}

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        good = entry(f"bolt://127.0.0.1:{closed.getsockname()[1]}")
        async with supervise(tmp_path, s=good, bad=entry("not a uri")) as supervisor:
            await until(lambda: status(supervisor, "bad").state == "failed", 120)
            assert "ConfigurationError" in status(supervisor, "bad").last_error
            assert "hunter22" not in str(supervisor.statuses())
            assert_schemas_are_plain(supervisor)
            assert "s__read_neo4j_cypher" in status(supervisor).tools
