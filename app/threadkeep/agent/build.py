"""Builds the graph of an agent that the project file declares."""

from collections.abc import Callable
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langgraph.graph.state import CompiledStateGraph

from threadkeep.agent import models
from threadkeep.agent.guards import Guards
from threadkeep.agent.selection import ToolSelection
from threadkeep.agent.step import ModelGuard
from threadkeep.agent.toolbox import McpToolbox
from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import import_object
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.agents import ModelConfig
from threadkeep.settings.policies import is_import_spec
from threadkeep.settings.project import Project
from threadkeep.tools.guard import ToolGuard

ModelLoader = Callable[[ModelConfig, Project, tuple[str, ...]], BaseChatModel]


def build_agent(
    name: str, project: Project, supervisor: Supervisor, load_model: ModelLoader = models.load_model
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A graph with no checkpointer. The supervisor must have started. Raises ConfigError."""
    config, here = project.agents[name], ("agents", name)
    selection = ToolSelection(name, project, supervisor)
    toolbox = McpToolbox(name, selection.mcp_patterns, supervisor)
    tools = [*selection.python.values(), *toolbox.known_tools()]
    selection.check_policies([tool.name for tool in tools])

    hooks = {
        spec: import_object(spec, project, (*here, "policies", key, field))
        for key, policy in config.policies.items()
        for field in ("check", "recheck", "approval")
        if isinstance(spec := getattr(policy, field), str) and is_import_spec(spec)
    }
    try:
        tool_guard = ToolGuard(config.policies, resolve=hooks.__getitem__)
        tool_guard.verify(tools)
    except ConfigError as error:
        raise project.error((*here, "policies"), str(error)) from None

    model = load_model(config.model, project, (*here, "model"))
    fallback = None
    if config.fallback_model is not None:
        fallback = load_model(config.fallback_model, project, (*here, "fallback_model"))
    if config.show_prompt is None:
        # Whoever may read a thread reads its notes, and with auth on that includes end users.
        config = config.model_copy(update={"show_prompt": project.auth is None})
    model_guard = ModelGuard(
        config, fallback_model=fallback, dynamic=selection.dynamic_part(), output_schema=config.output_schema
    )
    guards = Guards(tool_guard, model_guard, toolbox)
    return create_agent(
        model, list(selection.python.values()), system_prompt=config.prompt, middleware=[guards], name=name
    )
