"""Builds the graph of an agent that the project file declares."""

from collections.abc import Callable

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel

from threadkeep.agent import models
from threadkeep.agent.guards import Guards
from threadkeep.agent.pricing import prices_of
from threadkeep.agent.selection import ToolSelection
from threadkeep.agent.step import ModelGuard
from threadkeep.agent.toolbox import McpToolbox
from threadkeep.graphs.hosted import HostedGraph, version_of
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.agents import ModelConfig
from threadkeep.settings.project import Project
from threadkeep.tools.declared import declared_guard

ModelLoader = Callable[[ModelConfig, Project, tuple[str, ...]], BaseChatModel]


def build_agent(
    name: str, project: Project, supervisor: Supervisor, load_model: ModelLoader = models.load_model
) -> HostedGraph:
    """The supervisor must have started. Raises ConfigError."""
    config, here = project.agents[name], ("agents", name)
    version = config.version or version_of(config.model_dump_json())
    selection = ToolSelection(name, project, supervisor)
    toolbox = McpToolbox(name, selection.mcp_patterns, supervisor)
    tools = [*selection.python.values(), *toolbox.known_tools()]
    selection.check_policies([tool.name for tool in tools])
    tool_guard = declared_guard(project, here, config.policies, tools)

    model = load_model(config.model, project, (*here, "model"))
    fallback = None
    if config.fallback_model is not None:
        fallback = load_model(config.fallback_model, project, (*here, "fallback_model"))
    if config.show_prompt is None:
        # Whoever may read a thread reads its notes, and with auth on that includes end users.
        config = config.model_copy(update={"show_prompt": project.auth is None})
    model_guard = ModelGuard(
        config,
        fallback_model=fallback,
        dynamic=selection.dynamic_part(),
        output_schema=config.output_schema,
        instructions=toolbox.instructions,
    )
    guards = Guards(tool_guard, model_guard, toolbox)
    graph = create_agent(
        model, list(selection.python.values()), system_prompt=config.prompt, middleware=[guards], name=name
    )
    hosted = HostedGraph(
        name, graph, version, config.description, direct=config.direct, policy_of=tool_guard.policy
    )
    hosted.prices = prices_of(name, project, {"model": model, "fallback_model": fallback})
    return hosted
