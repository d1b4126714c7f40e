"""Whole pytest runs in a user's project."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import textwrap
import tomllib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from support.server import clean_env, until

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
[PLUGIN] = PROJECT["entry-points"]["pytest11"].values()
PYTEST = [sys.executable, "-P", "-m", "pytest", "-p", PLUGIN, "-p", "no:cacheprovider"]
ENV = {name: value for name, value in clean_env().items() if not name.startswith("PYTEST_")}
ENV |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", "COLUMNS": "300"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(textwrap.dedent(text))


def run(folder, *command):
    return subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True, timeout=115)


def run_pytest(folder, *args):
    return run(folder, *PYTEST, f"--basetemp={folder.parent / 'temp'}", *args)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def init(folder):
    done = run(folder, sys.executable, "-P", "-m", "threadkeep", "init")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_run_that_does_not_ask_for_it_imports_starts_and_writes_nothing(folder):
    test = """
        import json, sys, threading

        def test_plain(pytestconfig):
            plugin = sys.modules.get("threadkeep.pytest_plugin")
            hooks = plugin and pytestconfig.pluginmanager.get_hookcallers(plugin)
            print("SEEN", json.dumps([list(sys.modules), threading.active_count(), bool(hooks)]))
    """
    write(folder, "test_plain.py", test)
    write(folder, "threadkeep.yaml", "graphs: {a: ./a.py:graph}")

    def seen(*command):
        output = run(folder, *command, "-s", f"--basetemp={folder / 'temp'}").stdout
        return json.loads(output.partition("SEEN")[2].splitlines()[0])

    modules, threads, has_hooks = seen(*PYTEST)
    without, *_ = seen(*(word.replace(PLUGIN, f"no:{PLUGIN}") for word in PYTEST))
    assert set(modules) - set(without) == {"threadkeep", PLUGIN}
    assert (threads, has_hooks) == (1, False)
    assert sorted(path.name for path in folder.iterdir()) == ["test_plain.py", "threadkeep.yaml"]
    assert not [name for name in PROJECT["dependencies"] if "pytest" in name]


def test_loading_it_needs_nothing_that_an_old_pytest_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytest", SimpleNamespace(fixture=pytest.fixture))
    assert "threadkeep" in runpy.run_path(find_spec(PLUGIN).origin)


def test_init_leaves_a_test_that_is_there(folder):
    write(folder, "test_threadkeep.py", "# mine")
    assert "left as it is" in init(folder)
    assert (folder / "test_threadkeep.py").read_text() == "# mine"


@pytest.mark.long
def test_the_test_of_a_new_project_passes_and_leaves_the_folder_as_it_was(folder):
    init(folder)
    before = set(folder.iterdir())
    done = run_pytest(folder, "-W", "error")
    assert "1 passed" in done.stdout, done.stdout
    assert set(folder.iterdir()) == before


@pytest.mark.long
@pytest.mark.parametrize(
    ("graph", "written"),
    [
        ("create_agent(model, [refund])", "answers"),
        ("create_agent(model, [refund], response_format=Verdict)", "is_served"),
        ("lambda: create_agent(model, [refund])", "is_served"),
    ],
)
def test_the_test_beside_a_langgraph_json_passes(folder, graph, written):
    source = (Path(__file__).parent / "project/graphs.py").read_text()
    write(folder, "agent.py", f"{source}\nmodel = ChatOpenAI()\ngraph = {graph}")
    write(folder, "langgraph.json", '{"graphs": {"it\'s": "./agent.py:graph"}, "env": ".env"}')
    write(folder, ".env", "OPENAI_API_KEY=real-key\nOPENAI_BASE_URL=http://127.0.0.1:1")
    init(folder)
    done = run_pytest(folder, "-v")
    assert "1 passed" in done.stdout and written in done.stdout, done.stdout


@pytest.mark.long
def test_the_test_beside_a_langgraph_json_passes_with_the_manuals_conftest(folder):
    source = (Path(__file__).parent / "project/graphs.py").read_text()
    needs = "import os\nos.environ['PAYMENTS_FILE']"
    write(folder, "agent.py", f"{source}\n{needs}\ngraph = lambda: create_agent(ChatOpenAI(), [refund])")
    write(folder, "langgraph.json", '{"graphs": {"shop": "./agent.py:graph"}, "env": ".env"}')
    write(folder, ".env", "OPENAI_API_KEY=real-key\nPAYMENTS_FILE=real.log")
    init(folder)
    page = (ROOT / "docs/how-to/test-an-agent.md").read_text()
    write(folder, "conftest.py", page.partition("# conftest.py\n")[2].partition("```")[0])
    done = run_pytest(folder, "-v")
    assert "1 passed" in done.stdout and "is_served" in done.stdout, done.stdout


@pytest.mark.long
def test_the_test_beside_a_langgraph_json_fails_on_a_misspelt_policy(folder):
    source = (Path(__file__).parent / "project/graphs.py").read_text()
    graph = "create_agent(ChatOpenAI(), [refund], response_format=Verdict)"
    write(folder, "agent.py", f"{source}\ngraph = {graph}")
    write(folder, "langgraph.json", '{"graphs": {"shop": "./agent.py:graph"}}')
    init(folder)
    write(folder, "threadkeep.yaml", "extends: ./langgraph.json\ngraphs: {shop: {policies: {refnud: {}}}}")
    output = run_pytest(folder, "-v").stdout
    assert "1 failed" in output and "is_served" in output and "refnud" in output, output


@pytest.mark.long
def test_each_way_to_fail_says_why_from_a_subfolder(folder):
    init(folder)
    write(folder, "broken.yaml", "graphs: {a: ./broken.py:graph}")
    write(folder, "broken.py", "import os\nos.environ['SHOP_ID']")
    write(folder, "unreadable.yaml", "graphs: [")
    tests = """
        from threadkeep.testing import call

        def test_left_over(threadkeep):
            threadkeep.script("Hello.", call("list_notes"))
            threadkeep.send("Hi")

        def test_no_crash(threadkeep):
            threadkeep.crash(after="refund")

        def test_runs_out(threadkeep):
            threadkeep.send("Anyone there?")

        def test_broken(threadkeep):
            threadkeep.serve("broken.yaml")

        def test_unreadable(threadkeep):
            threadkeep.serve("unreadable.yaml")

        def test_missing(threadkeep):
            threadkeep.serve("absent.yaml")

        def test_roles_without_auth_only_warn(threadkeep):
            threadkeep.script("Hello.")
            threadkeep.send("Hi", user="ann")
    """
    write(folder, "tests/deep/test_it.py", tests)
    output = run(folder / "tests/deep", *PYTEST, f"--basetemp={folder.parent / 'temp'}", "--tb=short").stdout
    for expected in [
        "6 failed, 1 passed",
        "never asked for these scripted replies: [list_notes({})]",
        'A planned crash never came, since no tool called "refund" ran',
        "no reply for the model's request 1, which ends with this user message: 'Anyone there?'",
        "Captured threadkeep server call",
        "Threadkeep is serving on",
        "broken.py:2: KeyError: 'SHOP_ID'",
        "unreadable.yaml:1",
        "There is no absent.yaml",
        "threadkeep.yaml has no `auth`",
    ]:
        assert expected in output, output


@pytest.mark.long
def test_what_a_project_stores_as_it_starts_is_there_for_every_test_on_every_xdist_worker(folder):
    app = """
        from contextlib import asynccontextmanager
        from fastapi import FastAPI
        from langgraph_sdk import get_client

        @asynccontextmanager
        async def seed(app):
            await get_client().store.put_item(["shop"], "hours", {"open": 9})
            yield

        app = FastAPI(lifespan=seed)
    """
    write(folder, "web.py", app)
    write(folder, "threadkeep.yaml", "http: {app: ./web.py:app, mount_prefix: /api}\nagents: {a: {model: m}}")
    tests = """
        import pytest

        @pytest.mark.parametrize("number", range(4))
        def test_seeded(threadkeep, number):
            threadkeep.script(f"Reply {number}")
            assert threadkeep.send("Hi")["messages"][-1]["content"] == f"Reply {number}"
            with threadkeep.client() as client:
                item = client.get("/store/items", params={"namespace": "shop", "key": "hours"})
            assert item.json()["value"] == {"open": 9}
    """
    write(folder, "test_it.py", tests)
    done = run_pytest(folder, "-p", "xdist.plugin", "-n", "2")
    assert "4 passed" in done.stdout, done.stdout


@pytest.mark.long
def test_no_process_outlives_a_pytest_that_is_killed_with_its_group(folder):
    shutil.copytree(Path(__file__).with_name("project"), folder, dirs_exist_ok=True)
    test = """
        from threadkeep.testing import call

        def test_hangs(threadkeep):
            threadkeep.script(call("slow_wire", receipt="receipt"))
            threadkeep.send("Wire it", agent="shop")
    """
    write(folder, "test_it.py", test)
    command = [*PYTEST, f"--basetemp={folder.parent / 'temp'}"]
    with subprocess.Popen(command, cwd=folder, env=ENV, start_new_session=True) as process:
        try:
            until((folder / "receipt").exists, timeout=100)
            started = psutil.Process(process.pid).children(recursive=True)
        finally:
            os.killpg(process.pid, signal.SIGKILL)

    assert len(started) > 4
    until(lambda: all(map(is_gone, started)), what="the server and PostgreSQL to end")


@pytest.mark.long
def test_a_process_that_a_tool_has_started_ends_with_pytest(folder):
    tools = '''
        import pathlib, subprocess
        from langchain_core.tools import tool

        @tool
        def render() -> str:
            """Start a long job."""
            pathlib.Path("pid").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
            return "Started."
    '''
    test = """
        from threadkeep.testing import call

        def test_renders(threadkeep):
            threadkeep.script(call("render"), "Done.")
            threadkeep.send("Render it")
    """
    write(folder, "tools.py", tools)
    write(folder, "threadkeep.yaml", "agents: {a: {model: m, tools: [./tools.py:render]}}")
    write(folder, "test_it.py", test)
    assert "1 passed" in run_pytest(folder).stdout
    with suppress(psutil.NoSuchProcess):
        job = psutil.Process(int((folder / "pid").read_text()))
        try:
            until(lambda: is_gone(job), timeout=20, what="the tool's process to end")
        finally:
            job.kill()
