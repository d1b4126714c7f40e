"""`threadkeep init` beside a langgraph.json: the text of a file that extends it and lists its tools."""

import asyncio
import glob
import json
import re
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from threadkeep.cli.startup import read_project
from threadkeep.errors import ConfigError, StartupError
from threadkeep.secrets import configured_secrets, hide_in_this_process
from threadkeep.settings.env import read_settings
from threadkeep.settings.extending import merged, read_layers
from threadkeep.settings.project import Project
from threadkeep.telemetry.logs import configure_logs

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

Listed = tuple[list[str], bool]
"""The names of a graph's tools, and whether they are all."""


def project_file_for(base: Path) -> str:
    """Prints why, where a graph's tools can't be listed. Raises ConfigError if the base names no graph."""
    whole = merged(read_layers(base))
    graphs, approvals = whole.data.get("graphs"), whole.data.get("approvals")
    if not (graphs and isinstance(graphs, dict)):
        raise ConfigError(whole.source.at(("graphs",), "there is no graph here to write policies for"))
    listed = _list_tools(base)
    text = _HEAD + "".join(_entry(name, listed.get(name)) for name in graphs)
    unset = [
        lines for key, lines in _APPROVALS.items() if not (isinstance(approvals, dict) and key in approvals)
    ]
    return text + ("".join(["\napprovals:\n", *unset]) if unset else "")


def _entry(name: str, listed: Listed | None) -> str:
    tools, is_complete = listed or ([], False)
    lines = [f"  {_key(name)}:"]
    if listed is None:
        lines.append("    # It couldn't be loaded. Once it can, `threadkeep check` lists its tools.")
    elif not is_complete:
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
    # The folder gets one new file, and no __pycache__.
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
            listed[name] = seen.found.names, not seen.found.unseen
    return listed


@contextmanager
def _saying_why() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        print(error, file=sys.stderr)
