import json
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from support.server import clean_env
from threadkeep.cli.api_client import ApiClient
from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import describe_failure
from threadkeep.settings.environment import Environment
from threadkeep.settings.loader import find_project, load_project

GRAPH = "graphs: {a: ./a.py:graph}\n"
AGENT = "agents:\n  a:\n    model: m\n"


def mistake(path: Path) -> str:
    with pytest.raises(ConfigError) as caught:
        load_project(path)
    return str(caught.value)


def test_threadkeep_yaml_wins_over_langgraph_json(write):
    assert find_project(None) is None
    write("langgraph.json", "{}")
    assert find_project(None) == Path("langgraph.json")
    write("threadkeep.yaml", GRAPH)
    assert find_project(None) == Path("threadkeep.yaml")


def test_a_missing_config_is_an_error_rather_than_the_demo(write):
    with pytest.raises(ConfigError, match=r"other\.yaml: no such file"):
        find_project(Path("other.yaml"))


def test_later_stages_can_point_at_a_line(write, tmp_path):
    project = load_project(write("sub/threadkeep.yaml", AGENT + "    tools:\n      - x\n      - y\n"))
    assert project.root == tmp_path / "sub"
    assert str(project.error(("agents", "a", "tools", 1), "no")) == "sub/threadkeep.yaml:6: no"
    assert str(project.error(("agents", "a", "prompt"), "no")) == "sub/threadkeep.yaml:2: no"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GRAPH + "mcp_servers: {}", '2: unknown key "mcp_servers". Did you mean "mcpServers"?'),
        ("agents:\n  a:\n    modle: m", '3: unknown key "modle" in agents.a. Did you mean "model"?'),
        (
            AGENT + "    policies:\n      x: {aproval: never}",
            '5: unknown key "aproval" in agents.a.policies.x. Did you mean "approval"?',
        ),
        ("agents:\n  a:\n    prompt: p", '2: agents.a needs the key "model"'),
        (AGENT + "    tools: x", "4: agents.a.tools must be a list"),
        (AGENT + "    max_steps: 0", "4: agents.a.max_steps: must be greater than or equal to 1"),
        (AGENT + "    max_steps: true", "4: agents.a.max_steps: must be a valid integer"),
        (AGENT + "    model: n", '4: "model" is already given on line 3'),
        (AGENT + "\tprompt: p", "Use spaces, not tabs"),
        (AGENT + "    tools: [${TOOL}]", 'write "${NAME}" with the quotes'),
        (AGENT + '    prompt: "open\n    tools: []', "4: this is not valid YAML"),
        (AGENT + "    prompt: \x07", "4: remove the control character U+0007"),
        (AGENT + "    prompt: ${input:HOME}", "4: write a variable as ${NAME}"),
        (GRAPH + "---\n" + GRAPH, "Remove this --- line"),
        (GRAPH + "env: [[a]]", "2: env[0] must be text"),
        (GRAPH + "env: {A: [1]}", "2: env.A must be text"),
        (GRAPH + "dependencies: &loop [*loop]", "2: this value contains itself"),
        (GRAPH + AGENT, '3: "a" is both a graph and an agent'),
        ("graphs:\n  # a: ./a.py:graph", "1: there is nothing to serve"),
        ("", "1: the file must be a mapping"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place_and_cause(write, text, expected):
    message = mistake(write("threadkeep.yaml", text))
    assert message.startswith("threadkeep.yaml:") and "\n" not in message
    assert expected in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_and_line_endings_make_no_difference(write, encoding):
    def saved(text: str) -> bytes:
        return text.replace("\n", "\r\n").encode(encoding)

    write(".env", saved("WHO=Zoë\n"))
    path = write("threadkeep.yaml", saved(AGENT + "    prompt: |\n      Grüße\n      ${WHO}\n"))
    assert load_project(path).agents["a"].prompt == "Grüße\nZoë\n"


def test_a_legacy_encoding_is_refused_at_its_line(write):
    path = write("threadkeep.yaml", (AGENT + "    prompt: Grüße").encode("cp1252"))
    assert mistake(path).startswith("threadkeep.yaml:4: this is not UTF-8")


def test_text_stays_as_it_was_typed(write):
    typed = ["no", "on", "1e3", "1.10", "010", "0x1F", "True", "12:30", "2024-01-02", "1_000"]
    text = f"""
        graphs:
          no: {{path: ./a.py:graph, version: 1.10}}
        mcpServers:
          s: {{command: x, args: [{", ".join(typed)}], env: {{PIN: 0123}}}}
    """
    project = load_project(write("threadkeep.yaml", text))
    assert project.graphs["no"].version == "1.10"
    assert project.mcp_servers["s"].args == typed
    assert project.mcp_servers["s"].env["PIN"].get_secret_value() == "0123"


def test_free_form_values_keep_their_types(write):
    text = "agents:\n  a:\n    model: {name: m, options: {a: 1e3, b: false, c: no, d: null, e: '1'}}"
    options = load_project(write("threadkeep.yaml", text)).agents["a"].model.options
    assert options == {"a": 1000.0, "b": False, "c": "no", "d": None, "e": "1"}


def test_an_agent_can_merge_in_another(write):
    text = "agents:\n  a: &base {model: m, max_steps: 3}\n  b: {max_steps: 4, <<: *base}"
    agent = load_project(write("threadkeep.yaml", text)).agents["b"]
    assert (agent.model.name, agent.max_steps) == ("m", 4)


def test_json_may_have_tabs_and_any_character(write):
    description = "🙂 a\u2028b\u0085 \x7f # c: /"
    document = {"graphs": {"é": {"path": "./a.py:graph", "description": description}}}
    for ensure_ascii in (True, False):
        text = json.dumps(document, indent="\t", ensure_ascii=ensure_ascii).encode()
        assert load_project(write("langgraph.json", text)).graphs["é"].description == description


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{\n"graphs": {},\n"graphs": {}}', '3: "graphs" is already given on line 2'),
        ('{\n"graphs": {} // none\n}', "2: this is not valid JSON"),
        ('{\n\t"grahps": {}}', '2: unknown key "grahps". Did you mean "graphs"?'),
        ('{"auth": {"path": "a:b",\n"tokens": []}}', '2: unknown key "tokens" in auth'),
    ],
)
def test_a_mistake_in_json_gets_its_line(write, text, expected):
    assert f"langgraph.json:{expected}" in mistake(write("langgraph.json", text))


