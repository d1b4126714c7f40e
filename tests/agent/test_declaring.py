"""Mistakes in an agent's entry stop the start, with the line and the cause."""

import sys
import textwrap
from pathlib import Path

import pytest

from threadkeep.agent.build import build_agent
from threadkeep.agent.models import load_model
from threadkeep.cli.checks import _check_agent
from threadkeep.cli.report import Report
from threadkeep.errors import ConfigError
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.agents import ModelConfig
from threadkeep.settings.loader import load_project

PARTS = Path(__file__).with_name("project") / "parts.py"
MODEL = 'model: {name: m, base_url: "http://127.0.0.1:1/v1"}'
HEAD = f"""\
mcpServers:
  notes: {{command: "{sys.executable}", args: [-P, -m, threadkeep.demo.notes_server, notes.db]}}
  mail: {{command: never-started, disabled: true}}
agents:
  ops:
"""

MISTAKES = {
    "tools: [note]": 'unknown tool "note". Did you mean "notes"?',
    "tools: [notes__read_noet]": 'Did you mean "notes__read_note"?',
    "tools: [read_note]": 'Did you mean "notes__read_note"?',
    f'tools: ["{PARTS}:tools", "{PARTS}:echo"]': 'two tools named "echo"',
    'tools: ["os:sep"]': "lists os:sep, a str",
    "policies: {delete_note: {approval: never}}\ntools: [notes, mail]": 'Did you mean "notes__delete_note"?',
    "policies: {notes__add_note: {after: [nothing]}}\ntools: [notes]": "matches none of its tools",
    "policies: {notes__add_note: {args: {titel: {maxLength: 9}}}}\ntools: [notes]": 'the argument "titel"',
    "policies: {notes__add_note: {unique: [titel]}}\ntools: [notes]": 'the argument "titel"',
    "policies: {notes__add_note: {totals: {sum: title, per: all, within: 1d, above: 5}}}\ntools: [notes]": (
        'sums "title", which is of type string and not a number'
    ),
    'policies: {"*note": {unique: [titel]}}\ntools: [notes]': 'the argument "titel"',
    'policies: {"*": {check: "os:nothing"}}\ntools: [notes]': 'nothing named "nothing"',
    "dynamic_prompt: {tool: notes__schema}": 'unknown tool "notes__schema"',
    'dynamic_prompt: {function: "os:sep"}': "not a function",
    "fallback_model: a-name-alone": "Set api_key or OPENAI_API_KEY, or base_url",
    "fallback_model: {name: m, provider: nobody}": "Unsupported provider",
    'fallback_model: {object: "os:sep"}': "Name a LangChain chat model",
}


def project_with(folder, lines):
    path = folder / "threadkeep.yaml"
    path.write_text(HEAD + textwrap.indent(f"{lines}\n{MODEL}\n", "    "))
    return load_project(path)


async def test_each_mistake_is_reported_with_its_line_and_what_to_do(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])
    # The tools of a server that is down can't be checked, so these must pass.
    sound = project_with(tmp_path, "tools: [mail__send]\npolicies: {mail__send: {approval: never}}")

    async with Supervisor(sound.mcp_servers, tmp_path) as supervisor:
        build_agent("ops", sound, supervisor)
        for lines, advice in MISTAKES.items():
            with pytest.raises(ConfigError, match=r"threadkeep\.yaml:6: ") as raised:
                build_agent("ops", project_with(tmp_path, lines), supervisor)
            assert advice in str(raised.value)


@pytest.mark.parametrize(("count", "warns"), [(128, False), (129, True)])
def test_check_warns_of_more_tools_than_openai_takes(tmp_path, monkeypatch, capsys, count, warns):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / f"many_{count}.py").write_text(
        "from langchain_core.tools import StructuredTool as T\n"
        f"tools = [T(name=f't{{n}}', description='Does it.', args_schema={{}}) for n in range({count})]"
    )
    project = project_with(tmp_path, f'tools: ["./many_{count}.py:tools"]')

    _check_agent("ops", project, Supervisor(project.mcp_servers, tmp_path), Report())

    assert ("has 129 tools" in "".join(capsys.readouterr())) == warns


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_either_variable_for_the_url_is_enough_for_a_local_model(tmp_path, monkeypatch, variable):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, "http://127.0.0.1:1/v1")
    project = project_with(tmp_path, "tools: []")
    model = load_model(ModelConfig(name="local"), project, ("agents", "ops", "model"))
    assert (model.openai_api_base, model.use_responses_api) == ("http://127.0.0.1:1/v1", False)


def test_openais_newest_models_use_responses_and_a_default_keeps_an_agents_version(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    project = project_with(tmp_path, 'tools: ["./parts.py:tools"]')

    def uses_responses(name, project=project, **entry):
        config = ModelConfig(name=name, api_key="none", **entry)
        return bool(load_model(config, project, ("agents", "ops", "model")).use_responses_api)

    assert uses_responses("gpt-6-sol") and uses_responses("gpt-5.6", provider="openai")
    assert uses_responses("gpt-5.4", options={"reasoning_effort": "low"})
    assert not uses_responses("gpt-5.4") and not uses_responses("gpt-6-sol", base_url="http://127.0.0.1:1")
    assert not uses_responses("gpt-6-sol", project_with(tmp_path, "tools: []"))
    dumped = project.agents["ops"].model_dump_json()
    assert '"send_reasoning":"never"' in dumped and "prompt_cache" not in dumped
