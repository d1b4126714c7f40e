import json
import os
import sys
from pathlib import Path

import jsonschema
import pytest

from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import import_object, prepare_imports
from threadkeep.settings.extending import files_of
from threadkeep.settings.loader import has_store_index, load_project, load_project_environment, served_names
from threadkeep.settings.project import Project

BASE = '{"graphs": {"support": "./support.py:graph", "sales": {"path": "./sales.py:graph", "version": "3"}}}'
EXTENDS = "extends: ./langgraph.json\n"


def mistake(path):
    with pytest.raises(ConfigError) as caught:
        load_project(path)
    return str(caught.value)


def test_mappings_merge_by_key_and_the_extending_file_wins(write):
    write("langgraph.json", BASE)
    text = "graphs:\n  support: {policies: {refund: {role: finance}}}\n  sales: ./new.py:g\n  c: ./c.py:g"
    graphs = load_project(write("threadkeep.yaml", EXTENDS + text)).graphs
    assert {name: (graph.path, graph.version) for name, graph in graphs.items()} == {
        "support": ("./support.py:graph", None),
        "sales": ("./new.py:g", "3"),
        "c": ("./c.py:g", None),
    }
    assert graphs["support"].policies["refund"].role == "finance"
    assert graphs["sales"].policies is None


def test_a_key_with_nothing_under_it_removes_nothing_from_the_base(write):
    write("langgraph.json", '{"graphs": {"a": "./a.py:g"}, "auth": {"path": "./auth.py:auth"}}')
    project = load_project(write("threadkeep.yaml", EXTENDS + "auth:\n  # limits: {}\ngraphs:\n  a:\n"))
    assert (project.auth.path, project.graphs["a"].path) == ("./auth.py:auth", "./a.py:g")


def test_a_graph_stays_guarded_when_its_last_policy_is_commented_out(write):
    write("langgraph.json", BASE)
    text = EXTENDS + "graphs:\n  support:\n    policies:\n      # refund: {}"
    assert load_project(write("threadkeep.yaml", text)).graphs["support"].policies == {}


def test_each_path_starts_at_the_file_that_it_is_written_in(write, tmp_path):
    base = """
        graphs: {a: ./flow.py:graph}
        dependencies: [./lib]
        env: ./local.env
        agents: {ops: {model: m, prompt: {file: ./prompt.md}}}
        mcpServers: {notes: {command: ./run, envFile: notes.env, args: ["${workspaceFolder}"]}}
    """
    write("team/base.yaml", base)
    write("team/flow.py", "from far_helper import graph")
    write("team/lib/far_helper.py", "graph = 'theirs'")
    write("team/local.env", "FROM_ITS_FILE=1")
    write("team/.env", "FROM_BESIDE_IT=2")
    write("team/prompt.md", "Be brief.")
    write("ops/flow.py", "graph = 'ours'")
    text = """
        extends: ..\\team\\base.yaml
        graphs: {a: {version: 2}, b: ./flow.py:graph}
        env: {ADDED: 3}
        agents: {ops: {description: Ours}}
        mcpServers: {notes: {required: true}}
    """
    project = load_project(write("ops/threadkeep.yaml", text))
    prepare_imports(project)
    found = [import_object(project.graphs[n].path, project, ("graphs", n, "path")) for n in "ab"]
    assert found == ["theirs", "ours"]
    assert [os.environ[name] for name in ("FROM_ITS_FILE", "FROM_BESIDE_IT", "ADDED")] == ["1", "2", "3"]
    assert project.agents["ops"].prompt == "Be brief."
    server, team = project.mcp_servers["notes"], tmp_path / "team"
    assert [Path(path) for path in (server.cwd, server.env_file, *server.args)] == [
        team,
        team / "notes.env",
        team,
    ]