def test_langgraph_json_loads_with_a_warning_for_each_unsupported_key(write):
    text = """
        {"python_version": "3.12", "dockerfile_lines": ["RUN echo ${UNSET_NAME}"],
         "dependencies": [".", "langchain_openai"], "graphs": {"a": "./a.py:graph"},
         "ui": {"a": "./ui.tsx"},
         "http": {"mount_prefix": "api/", "disable_store": true, "compression": true},
         "webhooks": {"headers": {"X-Key": "${{ env.LG_KEY }}"}},
         "telepathy": true,
         "store": {"index": {"embed": "openai:small", "dims": 8}, "ttl": {"default_ttl": 60}},
         "checkpointer": {"serde": {"allowed_msgpack_modules": [["shop", "Order"]]}}}
    """
    project = load_project(write("langgraph.json", text))
    assert [warning.split(" is not")[0] for warning in project.warnings] == [
        "langgraph.json:3: ui",
        "langgraph.json:4: http.compression",
        "langgraph.json:5: webhooks.headers",
        "langgraph.json:6: telepathy",
    ]
    assert project.webhooks is None
    assert project.http.mount_prefix == "/api"
    assert project.store.index.dims == 8
    assert project.checkpointer.serde.allowed_msgpack_modules == [["shop", "Order"]]


def test_variables_are_expanded_once(write):
    os.environ.update(STEPS="7", EMPTY="", TRICKY="a: ${STEPS} #")
    text = AGENT + "    max_steps: ${STEPS}\n    prompt: ${TRICKY}|${EMPTY:-x}|${EMPTY}|$${STEPS}|$5"
    agent = load_project(write("threadkeep.yaml", text)).agents["a"]
    assert (agent.max_steps, agent.prompt) == (7, "a: ${STEPS} #|x||${STEPS}|$5")


def test_cursors_variables_are_expanded(write):
    os.environ.update(TOKEN="t")
    path = write("threadkeep.yaml", AGENT + "    prompt: ${env:TOKEN} ${workspaceFolder}/docs ${userHome}")
    assert (
        load_project(path).agents["a"].prompt == f"t {path.absolute().parent}/docs {os.path.expanduser('~')}"
    )


def test_every_unset_variable_is_named_with_its_line(write):
    path = write("threadkeep.yaml", AGENT + "    prompt: ${UNSET_A}\n    description: ${UNSET_B}")
    first, second = mistake(path).splitlines()
    assert first.startswith("threadkeep.yaml:4: the variable UNSET_A is not set")
    assert second.startswith("threadkeep.yaml:5: the variable UNSET_B is not set")


