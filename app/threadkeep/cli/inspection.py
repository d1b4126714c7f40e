"""A hosted graph's tools as `check` and `init` see them: unlike `serve`, they also try its factory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from langgraph.store.memory import InMemoryStore

from threadkeep.graphs.hosted import HostedGraph
from threadkeep.graphs.importing import describe_failure
from threadkeep.settings.policies import Policy
from threadkeep.settings.project import Project
from threadkeep.tools.coverage import covering, tools_of
from threadkeep.tools.outside.discovery import FoundTools


@dataclass
class Inspection:
    found: FoundTools
    nodes: list[str]
    failure: str | None = None
    """Why there is no graph to look at. `found` then has only what the factory's code refers to."""


async def inspect_graph(hosted: HostedGraph, project: Project) -> Inspection:
    try:
        async with hosted.open(
            {"configurable": {}}, store=InMemoryStore(), access="assistants.read"
        ) as graph:
            nodes = [node for node in graph.nodes if not node.startswith("__")]
            return Inspection(tools_of(hosted.name, project, graph, hosted.source), nodes)
    # A factory may need what only a run's config or user gives it.
    except Exception as error:
        failure = f"its factory failed with an empty config: {describe_failure(error, project)}"
        return Inspection(tools_of(hosted.name, project, hosted.source), [], failure)


def listing(found: FoundTools, policies: Mapping[str, Policy] | None) -> Iterator[str]:
    """A line for each tool with what covers it, and then for all that can't be seen or guarded."""
    for name in found.names:
        covers = _described(policies or {}, name)
        for guard, tools in found.guards.items():
            if any(tool.name == name for tool in tools):
                own = _described(guard.policies, name) or ["guarded"]
                covers += [f"{text} in its code" for text in own]
        otherwise = "not guarded, since the graph has no policies" if policies is None else "ledger only"
        yield f"{name}: {'; '.join(dict.fromkeys(covers)) or otherwise}"
    for name in found.of_provider:
        yield f"{name}: out of reach, since the provider runs it"
    if policies is not None or found.tools:
        yield from (f"can't see all tools: {reason}" for reason in found.unseen)
    if policies is not None:
        if not found.tools:
            yield "no tool was found"
        yield "out of reach: any plain function that a node calls, and any tool that the provider runs"


def _described(policies: Mapping[str, Policy], name: str) -> list[str]:
    # Only the keys, since a value may come from a variable.
    keys = {key: ", ".join(sorted(policies[key].model_fields_set)) for key in covering(policies, name)}
    return [f'policy "{key}" ({listed})' if listed else f'policy "{key}"' for key, listed in keys.items()]
