"""What a project's owner might expect otherwise is said, at the start and by `check`."""

import os

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from threadkeep.db.migrate import foreign_tables, migrate
from threadkeep.db.url import reachable
from threadkeep.errors import ConfigError, StartupError
from threadkeep.settings.env import read_settings
from threadkeep.settings.loader import load_project

GRAPH = "graphs: {a: ./a.py:graph}\n"
AGENT = "agents:\n  a:\n    model: m\n"


def warnings(write, text):
    return load_project(write("threadkeep.yaml", text)).warnings


@pytest.mark.parametrize("key", ["", "env: .env", "env: ./.env"])
def test_a_variable_that_the_environment_overrides_is_named_once_without_its_values(write, key):
    os.environ.update(KEY="hunter1", SAME="same", BLANK="filled in")
    write(".env", "SAME=same\n\nKEY=hunter2\nBLANK=\nGROWS=${GROWS}x\nEARLY=${LATE}\nLATE=1")
    [warning] = warnings(write, GRAPH + key)
    assert warning.startswith(".env:3: KEY has another value in the environment, which wins")
    assert "hunter" not in warning
    assert os.environ["KEY"] == "hunter1"


@pytest.mark.parametrize(("key", "place"), [("prod.env", "prod.env:1"), ("{KEY: b}", "threadkeep.yaml:2")])
def test_a_variable_that_another_file_overrides_names_that_file(write, key, place):
    write(".env", "KEY=a")
    write("prod.env", "KEY=b")
    [warning] = warnings(write, f"{GRAPH}env: {key}")
    assert warning.startswith(f"{place}: KEY has another value in .env, which wins")


def test_env_may_list_the_names_that_the_project_needs(write):
    write(".env", "FROM_FILE=1")
    os.environ["FROM_SHELL"] = "1"
    [warning] = warnings(write, GRAPH + "env:\n- FROM_FILE\n- FROM_SHELL\n- FROM_NOWHERE")
    assert warning.startswith("threadkeep.yaml:5: env lists FROM_NOWHERE, which is not set")


def test_an_entry_of_env_that_is_no_name_is_not_shown(write):
    [warning] = warnings(write, GRAPH + "env: [KEY=hunter2]")
    assert "only names" in warning and "hunter2" not in warning


@pytest.mark.parametrize(
    "entry",
    [
        "{command: x, env: {KEY: $TOKEN}}",
        "{command: x, env: {KEY: '%TOKEN%'}}",
        "{command: x, args: [--key=$TOKEN]}",
        "{url: 'http://127.0.0.1:1', headers: {Authorization: Bearer $TOKEN}}",
        "{url: 'http://127.0.0.1:1/?key=$TOKEN'}",
    ],
)
def test_a_variable_without_braces_stays_text_and_gets_a_warning(write, entry):
    [warning] = warnings(write, f"{GRAPH}mcpServers:\n  s: {entry}")
    assert warning.startswith("threadkeep.yaml:3: ") and "write ${TOKEN}" in warning


def test_a_variable_without_braces_in_dotenv_gets_a_warning_unless_it_is_in_single_quotes(write):
    write(".env", "FIRST=$TOKEN\nSECOND='$TOKEN'")
    [warning] = warnings(write, GRAPH + "env: .env")
    assert warning.startswith(".env:1: ") and "write ${TOKEN}" in warning
    assert os.environ["FIRST"] == "$TOKEN"


@pytest.mark.parametrize(
    "text",
    [
        AGENT + "    prompt: Quote prices as $5, and shares as $ACME or US$ABC.",
        AGENT + "    output_schema: {$ref: '#/$defs/A', $defs: {A: {type: object}}}",
        GRAPH + "mcpServers: {s: {command: sh, args: [-c, 'exec $HOME/serve']}}",
        GRAPH + "mcpServers: {s: {command: x, env: {A: pa$SWORD, B: $2b$12$ABC, C: $ecret, D: a%C3%A9}}}",
    ],
)
def test_other_dollar_signs_get_no_warning(write, text):
    assert warnings(write, text) == []