@pytest.mark.parametrize(
    "line",
    [
        "time_budget: ${SECRET}",
        "max_steps: ${SECRET}",
        "fallback_model: {name: m, api_key: [hunter2]}",
        "fallback_model: {name: m, api_key:hunter2}",
        "fallback_model: {name: m, api_key: *hunter2}",
        "fallback_model: {name: m, api_key: !hunter2 }",
        "fallback_model: {name: m, api_key: 'hunter2}",
    ],
)
def test_errors_never_show_a_secret(write, line):
    os.environ["SECRET"] = "hunter2\\'\n"
    message = mistake(write("threadkeep.yaml", f"{AGENT}    {line}"))
    assert message.startswith("threadkeep.yaml:4: ")
    assert "hunter2" not in message


@pytest.mark.parametrize("env", ["./more.env", "{A: key, B: key, C: key, D: key}"])
def test_the_first_source_of_a_variable_wins(write, env):
    os.environ["A"] = "shell"
    write(".env", "A=cwd\nB=cwd")
    write("sub/.env", "A=beside\nB=beside\nexport C='beside'")
    write("sub/more.env", "A=key\nB=key\nC=key\nD=key")
    path = write("sub/threadkeep.yaml", AGENT + "    prompt: ${A} ${B} ${C} ${D}\nenv: " + env)
    assert load_project(path).agents["a"].prompt == "shell cwd beside key"


def test_a_missing_env_file_is_a_warning(write):
    project = load_project(write("threadkeep.yaml", GRAPH + "env: .env"))
    assert project.warnings == ["threadkeep.yaml:2: the env file .env doesn't exist"]


@pytest.mark.parametrize(
    "line", ["KEY: hunter2", "KEY='hunter2", "hunter2", "set KEY=hunter2", "$env:K=hunter2"]
)
def test_a_line_of_dotenv_that_sets_nothing_is_refused(write, line):
    with pytest.raises(ConfigError, match=r"^\.env:4: write this line as NAME=value") as caught:
        Environment().load(write(".env", f"# keys\nA=1\n\n{line}\n"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ("webhooks: {secret: 'whsec_this is not base64!'}", "webhooks.secret: what follows whsec_ is not"),
        ("webhooks: {secret: whsec_aaaaaaaaaaaaa}", "webhooks.secret: what follows whsec_ is not"),
        ("http: {cors: {allow_origin_regex: '(open'}}", "http.cors.allow_origin_regex: not a regular"),
    ],
)
def test_a_value_that_would_fail_only_when_used_is_refused_at_once(write, section, expected):
    assert f"threadkeep.yaml:2: {expected}" in mistake(write("threadkeep.yaml", GRAPH + section))


def test_the_clients_of_a_server_read_the_environment_that_it_does(write):
    write("server.env", "THREADKEEP_PORT=45678\nTHREADKEEP_DATABASE_URL=postgresql:///elsewhere")
    write("threadkeep.yaml", GRAPH + "env: server.env")
    backup = [sys.executable, "-P", "-m", "threadkeep.db.cluster", "pg_dump"]
    said = subprocess.run(backup, env=clean_env(), capture_output=True, text=True).stderr

    assert "THREADKEEP_DATABASE_URL is set, so the private database isn't in use" in said
    assert ApiClient.of(Namespace(url=None, api_key=None)).url == "http://127.0.0.1:45678"


def test_a_broken_project_file_leaves_those_clients_with_dotenv(write, capsys):
    write(".env", "THREADKEEP_PORT=45678")
    write("threadkeep.yaml", "graphs: [")

    assert ApiClient.of(Namespace(url=None, api_key=None)).url == "http://127.0.0.1:45678"
    assert "not valid YAML" in capsys.readouterr().err


@pytest.mark.parametrize("libraries", ["site-packages", "dist-packages"])
def test_a_library_that_fails_on_import_is_blamed_on_the_line_that_imports_it(write, libraries):
    project = load_project(write("threadkeep.yaml", GRAPH))
    library = compile("1 / 0", f"/usr/lib/python3/{libraries}/broken.py", "exec")
    with pytest.raises(ZeroDivisionError) as caught:
        exec(compile("exec(library)", "mine.py", "exec"), {"library": library})
    assert describe_failure(caught.value, project).startswith("mine.py:1: ZeroDivisionError")
