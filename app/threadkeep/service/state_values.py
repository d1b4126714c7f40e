"""Checks the values of an edit against the graph's state, and turns their JSON back into its types."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_origin, get_type_hints

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langgraph.graph.message import add_messages
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from threadkeep import json_schema, wire
from threadkeep.errors import Invalid, did_you_mean
from threadkeep.upstream.pregel import Graph
from threadkeep.upstream.state_edits import KeyedGraph, has_keys, replacing
from threadkeep.wire import Json

_STORED_MESSAGE_TYPES = ("human", "ai", "system", "tool")


def unknown_keys(graph: Graph, values: Any) -> list[str]:
    """LangGraph drops these without a word."""
    if not (has_keys(graph) and isinstance(values, dict)):
        return []
    return [key for key in values if key not in graph.builder.channels]


def replacements(graph: Graph, values: Any, present: Json) -> Json:
    """The writes that give each key exactly its value. Raises Invalid for an unknown key or a wrong type."""
    if not (has_keys(graph) and isinstance(values, dict)):
        raise Invalid("To replace values, both they and the graph's state must be objects with keys.")
    for key in unknown_keys(graph, values):
        known = list(graph.builder.channels)
        hint = did_you_mean(key, known, f"It has {', '.join(known)}.")
        raise Invalid(f'The state has no key "{key[:200]}".{hint}')
    return {
        key: replacing(graph, key, _typed(graph, key, new, present.get(key))) for key, new in values.items()
    }


def require_fit(graph: Graph, edited: set[str], state: Any) -> None:
    """Every node would fail on a state that its Pydantic model refuses. Only the edited keys are judged."""
    if has_keys(graph) and (model := _model_of(graph)):
        try:
            model(**state)
        except ValidationError as error:
            if found := [one for one in error.errors() if one["loc"] and one["loc"][0] in edited]:
                raise _misfit([(one["loc"], one["msg"]) for one in found]) from None


def misfit(error: ValidationError, *within: str) -> Invalid:
    return _misfit([((*within, *one["loc"]), one["msg"]) for one in error.errors()])


def _misfit(problems: list[tuple[tuple[Any, ...], str]]) -> Invalid:
    found = json_schema.summary([json_schema.located(path, message) for path, message in problems])
    return Invalid(f"A value doesn't fit the state, so nothing was changed. {found}.")


def _model_of(graph: KeyedGraph) -> type[BaseModel] | None:
    schema = graph.builder.state_schema
    return schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None


def _typed(graph: KeyedGraph, key: str, value: Any, present: Any) -> Any:
    holds_messages = (
        isinstance(present, list) and present and all(isinstance(m, BaseMessage) for m in present)
    )
    if holds_messages or getattr(graph.channels[key], "operator", None) is add_messages:
        return _messages(key, value)
    if (model := _model_of(graph)) and key in model.model_fields:
        # The model's own validators may take more than its annotations say. `require_fit` asks them.
        with suppress(Invalid):
            return _as_annotated(key, value, model.model_fields[key].annotation, present)
        return value
    for schema in graph.builder.schemas:
        # A name that is imported only for type checkers can't be resolved.
        with suppress(NameError):
            if key in (hints := get_type_hints(schema)):
                return _as_annotated(key, value, hints[key], present)
    return value


def _as_annotated(key: str, value: Any, annotation: Any, present: Any) -> Any:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    except PydanticUserError:
        # Such as a list of `typing.TypedDict` before Python 3.12. Its outer type can still be checked.
        outer = dict if hasattr(annotation, "__required_keys__") else get_origin(annotation)
        adapter = TypeAdapter(outer if outer in (list, dict, set, tuple) else Any)
    try:
        # Nothing checks what nodes write, and an annotation that they break says nothing of an edit.
        if present is not None:
            adapter.validate_python(present)
    except ValidationError:
        return value
    try:
        parsed = adapter.validate_json(wire.dumps(value), strict=True)
    except ValidationError as error:
        raise misfit(error, key) from None
    # Parsing drops the keys that a nested TypedDict doesn't declare.
    return value if _is_plain(parsed) else parsed


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool)


def _messages(key: str, value: Any) -> Any:
    if not isinstance(value, list):
        raise _misfit([((key,), "Input should be a list of messages")])
    messages: list[Any] = []
    for place, given in enumerate(value):
        try:
            # The second way would move a reply's token counts and its invalid calls into `additional_kwargs`.
            if isinstance(given, Mapping) and given.get("type") in _STORED_MESSAGE_TYPES:
                messages += messages_from_dict([{"type": given["type"], "data": given}])
            else:
                messages += convert_to_messages([given])
        except (ValueError, TypeError, KeyError, NotImplementedError):
            advice = 'Input should be a message, such as {"type": "human", "content": "Hello"}'
            raise _misfit([((key, place), advice)]) from None
    # It gives new messages their ids.
    return add_messages([], messages)
