import json
import subprocess
import sys
from pathlib import Path

import httpx
import jsonschema
import psycopg
import pytest
from ruamel.yaml import YAML

from support.model import ScriptedModel
from support.server import until
from threadkeep.agent.openai_compatible import CompatibleModel
from threadkeep.cli.checks import _ask_for_models
from threadkeep.cli.entry import main
from threadkeep.cli.report import Report
from threadkeep.demo.notes_project import DEMO_FILE
from threadkeep.settings.env import Settings

DOCS = Path(__file__).parents[2] / "docs"


def run(*args: str) -> int:
    with pytest.raises(SystemExit) as caught:
        main(args)
    return caught.value.code


def test_help_imports_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "threadkeep", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "serve" in done.stdout
    assert not [name for name in ("pydantic", "langgraph", "psycopg", "rich") if name in done.stderr]


def test_a_mistake_stops_serve_with_one_line(write, threadkeep):
    write("threadkeep.yaml", "grahps: {}")
    done = threadkeep("serve")
    assert done.returncode == 1
    assert done.stderr == 'threadkeep.yaml:1: unknown key "grahps". Did you mean "graphs"?\n'


def test_init_overwrites_nothing(write, capsys):
    gitignore = write("new/.gitignore", ".env\n*.log")
    assert run("init", "new") == 0
    assert gitignore.read_text() == ".env\n*.log\n.threadkeep/\n"
    write("old/langgraph.json", "{}")
    write("old/threadkeep.yml", "")
    assert run("init", "old") == 1
    assert "old/threadkeep.yml exists already" in capsys.readouterr().err


@pytest.mark.parametrize("existing", [None, "test_threadkeep.py"])
def test_init_puts_its_test_with_the_projects_own(write, threadkeep, tmp_path, existing):
    write("langgraph.json", '{"graphs": {"a": "./absent.py:graph"}}')
    write("tests/test_mine.py", "")
    if existing:
        write(existing, "# mine")
    done = threadkeep("init")
    expected = existing or "tests/test_threadkeep.py"
    assert list(tmp_path.rglob("test_threadkeep.py")) == [tmp_path / expected]
    assert f"pytest {expected}" in done.stdout


def test_migrate_needs_the_projects_database_but_not_its_keys(write, threadkeep, new_database):
    url = new_database(migrated=False)
    write("db.env", f'DATABASE_URL="{url}"')
    write("threadkeep.yaml", "env: db.env\nagents:\n  a:\n    model: ${UNSET_NAME}")
    assert threadkeep("migrate").returncode == 0
    with psycopg.connect(url) as conn:
        assert conn.execute("SELECT count(*) FROM threadkeep_schema").fetchone() == (1,)


@pytest.mark.long
def test_check_passes_a_new_project_with_only_warnings_for_what_is_optional(write, threadkeep, new_database):
    assert run("init") == 0
    more = """
  keyless: {model: m}
  unset: {model: {name: m, api_key: "${UNSET_KEY}"}}
  local:
    {model: {name: m, base_url: "${URL}"}, tools: [notes, "./more.py:bare"], policies: {bare: {role: boss}}}
mcpServers:
  notes: {command: "${PYTHON}", args: [-m, threadkeep.demo.notes_server, notes.db]}
  absent: {command: ./absent}
"""
    written = Path("threadkeep.yaml").read_text()
    assert "on_message: wait" in written and "keep: 365d" in written
    write("threadkeep.yaml", (written.replace("keep: 365d", "require_interrupt_id: true") + more).encode())
    write("more.py", "def bare(x: int) -> int:\n    'Double it.'")
    with ScriptedModel() as model:
        done = threadkeep("check", URL=model.url, PYTHON=sys.executable, DATABASE_URL=new_database())
    assert done.returncode == 0, done.stdout
    for expected in [
        'agent "assistant", with list_notes, read_note, add_note, delete_note',
        "notes__delete_note",
        "tool bare has parameters with no description: x",
        "the variable UNSET_KEY is not set",
        'MCP server "absent"',
        "it has no key and no URL",
        " answers\n",
        "with current tables",
        "without auth, anyone may decide",
        'the policy for "bare" names a role, but approvals.keep is not set',
    ]:
        assert expected in done.stdout
    assert not Path(".threadkeep").exists()


@pytest.mark.parametrize(
    ("listing", "said"),
    [
        ({"data": [{"id": "large"}]}, "that the server lists: large"),
        ({"data": [{"id": "small:latest"}]}, "answers"),
        (["something else"], "answers"),
    ],
)
async def test_check_warns_of_a_model_that_its_server_does_not_list(capsys, listing, said):
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=listing))
    async with httpx.AsyncClient(transport=transport) as http:
        model = CompatibleModel(
            model="small", base_url="http://127.0.0.1:1", api_key="none", http_async_client=http
        )
        await _ask_for_models(model, Report())
    assert said in capsys.readouterr().out