@pytest.mark.parametrize("path", ["./prompt.md", "prompts/ops.txt", "SYSTEM.MD", "my prompt", "../ops"])
def test_a_prompt_that_looks_like_a_path_stays_text_and_gets_a_warning(write, path):
    write("my prompt", "Be brief.")
    project = load_project(write("threadkeep.yaml", f"{AGENT}    prompt: {path}"))
    assert project.agents["a"].prompt == path
    [warning] = project.warnings
    assert warning.startswith("threadkeep.yaml:4: ") and f"prompt: {{file: {path}}}" in warning


@pytest.mark.parametrize("prompt", ["Follow README.md", "yes/no", "Help.", "x" * 5000, '"a\\0b"'])
def test_an_ordinary_prompt_gets_no_warning(write, prompt):
    assert warnings(write, f"{AGENT}    prompt: {prompt}") == []


def test_a_prompt_file_makes_the_same_agent_as_its_text_would(write):
    def described(prompt):
        project = load_project(write("sub/threadkeep.yaml", f"{AGENT}    prompt: {prompt}"))
        return project.agents["a"].model_dump_json()

    write("sub/prompt.md", "Grüße, ${NOT_A_VARIABLE}\r\n".encode("utf-8-sig"))
    before = described("{file: ./prompt.md}")
    assert before == described(r'"Grüße, $${NOT_A_VARIABLE}\n"')
    write("sub/prompt.md", "Be brief.")
    assert described("{file: ./prompt.md}") != before


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{file: gone.md}", "gone.md: can't be read: No such file"),
        ("{file: .}", "can't be read: Is a directory"),
        ("{file: empty.md}", "empty.md is empty"),
        ("{file: old.md}", "old.md:1: this is not UTF-8"),
        ("{path: empty.md}", "as text, or as {file: ./prompt.md}"),
        ("{file: [empty.md]}", "as text, or as {file: ./prompt.md}"),
        (r'{file: "a\0"}', "as text, or as {file: ./prompt.md}"),
    ],
)
def test_a_prompt_file_that_cannot_be_used_stops_the_start(write, prompt, expected):
    write("empty.md", b" \n")
    write("old.md", "Grüße".encode("cp1252"))
    with pytest.raises(ConfigError, match=r"^threadkeep\.yaml:4: ") as caught:
        warnings(write, f"{AGENT}    prompt: {prompt}")
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    "entry",
    [
        "{disabled: true, url: ''}",
        "{enabled: false, command: '', type: http}",
        "{disabled: true}",
        "{disabled: true, url: '${UNSET_URL}', headers: {Key: $TOKEN}}",
        "{disabled: '${OFF:-true}', url: '${UNSET_URL}'}",
    ],
)
def test_a_disabled_mcp_server_need_not_be_complete(write, entry):
    project = load_project(write("threadkeep.yaml", f"{GRAPH}mcpServers:\n  s: {entry}"))
    assert project.mcp_servers["s"].disabled and project.warnings == []


def test_an_enabled_mcp_server_needs_one_of_command_and_url_filled_in(write):
    assert warnings(write, GRAPH + "mcpServers: {s: {command: x, url: ''}}") == []
    with pytest.raises(ConfigError, match="give either command"):
        warnings(write, GRAPH + "mcpServers: {s: {url: ''}}")
    with pytest.raises(ConfigError, match="UNSET_URL is not set"):
        warnings(write, GRAPH + "mcpServers: {s: {disabled: false, url: '${UNSET_URL}'}}")


@pytest.fixture
def settings(write):
    def settings(**variables):
        for name in ("DATABASE_URL", "DATABASE_URI", "POSTGRES_URI"):
            os.environ.pop(name, None)
        os.environ.update(variables)
        return read_settings()

    return settings


@pytest.mark.parametrize(
    ("given", "level"), [("INFO", "info"), ("Warn", "warning"), ("CRITICAL", "critical")]
)
def test_a_log_level_may_be_spelled_as_other_programs_do(settings, given, level):
    assert settings(THREADKEEP_LOG_LEVEL=given).log_level == level


def test_the_port_variable_that_kubernetes_injects_counts_as_unset(settings, write):
    injected = settings(THREADKEEP_PORT="tcp://127.0.0.1:80")
    assert injected.port == type(injected).model_fields["port"].default
    assert "Kubernetes" in injected.warnings()[0]
    write(".env", "THREADKEEP_PORT=8123")
    assert warnings(write, GRAPH) == []
    assert read_settings().port == 8123


