"""What a graph looks like from outside: its drawing and its schemas."""

from collections.abc import Callable
from typing import Any

import structlog
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import TypeAdapter

from threadkeep.errors import Invalid
from threadkeep.graphs.hosted import Graph

log = structlog.get_logger(__name__)


def drawing(graph: Graph, config: RunnableConfig, xray: int | bool) -> dict[str, Any]:
    try:
        drawn = graph.get_graph(config, xray=xray).to_json()
    # Drawing runs the project's reducers on empty values, and they may raise anything.
    except Exception as error:
        raise Invalid(f"This graph can't be drawn: {type(error).__name__}: {error}") from None
    for node in drawn["nodes"]:
        if isinstance(node.get("data"), dict):
            # The path of a Python class, which RemoteGraph doesn't expect.
            node["data"].pop("id", None)
    return drawn


def schemas(graph: Graph) -> dict[str, Any]:
    def state() -> dict[str, Any]:
        if isinstance(graph, CompiledStateGraph):
            return TypeAdapter(graph.builder.state_schema).json_schema()
        return graph.get_output_jsonschema()

    context = _or_none(graph.get_context_jsonschema)
    return {
        "input_schema": _or_none(graph.get_input_jsonschema),
        "output_schema": (output := _or_none(graph.get_output_jsonschema)),
        "state_schema": _or_none(state) or output,
        "config_schema": context,
        "context_schema": context,
    }


def subgraphs(graph: Graph, namespace: str | None, recurse: bool) -> dict[str, dict[str, Any]]:
    found = graph.get_subgraphs(namespace=namespace, recurse=recurse)
    return {name: schemas(one) for name, one in found if isinstance(one, Pregel)}


def _or_none(make: Callable[[], dict[str, Any] | None]) -> dict[str, Any] | None:
    try:
        return make()
    # A state may hold any class, and Pydantic has many ways to refuse one.
    except Exception as error:
        log.debug("a graph's type has no JSON schema", error=str(error))
        return None