@pytest.mark.long
def test_check_reports_every_fault_at_once(write, threadkeep, tmp_path):
    text = """
        graphs:
          broken: ./flow.py:graph
        mcpServers:
          absent: {command: ./absent, required: true}
        agents:
          ops: {model: m, tools: [refnud]}
    """
    write("threadkeep.yaml", text)
    write("flow.py", "raise ValueError('\\x1b[2J')")
    done = threadkeep("check", DATABASE_URL=f"postgresql://ann:hunter2@/x?host={tmp_path}")
    faults = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("fault")]
    assert faults == ["threadkeep.yaml:4:", "threadkeep.yaml:2:", "threadkeep.yaml:6:", "Can't"]
    assert done.returncode == 1
    assert "hunter2" not in done.stdout + done.stderr and "\x1b" not in done.stdout


@pytest.mark.long
def test_check_finds_what_would_stop_a_start(write, threadkeep, new_database):
    text = """
        graphs:
          old: ./flow.py:graph
          new: ./flow.py:graph
        versions:
          flow: {old: 50, new: 50}
        store:
          index: {embed: ./flow.py:NOT_A_MODEL, dims: 3}
        http:
          app: ./flow.py:app
    """
    write("threadkeep.yaml", text)
    flow = """
        from langgraph.graph import START, MessagesState, StateGraph
        from starlette.applications import Starlette

        graph = StateGraph(MessagesState).add_node("rest", lambda state: {}).add_edge(START, "rest")
        app = Starlette(lifespan=lambda app: 1 / 0)
        NOT_A_MODEL = 3
    """
    write("flow.py", flow)
    taken = new_database(migrated=False)
    with psycopg.connect(taken) as conn:
        conn.execute("CREATE TABLE runs (miles int)")
    done = threadkeep("check", DATABASE_URL=taken, THREADKEEP_HOST="0.0.0.0")

    faults = "".join(line for line in done.stdout.splitlines() if line.startswith("fault"))
    for cause in ("same version", "neither a function", "lifespan failed", "without auth", '"runs" already'):
        assert cause in faults, done.stdout


def test_the_published_schema_is_current_and_fits_our_own_projects(write, capsys):
    assert run("schema") == 0
    schema = json.loads(capsys.readouterr().out)
    published = json.loads((DOCS / "threadkeep.schema.json").read_text())
    assert schema == published, "run: threadkeep schema > docs/threadkeep.schema.json"
    run("init")
    for path in (DEMO_FILE, Path("threadkeep.yaml")):
        jsonschema.validate(YAML(typ="safe").load(path), schema)


def test_every_setting_is_documented():
    page = (DOCS / "reference/configuration.md").read_text()
    names = [
        field.validation_alias or f"THREADKEEP_{name.upper()}"
        for name, field in Settings.model_fields.items()
    ]
    assert [name for name in names if f"`{name}`" not in page] == []


FLOW = """
    import os
    from pydantic import BaseModel
    from langgraph.graph import START, StateGraph
    from typing_extensions import TypedDict

    class Order(BaseModel):
        item: str

    class State(TypedDict):
        order: Order | None
        said: str

    def step(state):
        before = state.get("order")
        return {"order": Order(item=os.environ["ITEM"]), "said": before.item if before else "nothing"}

    graph = StateGraph(State).add_node(step).add_edge(START, "step").compile().with_config(tags=["x"])
"""


@pytest.mark.long
def test_reload_waits_out_a_mistake_and_keeps_the_process_and_its_threads(serve):
    base = '{"graphs": {"a": "./flow.py:graph"}}'
    files = {
        "base.json": base,
        "ops/threadkeep.yaml": "extends: ../base.json",
        "flow.py": FLOW,
        ".env": "ITEM=tea",
    }
    server = serve(files, args=["--reload", "--config", "ops"], fork=False)
    thread = server.thread()
    server.wait(thread, "a", {"said": ""})

    (server.folder / "base.json").write_text("{")
    until(lambda: "Waiting for a change" in server.log)
    assert "base.json:1: this is not valid JSON" in server.log
    (server.folder / ".env").write_text("ITEM coffee")
    (server.folder / "base.json").write_text(base)
    until(lambda: ".env:1:" in server.log.rpartition("Waiting for a change")[0])
    assert ".env:1: write this line as NAME=value" in server.log
    (server.folder / ".env").write_text("ITEM=coffee")
    until(lambda: server.log.count("is serving on") == 2)

    server.http.base_url = server.log.rpartition("is serving on ")[2].split()[0]
    # `said` also shows that a class in the state comes back as itself, in spite of with_config().
    assert server.wait(thread, "a", {"said": ""}) == {"order": {"item": "coffee"}, "said": "tea"}
    assert server.stop() == 0
