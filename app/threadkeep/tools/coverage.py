"""Holds policies against the tools that are known at start, since a misspelt name would guard nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from threadkeep.errors import ConfigError, did_you_mean
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.document import Location
from threadkeep.settings.policies import Policy
from threadkeep.settings.project import Project
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.outside.discovery import FoundTools, find_tools


def may_yet_offer(supervisor: Supervisor, server: str, pattern: str) -> bool:
    """A server that is down at start can't say what it has."""
    return not supervisor.tools(server) and (
        pattern.startswith(("*", f"{server}__")) or fnmatchcase(server, pattern.partition("__")[0])
    )


def unmatched(policies: Mapping[str, Policy], names: list[str]) -> Iterator[tuple[Location, str]]:
    """The keys, and the entries of `after`, that match none of these tools. Each comes with its place."""
    for key, policy in policies.items():
        places: list[tuple[Location, str]] = [(("policies", key), key)]
        places += [(("policies", key, "after", i), name) for i, name in enumerate(policy.after)]
        for place, pattern in places:
            if not any(fnmatchcase(name, pattern) for name in names):
                yield place, pattern


def no_match(pattern: str, names: list[str]) -> str:
    """Follows the name of an agent or a graph in a sentence."""
    return f'has a policy for "{pattern}", which matches none of its tools.{advice(pattern, names)}'


def advice(word: str, choices: list[str]) -> str:
    prefixed = next((choice for choice in choices if choice.endswith(f"__{word}")), word)
    return did_you_mean(prefixed, choices)


def covering(policies: Iterable[str], name: str) -> list[str]:
    return [key for key in policies if fnmatchcase(name, key)]


def tools_of(name: str, project: Project, *sources: object) -> FoundTools:
    """What can be known about the tools of the project's graph of this name."""
    module = re.fullmatch(r"(\w+)[\w.]*(?<!\.py):[\w.]+", project.graphs[name].path)
    found = find_tools(
        *sources, package=module[1] if module else None, has_lifespan=project.http.app is not None
    )
    if project.graphs[name].runtime_tools:
        found.unseen.insert(0, "the project file says so with runtime_tools")
    return found


def check_graph_policies(name: str, project: Project, found: FoundTools, supervisor: Supervisor) -> list[str]:
    """Returns warnings. Raises ConfigError where a policy surely has no tool, or can't count its calls."""
    warnings: list[str] = []
    faults: list[str] = []

    def note(into: list[str], place: Location, problem: str) -> None:
        into.append(str(project.error(("graphs", name, *place), f'graph "{name}" {problem}')))

    policies = project.graphs[name].policies
    for place, pattern in unmatched(policies or {}, found.names):
        problem = _about_unmatched(pattern, found)
        if found.unseen:
            note(
                warnings, place, f"{problem} It applies if such a tool comes at run time: {found.unseen[0]}."
            )
        elif any(may_yet_offer(supervisor, server, pattern) for server in project.mcp_servers):
            note(warnings, place, f"{problem} An MCP server that isn't running may have it.")
        else:
            way_on = "If the graph gets that tool only as it runs, add runtime_tools: true beside policies."
            note(faults, place, f"{problem} {way_on}")
    for bypass in found.bypasses if policies is not None else ():
        note(warnings, ("policies",), f"may call a tool past the guard: {bypass}.")

    for guard, tools in found.guards.items():
        own, names = guard.policies, sorted({tool.name for tool in tools})
        for _, pattern in unmatched(own, names):
            note(warnings, ("path",), f"in its code {no_match(pattern, names)}")
        counts = {key: Policy(unique=policy.unique, totals=policy.totals) for key, policy in own.items()}
        # Any other misfit there refuses the tool's calls and no more, as it always has.
        for into, held in ((faults, counts), (warnings, own)):
            try:
                ToolGuard(held).verify(tool for tool in tools if covering(held, tool.name))
            except ConfigError as error:
                note(into, ("path",), f"has a mistake in its code. {error}")
                break
    if faults:
        raise ConfigError("\n".join(faults))
    return list(dict.fromkeys(warnings))


def _about_unmatched(pattern: str, found: FoundTools) -> str:
    problem = no_match(pattern, found.names)
    if kind := found.out_of_reach.get(pattern):
        return (
            f'{problem} "{pattern}" is {kind}, which is out of reach: only a LangChain tool can be guarded.'
        )
    if advice(pattern, found.names):
        return problem
    return (
        f"{problem} Its tools are {', '.join(found.names)}." if found.names else f"{problem} None was found."
    )
