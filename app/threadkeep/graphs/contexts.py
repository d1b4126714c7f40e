"""Fits a run's context to the class that a graph or its factory declares for it."""

import dataclasses
import inspect
from typing import Any, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

from threadkeep.wire import Json


def is_made_from_dict(schema: Any) -> bool:
    return isinstance(schema, type) and (dataclasses.is_dataclass(schema) or issubclass(schema, BaseModel))


def fitted(schema: Any, given: Json) -> Json | None:
    """Without the keys that `schema` would refuse. None if nothing is left, and it has no defaults either."""
    if is_made_from_dict(schema):
        parameters = inspect.signature(schema).parameters
        is_model = issubclass(schema, BaseModel)
        if is_model and schema.model_config.get("extra") != "forbid":
            known = set(given)
        else:
            known = {*parameters, *(schema.model_fields if is_model else ())}
        needs_some = any(
            one.default is one.empty and one.kind is not one.VAR_KEYWORD for one in parameters.values()
        )
    else:
        known, needs_some = set(get_type_hints(schema) if is_typeddict(schema) else given), schema is None
    context = {name: value for name, value in given.items() if name in known}
    return None if needs_some and not context else context
