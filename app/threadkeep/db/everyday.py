"""Everyday types that LangGraph's msgpack can't store or won't revive. Any data may be made into one."""

import importlib
from array import array
from collections.abc import Callable, Mapping, MappingView
from datetime import timezone, tzinfo
from fractions import Fraction
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import Any

import pydantic_core
from pydantic import NameEmail, SecretBytes, SecretStr, networks

from threadkeep.wire import URL_TYPES, is_numpy

Stored = tuple[str, str, Any]
"""A module, a name, and the one argument of that name's maker."""

_URL_CLASSES = [
    one for one in vars(networks).values() if isinstance(one, type) and issubclass(one, URL_TYPES)
]


def _numpy_value(stored: list[Any]) -> Any:
    # No dependency of ours: only a project that has it stores its values.
    numpy = importlib.import_module("numpy")
    items, dtype = stored
    if numpy.dtype(dtype).kind in "SUV":
        raise TypeError("its items could be given any size")
    # An index of no axes leaves an array as it is, and gives a scalar for one of no axes.
    return numpy.array(items, dtype)[()]


MAKERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    **{("pydantic.networks", one.__name__): one for one in _URL_CLASSES},
    ("pydantic.networks", "NameEmail"): lambda parts: NameEmail(*parts),
    ("pydantic.types", "SecretStr"): SecretStr,
    ("pydantic.types", "SecretBytes"): SecretBytes,
    ("pydantic_core", "Url"): pydantic_core.Url,
    ("pydantic_core", "MultiHostUrl"): pydantic_core.MultiHostUrl,
    ("pathlib", "PurePosixPath"): PurePosixPath,
    ("pathlib", "PureWindowsPath"): PureWindowsPath,
    ("fractions", "Fraction"): lambda parts: Fraction(*map(int, parts)),
    ("builtins", "complex"): complex,
    ("builtins", "range"): lambda parts: range(*parts),
    ("array", "array"): lambda parts: array(*parts),
    ("types", "SimpleNamespace"): lambda names: SimpleNamespace(**names),
    ("numpy", "array"): _numpy_value,
}


def stored(value: Any) -> Stored | None:
    """None for any other type."""
    match value:
        case pydantic_core.Url() | pydantic_core.MultiHostUrl():
            return "pydantic_core", type(value).__name__, str(value)
        case _ if isinstance(value, URL_TYPES):
            known = next(one for one in type(value).__mro__ if one in _URL_CLASSES)
            return "pydantic.networks", known.__name__, str(value)
        case NameEmail():
            return "pydantic.networks", "NameEmail", [value.name, value.email]
        case PurePath() if type(value) in (PurePosixPath, PureWindowsPath):
            return "pathlib", type(value).__name__, str(value)
        case Fraction():
            return "fractions", "Fraction", [str(value.numerator), str(value.denominator)]
        case complex():
            return "builtins", "complex", str(complex(value))
        case range():
            return "builtins", "range", [value.start, value.stop, value.step]
        case array():
            return "array", "array", [value.typecode, value.tolist()]
        case SimpleNamespace():
            return "types", "SimpleNamespace", vars(value)
        # LangGraph stores an array's memory, which for objects is their addresses.
        case _ if is_numpy(value) and (not value.shape or value.dtype.kind in "OMm"):
            return "numpy", "array", [value.tolist(), value.dtype.str]
    return None


def stand_in(value: Any) -> Any:
    """What is stored in place of a value that only shows or wraps plain data. Raises TypeError."""
    match value:
        case Mapping():
            return dict(value)
        case MappingView():
            return list(value)  # type: ignore[call-overload]
        case float():
            return float(value)
        case tzinfo() if (offset := value.utcoffset(None)) is not None:
            return timezone(offset)
    raise TypeError(f"{type(value).__name__} is not a type that can be stored")