def test_a_module_keeps_the_name_that_old_checkpoints_know_its_classes_by(write):
    base = write("team/langgraph.json", '{"graphs": {"a": "./my.flow.py:Order"}}')
    write("team/my.flow.py", "class Order: ...")
    names = []
    for path in (base, write("threadkeep.yaml", "extends: team/langgraph.json")):
        names.append(
            import_object("./my.flow.py:Order", load_project(path), ("graphs", "a", "path")).__module__
        )
        del sys.modules[names[-1]]
    assert names[0] == names[1]


def test_errors_and_warnings_name_the_file_that_has_the_value(write):
    write("langgraph.json", '{\n"graphs": {\n"a": "./a.py:g"},\n"python_version": "3.12",\n"brand_new": 1}')
    project = load_project(write("threadkeep.yaml", EXTENDS + "graphs:\n\n\n  a:\n    policies: {}"))
    assert project.warnings == ["langgraph.json:5: brand_new is not supported, and has no effect"]
    assert str(project.error(("graphs", "a", "path"), "no")) == "langgraph.json:3: no"
    assert str(project.error(("graphs", "a", "policies"), "no")) == "threadkeep.yaml:6: no"

    write("langgraph.json", '{"graphs": {"a": "./a.py:g"},\n"store": {"ttl": 5}}')
    lines = mistake(write("threadkeep.yaml", EXTENDS + "\nbrand_new: 1")).splitlines()
    assert [line.partition(": ")[0] for line in lines] == ["langgraph.json:2", "threadkeep.yaml:3"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "extends: langraph.json",
            '1: there is no file langraph.json to extend. Did you mean "langgraph.json"?',
        ),
        ("extends: ${BASE}", "1: there is no file ${BASE} to extend. extends takes no variables."),
        ("extends: .", "1: extends names the folder"),
        ("extends: [a, b]", "1: extends takes one file"),
        ("extends: threadkeep.yaml", "1: a file can't extend itself"),
        (
            EXTENDS + "graphs:\n  suport: {policies: {}}",
            '3: langgraph.json has no graph "suport". Did you mean "support"?',
        ),
        (EXTENDS + "graphs:\n  x:", '3: langgraph.json has no graph "x". Its graphs are support, sales.'),
    ],
)
def test_a_mistake_about_the_base_is_named(write, text, expected):
    write("langgraph.json", BASE)
    assert mistake(write("threadkeep.yaml", text)).startswith(f"threadkeep.yaml:{expected}")


def test_a_chain_merges_and_a_cycle_is_shown(write):
    write("langgraph.json", BASE)
    write("b.yaml", EXTENDS + "env: {A: b, B: b}\ngraphs: {support: {version: b, description: B}}")
    top = write("a.yaml", "extends: b.yaml\nenv: {A: a}\ngraphs: {support: {version: a}}")
    project = load_project(top)
    support = project.graphs["support"]
    assert (support.path, support.version, support.description) == ("./support.py:graph", "a", "B")
    assert (os.environ["A"], os.environ["B"], project.warnings) == ("a", "b", [])
    write("b.yaml", "env: {}\nextends: a.yaml")
    assert mistake(top) == "b.yaml:2: a file can't extend itself: a.yaml extends b.yaml extends a.yaml"


def test_the_commands_that_only_glance_at_the_file_follow_it_to_the_base(write, tmp_path):
    base = {"graphs": {"a": "${UNSET}"}, "store": {"index": {"dims": 2}}, "env": {"SEEN": "yes"}}
    write("team/langgraph.json", json.dumps(base))
    path = write("threadkeep.yaml", "extends: team/langgraph.json\ngraphs: {b: ./b.py:g}")
    load_project_environment(path)
    assert (served_names(path), has_store_index(path), os.environ["SEEN"]) == (["a", "b"], True, "yes")
    assert files_of(path) == [path, write("team/langgraph.json", "{broken")]


def test_the_schema_takes_a_graph_without_a_path():
    jsonschema.validate({"extends": "x.json", "graphs": {"a": {"policies": {}}}}, Project.model_json_schema())
