"""Where LangGraph's graphs and tool nodes keep the code that they will run."""

from typing import Any

from langgraph.graph.state import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel


def nodes_of(graph: "Pregel[Any, Any, Any, Any] | StateGraph[Any, Any, Any, Any]") -> dict[str, Any]:
    """What each node runs, by its name. An entrypoint is a graph of one node."""
    if isinstance(graph, StateGraph):
        return {name: node.runnable for name, node in graph.nodes.items()}
    return {name: node.bound for name, node in graph.nodes.items()}


def routers_of(graph: Any) -> list[Any]:
    """The functions of its conditional edges."""
    branches = getattr(getattr(graph, "builder", graph), "branches", {})
    return [branch.path for of_node in branches.values() for branch in of_node.values()]


def call_wrappers(node: ToolNode) -> list[Any]:
    """What goes around each of its calls, which includes an agent's middleware."""
    return [node._wrap_tool_call, node._awrap_tool_call]
