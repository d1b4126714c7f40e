"""A graph's drawing and its JSON schemas, as the assistants' routes show them."""

import sys
from collections.abc import Callable
from types import UnionType
from typing import Any, NotRequired, Required, Union, get_args, get_origin, get_type_hints, is_typeddict
from weakref import WeakKeyDictionary

import structlog
import typing_extensions
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import TypeAdapter

from threadkeep.errors import Invalid
from threadkeep.secrets import described
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

_schemas = WeakKeyDictionary[object, Json]()


def drawing(graph: Graph, config: RunnableConfig, xray: int | bool) -> Json:
    try:
        drawn = graph.get_graph(config, xray=xray).to_json()
    # Drawing runs the project's reducers on empty values, and they may raise anything.
    except Exception as error:
        raise Invalid(f"This graph can't be drawn: {described(error)}") from None
    for node in drawn["nodes"]:
        if isinstance(node.get("data"), dict):
            # The path of a Python class, which RemoteGraph doesn't expect.
            node["data"].pop("id", None)
    return drawn


def schemas(graph: Graph) -> Json:
    def declared(name: str) -> Json | None:
        hint = (
            getattr(graph.builder, name)
            if isinstance(graph, CompiledStateGraph)
            else _of_channels(graph, name)
        )
        return hint and _or_none(lambda: TypeAdapter(_for_pydantic(hint)).json_schema())

    context = _or_none(graph.get_context_jsonschema) or declared("context_schema")
    output = _or_none(graph.get_output_jsonschema) or declared("output_schema")
    return {
        "input_schema": _or_none(graph.get_input_jsonschema) or declared("input_schema"),
        "output_schema": output,
        "state_schema": declared("state_schema") or output,
        "config_schema": context,
        "context_schema": context,
    }


def kept_schemas(graph: Graph) -> Json:
    """For what every call needs, since those of messages take tens of milliseconds. Don't change them."""
    # Each user gets a copy of the graph, and the copies share its builder.
    origin = getattr(graph, "builder", graph)
    if origin not in _schemas:
        _schemas[origin] = schemas(graph)
    return _schemas[origin]


def input_schema(graph: Graph) -> Json | None:
    found: Json | None = kept_schemas(graph)["input_schema"]
    return found


def _of_channels(graph: Graph, name: str) -> Any:
    """For a graph without a builder, such as an `@entrypoint`."""
    channel = {"input_schema": graph.input_channels, "output_schema": graph.output_channels}.get(name)
    if isinstance(channel, str):
        return getattr(graph.channels[channel], "UpdateType", None)
    return graph.context_schema if name == "context_schema" else None


def subgraphs(graph: Graph, namespace: str | None, recurse: bool) -> dict[str, Json]:
    found = graph.get_subgraphs(namespace=namespace, recurse=recurse)
    return {name: schemas(one) for name, one in found if isinstance(one, Pregel)}


def _for_pydantic(hint: Any) -> Any:
    """Before Python 3.12, Pydantic refuses `typing.TypedDict` and takes only its backport."""
    if sys.version_info >= (3, 12):
        return hint
    if is_typeddict(hint):
        fields = {}
        for name, field in get_type_hints(hint, include_extras=True).items():
            fields[name] = _for_pydantic(field)
            if name in hint.__optional_keys__ and get_origin(field) not in (Required, NotRequired):
                fields[name] = NotRequired[fields[name]]
        backport: Any = typing_extensions.TypedDict
        return backport(hint.__name__, fields)
    args = tuple(map(_for_pydantic, get_args(hint)))
    if args == get_args(hint):
        return hint
    origin: Any = Union if get_origin(hint) is UnionType else get_origin(hint)
    return origin[args if len(args) > 1 else args[0]]


def _or_none(make: Callable[[], Json | None]) -> Json | None:
    try:
        return make()
    # A state may hold any class, and Pydantic has many ways to refuse one.
    except Exception as error:
        log.debug("a graph's type has no JSON schema", error=str(error))
        return None
