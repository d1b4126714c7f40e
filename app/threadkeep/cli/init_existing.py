"""`threadkeep init` beside a langgraph.json: a file that extends it and lists its tools, and a test."""

import asyncio
import gc
import glob
import json
import re
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from threadkeep.cli.startup import read_project
from threadkeep.errors import ConfigError, StartupError
from threadkeep.secrets import configured_secrets, hide_in_this_process
from threadkeep.settings.env import read_settings
from threadkeep.settings.extending import merged, read_layers
from threadkeep.settings.project import Project
from threadkeep.telemetry.logs import configure_logs

if TYPE_CHECKING:
    from threadkeep.graphs.hosted import HostedGraph

_HEAD = """\
# `threadkeep check` validates this file, and lists each tool with its policy.
extends: ./langgraph.json

# With `policies`, even empty, each call of a graph's tools goes into a ledger, so a crash doesn't repeat it.
# Add rules between the braces, such as:
#   refund: {approval: amount > 100, role: finance}    # Someone with that role must approve. Roles need auth.
#   send_email: {approval: always}
#   search: {effect: none}                             # It only reads, so it may run again after a crash.
graphs:
"""
_APPROVALS = {
    "on_message": """\
  # A new message waits for a pending decision, instead of closing it. This holds for the graphs' own
  # interrupt() calls too. If your frontend answers those with a new message, move this line to the policies.
  on_message: wait
""",
    "keep": "  keep: 365d  # Who approved what stays on the record after a thread is deleted.\n",
}
_NOT_TEXT_IN_YAML = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}

_TEST = '''\
"""Run it with `pytest`. The model is scripted and the database is thrown away, but the tools really run.

Tests get few of your .env values. If your code needs one, begin with `threadkeep.serve(env={{"NAME": ...}})`.
"""

from threadkeep.testing import Harness


{test}

# Once a tool has a rule such as `approval: always` in threadkeep.yaml, test it like this:
#
# from threadkeep.testing import call
#
# def test_it_runs_only_after_approval(threadkeep: Harness) -> None:
#     threadkeep.script(call({tool}, argument="value"), "Done.")
#     threadkeep.send("Please do it", agent={agent})
#     assert threadkeep.effects({tool}) == []
#     threadkeep.decide("approve")
#     assert threadkeep.effects({tool}) == [{{"argument": "value"}}]
'''
_ANSWERS = """\
def test_the_agent_answers_and_keeps_its_thread_across_a_crash(threadkeep: Harness) -> None:
    threadkeep.script("Hello, Ann.", "You are Ann.")
    threadkeep.send("I am Ann.", agent={agent})
    threadkeep.crash()
    state = threadkeep.send("Who am I?", agent={agent})

    assert state["messages"][0]["content"] == "I am Ann."
    assert state["messages"][-1]["content"] == "You are Ann."
"""
_LOADS = """\
def test_the_project_is_served_with_its_policies(threadkeep: Harness) -> None:
    # This starts the server, which fails if a graph can't be imported or a policy names a tool that it lacks.
    assert threadkeep.waiting() == []
"""


@dataclass
class Listed:
    tools: list[str]
    is_complete: bool
    is_plain_chat: bool


def files_for(base: Path) -> tuple[str, str]:
    """The texts of the project file and the test.

    Prints why, where a graph's tools can't be listed. Raises ConfigError if the base names no graph.
    """
    whole = merged(read_layers(base))
    graphs, approvals = whole.data.get("graphs"), whole.data.get("approvals")
    if not (graphs and isinstance(graphs, dict)):
        raise ConfigError(whole.source.at(("graphs",), "there is no graph here to write policies for"))
    listed = _list_tools(base)
    text = _HEAD + "".join(_entry(name, listed.get(name)) for name in graphs)
    unset = [
        lines for key, lines in _APPROVALS.items() if not (isinstance(approvals, dict) and key in approvals)
    ]
    return text + ("".join(["\napprovals:\n", *unset]) if unset else ""), _test(list(graphs), listed)


def _test(graphs: list[str], listed: dict[str, Listed]) -> str:
    """It has to pass, so it talks only to a graph whose answer can be foreseen."""
    chats = [name for name in graphs if name in listed and listed[name].is_plain_chat]
    name = (chats or graphs)[0]
    tools = listed[name].tools if name in listed else []
    agent, tool = (json.dumps(one) for one in (name, tools[0] if tools else "your_tool"))
    return _TEST.format(test=_ANSWERS.format(agent=agent) if chats else _LOADS, agent=agent, tool=tool)


def _entry(name: str, listed: Listed | None) -> str:
    tools = listed.tools if listed else []
    lines = [f"  {_key(name)}:"]
    if listed is None:
        lines.append("    # It couldn't be loaded. Once it can, `threadkeep check` lists its tools.")
    elif not listed.is_complete:
        lines.append("    # It may get more tools as it runs. `threadkeep check` says why.")
    elif not tools:
        lines.append("    # No tool was found. A plain function that a node calls can't be guarded.")
    lines.append("    policies:" if tools else "    policies: {}")
    lines += [f"      {_key(glob.escape(tool))}: {{}}" for tool in tools]
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w-]*", name, re.ASCII) and name.lower() not in _NOT_TEXT_IN_YAML
    return name if is_plain else json.dumps(name, ensure_ascii=not name.isprintable())


def _list_tools(base: Path) -> dict[str, Listed]:
    # The folder gets its new files, and no __pycache__.
    sys.dont_write_bytecode = True
    with _saying_why():
        project = read_project(base, needs_model_keys=False)
        assert project is not None
        hide_in_this_process(configured_secrets(read_settings(), project))
        configure_logs("critical")
        return asyncio.run(_load_and_list(project))
    return {}


async def _load_and_list(project: Project) -> dict[str, Listed]:
    # Only now: these import langgraph.
    from threadkeep.cli.inspection import inspect_graph
    from threadkeep.process.loading import Loader

    class Lenient(Loader):
        step = staticmethod(_saying_why)

    listed = {}
    async with AsyncExitStack() as stack:
        loaded = await Lenient(project).load(stack)
        for name in project.graphs.keys() & loaded.graphs.keys():
            seen = await inspect_graph(loaded.graphs[name], project)
            if seen.failure:
                print(f'graph "{name}": {seen.failure}', file=sys.stderr)
            listed[name] = Listed(
                seen.found.names, not seen.found.unseen, _is_plain_chat(loaded.graphs[name])
            )
    return listed


def _is_plain_chat(hosted: "HostedGraph") -> bool:
    """Whether it is the usual loop of a model and its tools, and needs nothing but a message."""
    from langchain_core.language_models import BaseChatModel

    graph = hosted.source
    # Not isinstance(), which would wake every lazy proxy.
    has_model = any(BaseChatModel in type(one).__mro__ for one in gc.get_objects())
    if hosted.is_factory or not has_model or graph.context_schema is not None:
        return False
    # A project's schemas and routers may raise anything.
    with suppress(Exception):
        edges = {(edge.source, edge.target) for edge in graph.get_graph().edges}
        [model] = (target for source, target in edges if source == "__start__")
        # With a `response_format` the model also leads to itself.
        loop = {("__start__", model), (model, "tools"), ("tools", model), (model, "__end__")}
        is_loop = edges - {("tools", "__end__")} == loop
        return is_loop and graph.get_input_jsonschema().get("required") == ["messages"]
    return False


@contextmanager
def _saying_why() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        print(error, file=sys.stderr)
