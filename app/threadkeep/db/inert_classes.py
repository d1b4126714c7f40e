"""The classes that an object without a seal may come back as: one that was imported, or stored by a release
that had no seals. They are the project's own data classes that are loaded already, and run none of its code.
"""

import dataclasses
import sys
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType
from typing import Any, Generic

from pydantic import BaseModel, RootModel

from threadkeep import installed

_PLAIN_BASES = (object, tuple, str, int, float, Generic, BaseModel, RootModel)
_HARMLESS_MODULES = ("pydantic", "builtins", "enum", "abc", "collections", "uuid")
# Beside special methods, these are called when an object is made, stored or shown.
_HOOKS = (
    "model_post_init",
    "model_dump",
    "model_validate",
    "dict",
    "_missing_",
    "_asdict",
    "get_secret_value",
)
_NOT_CALLED = ("cls", "generic_origin", "metadata", "config", "default", "missing")


def inert_class(module: str, name: str) -> type | None:
    # Not getattr(), which would wake a lazy module.
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) and _is_inert(found) else None


@lru_cache(maxsize=1024)
def _is_inert(kind: type) -> bool:
    is_data = issubclass(kind, BaseModel | Enum | tuple) or dataclasses.is_dataclass(kind)
    if not (is_data and _is_the_projects(kind) and _has_no_hooks(kind)):
        return False
    schema = getattr(kind, "__pydantic_core_schema__", {})
    factories = [one.default_factory for one in getattr(kind, "__dataclass_fields__", {}).values()]
    return isinstance(schema, dict) and _calls_nothing([schema, factories])


def _is_the_projects(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return bool(file and installed.is_the_projects(file))


def _has_no_hooks(kind: type) -> bool:
    bases = [base for base in kind.__mro__ if base not in _PLAIN_BASES and base.__module__ != "enum"]
    hooks = [
        getattr(member, "__func__", member)
        for base in bases
        for name, member in vars(base).items()
        if name in _HOOKS or (name.startswith("__") and name not in ("__repr__", "__str__"))
    ]
    functions = [hook for hook in hooks if isinstance(hook, FunctionType)]
    return (
        _is_harmless(type(kind)) and all(map(_is_the_projects, bases)) and all(map(_is_generated, functions))
    )


def _is_generated(function: FunctionType) -> bool:
    """By `dataclass`, `NamedTuple`, `Enum` or Pydantic."""
    file = function.__code__.co_filename
    return file.startswith("<") or installed.is_standard(file) or _is_harmless(function)


def _calls_nothing(part: Any) -> bool:
    """Whether a model's core schema, with those of its fields, has no validator or serializer of its own."""
    if isinstance(part, list | tuple):
        return all(map(_calls_nothing, part))
    if not isinstance(part, dict):
        return not callable(part) or _is_harmless(part)
    if not isinstance(kind := part.get("type"), str):
        return _calls_nothing(list(part.values()))
    if kind == "computed-field" or (
        kind in ("model", "dataclass", "enum") and not _has_no_hooks(part["cls"])
    ):
        return False
    return _calls_nothing([item for key, item in part.items() if key not in _NOT_CALLED])


def _is_harmless(function: Any) -> bool:
    home = str(getattr(function, "__module__", None)).partition(".")[0]
    is_a_clock = isinstance(function, BuiltinFunctionType) and function.__name__ in ("now", "today", "time")
    return is_a_clock or (home in _HARMLESS_MODULES and getattr(function, "__name__", "") != "import_string")
