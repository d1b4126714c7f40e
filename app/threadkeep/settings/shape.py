"""Looks up which type the project file's schema expects at a place in the file."""

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel


@dataclass(frozen=True)
class Shape:
    options: tuple[Any, ...]
    """The types that may stand here. Empty where the schema has no such place."""

    @classmethod
    def of(cls, *annotations: Any) -> "Shape":
        return cls(tuple(option for annotation in annotations for option in _flatten(annotation)))

    @property
    def fields(self) -> dict[str, Any]:
        """The keys that a section here may have, and their types."""
        return {
            field.alias or name: field.annotation
            for option in self.options
            if isinstance(option, type) and issubclass(option, BaseModel)
            for name, field in option.model_fields.items()
        }

    def child(self, key: str | int) -> "Shape":
        if isinstance(key, str) and key in (fields := self.fields):
            return Shape.of(fields[key])
        if Any in self.options:
            return Shape.of(Any)
        wanted = (dict,) if isinstance(key, str) else (list, tuple, set, frozenset)
        containers = [get_args(option) for option in self.options if get_origin(option) in wanted]
        return Shape.of(*(arguments[1 if isinstance(key, str) else 0] for arguments in containers))

    def is_only(self, *kinds: type) -> bool:
        return bool(self.options) and all(option in (*kinds, NoneType) for option in self.options)

    @property
    def allows_null(self) -> bool:
        return NoneType in self.options or Any in self.options


def _flatten(annotation: Any) -> list[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _flatten(arguments[0])
    if origin in (Union, UnionType):
        return [option for argument in arguments for option in _flatten(argument)]
    if origin is Literal:
        return [type(argument) for argument in arguments]
    return [annotation]
