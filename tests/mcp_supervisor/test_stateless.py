"""The protocol's revision 2026-07-28. `scripts/test-versions mcp2` runs these."""

import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from mcp_supervisor.helpers import Person, begin, call, status, supervise, until
from support.server import until as wait_until

pytestmark = pytest.mark.skipif(version("mcp").startswith("1."), reason="needs mcp 2")

SERVER = str(Path(__file__).with_name("stateless_server.py"))
CHILD = {"command": sys.executable, "args": [SERVER, "stdio"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("stateless")


@pytest.fixture(scope="module")
def remote(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, "http", str(fd)], pass_fds=[fd], cwd=folder)
        yield {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
        process.kill()
        process.wait()


def answering(*colours):
    person = Person()
    for colour in colours:
        person.answers.put_nowait({"colour": colour})
    return person


@pytest.mark.parametrize("way", ["stdio", "http"])
async def test_calls_questions_cancels_and_new_tools_work_without_a_handshake(folder, remote, way):
    entry = remote if way == "http" else {**CHILD, "stateless": True}
    entry = {**entry, "use_instructions": True, "ping_interval": 0.05}
    async with supervise(folder, s=entry) as supervisor:
        assert status(supervisor).stateless
        assert supervisor.instructions("s") == "Weigh before you ship."
        # Over HTTP the server refuses a call whose header doesn't repeat this argument.
        assert (await call(supervisor, "s__ship", region="Köln")).content == "to Köln"

        ann, bob = Person(), answering("green", "black")
        anns = ann.runs(call(supervisor, "s__paint", thing="door"))
        await until(lambda: ann.questions)
        assert (await bob.runs(call(supervisor, "s__paint", thing="wall"))).content == "wall: green and black"
        for colour in ("red", "blue"):
            ann.answers.put_nowait({"colour": colour})
        assert (await anns).content == "door: red and blue"
        assert [one["message"] for one in ann.questions] == ["door", "door"]
        assert (await answering("pink").runs(call(supervisor, "s__resolve"))).content == "pink"

        assert "outside a run" in (await call(supervisor, "s__paint", thing="roof")).content
        assert "roots/list isn't supported" in (await ann.runs(call(supervisor, "s__sample"))).content

        (await begin(supervisor, folder, "s__wait", way)).cancel()
        await until((folder / f"{way}.cancelled").exists)
        await call(supervisor, "s__learn", name="fresh")
        await until(lambda: "s__fresh" in status(supervisor).tools)
        assert status(supervisor).restarts == 0


async def test_a_question_that_nobody_answers_is_cancelled_and_the_calls_clock_stands_still(folder, remote):
    async with supervise(folder, s={**remote, "timeout": 2, "question_timeout": 2.2}) as supervisor:
        assert (await Person().runs(call(supervisor, "s__paint", thing="door"))).content == "cancel"


async def test_a_server_that_takes_the_handshake_asks_the_old_way_with_no_setting(folder):
    async with supervise(folder, s=CHILD) as supervisor:
        assert (await answering("red").runs(call(supervisor, "s__ask_the_old_way"))).content == "red"
        assert (await answering("pink").runs(call(supervisor, "s__resolve"))).content == "pink"
        assert not status(supervisor).stateless


def test_a_question_goes_through_the_inbox_of_a_running_server(serve, remote):
    graph = """
        from langgraph.graph import StateGraph
        from threadkeep import mcp_tools

        async def paint(state):
            [tool] = [tool for tool in mcp_tools("s") if tool.name == "s__resolve"]
            return {"colour": await tool.ainvoke({})}

        graph = StateGraph(dict).add_node(paint).set_entry_point("paint")
    """
    project = f"graphs: {{g: ./g.py:graph}}\nmcpServers: {{s: {{url: '{remote['url']}'}}}}"
    server = serve({"threadkeep.yaml": project, "g.py": graph})
    thread = server.thread()
    run = server.create_run(thread, "g", {})
    [asked] = wait_until(lambda: server.get("/approvals"))
    assert server.resume(thread, {"colour": "red"}, interrupt_id=asked["interrupt_id"]).is_success
    assert server.get(f"{run}/join") == {"colour": "red"}
