"""Threadkeep: a self-hosted server for threaded LangGraph agents.

The names in `__all__` are the whole public Python API. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadkeep.agent.guards import guards
    from threadkeep.mcp.graph_tools import mcp_tools
    from threadkeep.tools.effects import EffectFailed, idempotency_key, once
    from threadkeep.tools.node import guarded_tool_node
    from threadkeep.tools.results import latest_result
    from threadkeep.tools.skills import skill

__all__ = [
    "EffectFailed",
    "guarded_tool_node",
    "guards",
    "idempotency_key",
    "latest_result",
    "mcp_tools",
    "once",
    "skill",
]

# Imported on first use: LangChain takes seconds to load, and `threadkeep --help` needs none of it.
_HOMES = {
    "EffectFailed": "tools.effects",
    "guarded_tool_node": "tools.node",
    "guards": "agent.guards",
    "idempotency_key": "tools.effects",
    "latest_result": "tools.results",
    "mcp_tools": "mcp.graph_tools",
    "once": "tools.effects",
    "skill": "tools.skills",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'threadkeep' has no attribute {name!r}")
    return getattr(import_module(f"threadkeep.{_HOMES[name]}"), name)