def test_our_own_database_variable_wins(settings):
    both = settings(DATABASE_URL="sqlite:///shop.db", THREADKEEP_DATABASE_URL="postgresql:///ours")
    assert both.database_url.get_secret_value() == "postgresql:///ours"
    assert settings(DATABASE_URL="sqlite:///shop.db", THREADKEEP_DATABASE_URL="private").database_url is None


@pytest.mark.parametrize("name", ["DATABASE_URI", "POSTGRES_URI"])
def test_another_servers_database_variable_is_said_to_be_unused(settings, name):
    url = "postgresql://ann:hunter2@/shop"
    [warning] = settings(**{name: url}).warnings()
    assert warning.startswith(f"{name} is set") and "private" in warning and "hunter2" not in warning
    assert settings(**{name: url, "DATABASE_URL": url}).warnings() == []


def as_url(database, query):
    return (
        "postgresql://{user}@/{dbname}?host={host}&port={port}&".format(**conninfo_to_dict(database)) + query
    )


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("ssl=require", {"sslmode": "require"}),
        ("ssl=True", {"sslmode": "require"}),
        ("ssl=false", {"sslmode": "disable"}),
        ("sslmode=prefer&ssl=true", {"sslmode": "prefer"}),
        ("pgbouncer=true&connection_limit=1&application_name=a+b%20c", {"application_name": "a+b c"}),
        ("schema=public", {"options": None}),
    ],
)
def test_a_url_may_have_the_parameters_of_other_drivers(database, query, options):
    given = conninfo_to_dict(reachable(as_url(database, query), "DATABASE_URL"))
    assert {name: given.get(name) for name in options} == options


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ssl=maybe", "sslmode=require"),
        ("colour=blue", 'Remove "colour"'),
        ("schema=absent", 'CREATE SCHEMA "absent"'),
    ],
)
def test_a_parameter_that_cannot_work_says_what_to_write(database, query, expected):
    with pytest.raises(StartupError, match="THREADKEEP_DATABASE_URL") as caught:
        reachable(as_url(database, query), "THREADKEEP_DATABASE_URL")
    assert expected in str(caught.value)


def test_an_applications_url_of_another_kind_points_to_our_own_variable():
    with pytest.raises(StartupError, match=r"DATABASE_URL is not a PostgreSQL URL.*THREADKEEP_DATABASE_URL"):
        reachable("sqlite:///shop.db", "DATABASE_URL")


def test_the_schema_in_a_url_gets_the_tables(new_database):
    database = new_database(migrated=False)
    with psycopg.connect(database, autocommit=True) as conn:
        conn.execute('CREATE TABLE runs (miles int); CREATE SCHEMA "My agents"')
        url = reachable(as_url(database, "schema=My%20agents&options=-cjit%3Doff"), "DATABASE_URL")
        migrate(url)
        assert conn.execute('SELECT count(*) FROM "My agents".threads').fetchone() == (0,)
    assert foreign_tables(url) == ["public.runs"]


def test_our_own_tables_are_not_taken_for_an_applications(database):
    assert foreign_tables(database) == []


@pytest.mark.long
def test_the_start_and_check_say_the_same(serve, new_database, threadkeep):
    database = new_database()
    with psycopg.connect(database) as conn:
        conn.execute("CREATE TABLE invoices (id int)")
    files = {
        "langgraph.json": '{"graphs": {"a": "./a.py:graph"}, "env": ["UNSET_NAME"]}',
        ".env": "COLOUR=red\nPOSTGRES_URI=postgresql:///other\nKEY=$TOKEN",
        "a.py": """
            from langgraph.graph import START, MessagesState, StateGraph
            graph = StateGraph(MessagesState).add_node("rest", lambda state: {}).add_edge(START, "rest")
        """,
    }
    env = {"COLOUR": "blue", "THREADKEEP_LOG_LEVEL": "INFO", "THREADKEEP_PORT": "tcp://127.0.0.1:80"}
    server = serve(files, database=database, env=env)
    checked = threadkeep("check", "--config", str(server.folder), **server.env)
    assert checked.returncode == 0
    for said in ("COLOUR has another", "POSTGRES_URI is set", "${TOKEN}", "UNSET_NAME", "invoices"):
        assert server.log.count(said) == checked.stdout.count(said) == 1, said
