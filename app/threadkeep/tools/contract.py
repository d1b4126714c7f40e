"""Checks a call's arguments against the tool's own schema, and then against its policy's limits."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

import structlog
from jsonschema.exceptions import UnknownType
from langchain_core.tools import BaseTool, Tool
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python
from referencing.exceptions import Unresolvable

from threadkeep import json_schema
from threadkeep.json_schema import Schema
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

_NUMERIC_LIMITS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}


class Refusal(Exception):
    """Why a call can't run as it stands."""


class Contract:
    def __init__(self, tool: BaseTool, limits: dict[str, Schema]) -> None:
        self._tool = tool
        self._model = _model_of(tool)
        self._limits = {"properties": {name: _typed(schema) for name, schema in limits.items()}}
        self._limits_checker = json_schema.validator(self._limits) if limits else None

    @cached_property
    def _schema(self) -> Schema:
        if self._model:
            schema = self._model.model_json_schema()
            return schema if self._takes_any_name else {**schema, "additionalProperties": False}
        declared = (self._tool.metadata or {}).get("input_schema") or self._tool.args_schema
        return declared if isinstance(declared, dict) else {}

    @cached_property
    def _takes_any_name(self) -> bool:
        if self._model:
            return self._model.model_config.get("extra") == "allow" or "kwargs" in self._model.model_fields
        return not self._schema.get("properties")

    @cached_property
    def names(self) -> list[str] | None:
        """None if the tool doesn't list its arguments."""
        if self._takes_any_name:
            return None
        if not self._model:
            return list(self._schema["properties"])
        return [field.alias or name for name, field in self._model.model_fields.items()]

    def values(self, args: Json) -> Json:
        """The arguments as the tool will get them, defaults included. Raises Refusal.

        Limits and approval rules read these, or "5000" in quotes would get past `maximum: 100`.
        """
        values = self._parsed(self._model, args) if self._model else self._checked(args)
        found = list(_nans(values, ()))
        if not found and self._limits_checker:
            found = json_schema.problems(self._limits_checker, values)
        if found:
            raise Refusal(json_schema.summary(found))
        return values

    def values_if_valid(self, args: Json) -> Json | None:
        try:
            return self.values(args)
        except Refusal:
            return None

    def mean_the_same(self, args: Json, others: Json) -> bool:
        """Spelling out a default, or quoting a number, doesn't make another call."""
        values = self.values_if_valid(args)
        return args == others or (values is not None and values == self.values_if_valid(others))

    def types_at(self, path: str) -> set[str] | None:
        """The JSON types of an argument. Empty if there is no such argument, and None if it's untyped."""
        schemas = self._alternatives(self._schema)
        for key in path.split("."):
            if not all(one.get("properties") or one.get("type", "object") != "object" for one in schemas):
                return None
            found = [one["properties"][key] for one in schemas if key in one.get("properties", {})]
            schemas = [one for schema in found for one in self._alternatives(schema)]
        types = [one.get("type") for one in schemas]
        if None in types:
            return None
        return {name for one in types for name in (one if isinstance(one, list) else [str(one)])}

    def _alternatives(self, schema: Any) -> list[Schema]:
        if not isinstance(schema, dict):
            return [{}]
        if defined := json_schema.definition(schema, self._schema):
            return [defined]
        choices = schema.get("anyOf") or schema.get("oneOf")
        return [one for choice in choices for one in self._alternatives(choice)] if choices else [schema]

    def schema_at(self, pointer: str) -> Schema:
        """Schema and limits together, to be placed at `pointer` in another schema."""
        schema = {"type": "object", **json_schema.embedded(self._schema, pointer)}
        if self._limits_checker:
            others = schema.get("allOf", [])
            schema["allOf"] = [*others, json_schema.embedded(self._limits, f"{pointer}/allOf/{len(others)}")]
        return schema

    def _parsed(self, model: type[BaseModel], args: Json) -> Json:
        found = []
        # Pydantic drops a misspelt optional argument in silence, and the tool would run without it.
        if self.names is not None and (unknown := [name for name in args if name not in self.names]):
            takes = ", ".join(self.names) or "no arguments"
            found.append(
                json_schema.located((), f"unknown argument {', '.join(unknown)} (the tool takes {takes})")
            )
        try:
            parsed = model.model_validate(args)
        except ValidationError as error:
            found += [json_schema.located(item["loc"], item["msg"]) for item in error.errors()]
        if found:
            raise Refusal(json_schema.summary(found))
        values: Json = _plain(parsed.model_dump(by_alias=True, warnings=False))
        return values

    def _checked(self, args: Json) -> Json:
        try:
            found = json_schema.problems(json_schema.validator(self._schema), args)
        except (Unresolvable, UnknownType, re.error, TypeError, AttributeError):
            # The model can't mend a broken schema, and the tool's server checks its arguments too.
            log.warning(
                "a tool's schema is not valid JSON Schema, so it is not checked", tool=self._tool.name
            )
            found = []
        if found:
            raise Refusal(json_schema.summary(found))
        defaults = {
            name: schema["default"]
            for name, schema in self._schema.get("properties", {}).items()
            if isinstance(schema, dict) and "default" in schema
        }
        return defaults | args


def value_at(values: Json, path: str, missing: Any = None) -> Any:
    """Dots in the path reach nested values."""
    value: Any = values
    for key in path.split("."):
        if not isinstance(value, dict) or key not in value:
            return missing
        value = value[key]
    return value


def _model_of(tool: BaseTool) -> type[BaseModel] | None:
    if isinstance(tool, Tool) and tool.args_schema is None:
        return None
    shown, full = tool.tool_call_schema, tool.args_schema
    if not (isinstance(shown, type) and issubclass(shown, BaseModel)):
        return None
    # Only the full model has the author's validators, but it also wants any injected arguments.
    if isinstance(full, type) and issubclass(full, BaseModel):
        return full if full.model_fields.keys() == shown.model_fields.keys() else shown
    return shown


def _typed(limits: Schema) -> Schema:
    # JSON Schema lets a string through `maximum`.
    return {"type": ["number", "null"], **limits} if _NUMERIC_LIMITS & limits.keys() else limits


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal | float):
        return float(value)
    return to_jsonable_python(value, serialize_unknown=True)


def _nans(value: Any, path: tuple[Any, ...]) -> Iterator[str]:
    """NaN is neither above nor below any limit."""
    if isinstance(value, float) and math.isnan(value):
        yield json_schema.located(path, "NaN is not a number")
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nans(item, (*path, key))
