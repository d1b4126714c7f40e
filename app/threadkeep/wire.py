"""Graph values as JSON, in the shapes that LangGraph's clients expect."""

import base64
import dataclasses
import ipaddress
import json
import re
import sys
from array import array
from collections import deque
from collections.abc import Mapping, MappingView
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import orjson
import pydantic_core
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.store.base import Item
from langgraph.types import Interrupt, Send
from pydantic import AnyUrl, BaseModel, ConfigDict, MongoDsn, NameEmail

from threadkeep.secrets import scrubbed

Json = dict[str, Any]

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS
SURROGATE = re.compile("[\ud800-\udfff]")
# The base of the URLs that may have several hosts has no public name.
URL_TYPES = (AnyUrl, MongoDsn.__mro__[1], pydantic_core.Url, pydantic_core.MultiHostUrl)
_SHOWN_AS_TEXT = (
    *URL_TYPES,
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network),
    *(Decimal, Fraction, complex, PurePath, UUID, tzinfo, NameEmail),
)
_DEEPEST = 250
_LONGEST_RANGE = 100_000
# Python refuses to print more than 4300 digits.
_MOST_BITS = 14_000


def dumps(value: Any) -> bytes:
    """Takes any value: what a client asks to see must not decide whether a run fails."""
    try:
        return orjson.dumps(value, default=_plain, option=_OPTIONS)
    except TypeError:
        # Integers past 64 bits, lone surrogates, odd keys and cycles: rare, so they take the slow way.
        text = json.dumps(_Taming().of(value), ensure_ascii=False, separators=(",", ":"))
        return SURROGATE.sub("\ufffd", text).encode()


def as_plain(value: Any) -> Any:
    """What a client makes of the value's JSON. It shares nothing with the value."""
    return orjson.loads(dumps(value))


def is_numpy(value: Any) -> bool:
    """An array or a scalar."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic)


def checkpoint_of(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The part of a config that says which checkpoint it means."""
    if not config:
        return None
    given = config["configurable"]
    shown = {"thread_id": given.get("thread_id"), "checkpoint_ns": given.get("checkpoint_ns", "")}
    return shown | {name: given[name] for name in ("checkpoint_id", "checkpoint_map") if given.get(name)}


def scrub_error(message: BaseMessage) -> None:
    """ToolNode can put an exception's text in a message. This takes the secrets out of it, in place."""
    if isinstance(message, ToolMessage) and message.status == "error" and isinstance(message.content, str):
        message.content = scrubbed(message.content)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        if type(value) is ToolMessage:
            scrub_error(value)
        # The same fields as model_dump(), at a tenth of its cost; this runs for every token.
        return {**value.__dict__, **value.model_extra} if value.model_extra else value.__dict__
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Interrupt):
        shown = {"value": value.value, "id": value.id}
        return shown if value.response_schema is None else {**shown, "response_schema": value.response_schema}
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, BaseException):
        return {"error": type(value).__name__, "message": scrubbed(str(value))}
    return _everyday(value)


def _everyday(value: Any) -> Any:
    match value:
        case set() | frozenset() | deque() | array() | MappingView():
            return list(value)  # type: ignore[arg-type]
        case range() if not value[_LONGEST_RANGE:]:
            return list(value)
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
        case timedelta():
            return value.total_seconds()
        case date() | time():
            return value.isoformat()
        case re.Pattern():
            return value.pattern
        case Enum():
            return value.value
        case float():
            return float(value)
        case SimpleNamespace():
            return vars(value)
        case Item():
            return value.dict()
        case _ if isinstance(value, _SHOWN_AS_TEXT):
            return str(value)
        case _ if is_numpy(value):
            return value.tolist()
        case _ if (old := sys.modules.get("pydantic.v1")) and isinstance(value, old.BaseModel):
            return value.dict()
    return _placeholder(value)


def _placeholder(value: Any) -> str:
    # Not its repr: clients, connections and the like print their credentials.
    return f"<{type(value).__name__}>"


class _Taming:
    """Makes plain data of what orjson refuses."""

    def __init__(self) -> None:
        self._open: set[int] = set()
        self._seen: dict[int, Any] = {}
        self._has_cycle = False

    def of(self, value: Any) -> Any:
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            return _placeholder(value)
        if isinstance(value, str | int) or value is None:
            return value
        if not isinstance(value, dict | list):
            with suppress(TypeError):
                return orjson.loads(orjson.dumps(value, option=_OPTIONS))
        self._has_cycle |= id(value) in self._open
        # In a web of references, the ways that have no cycle are too many to follow them all.
        if (self._has_cycle and id(value) in self._seen) or len(self._open) > _DEEPEST:
            return _placeholder(value)
        self._seen[id(value)] = value
        self._open.add(id(value))
        tamed = self._inside(value)
        self._open.remove(id(value))
        return tamed

    def _inside(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key if isinstance(key, str) else str(key): self.of(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.of(item) for item in value]
        try:
            plain = _plain(value)
        # A model's own serializers may raise anything.
        except Exception:
            return _placeholder(value)
        return self.of(plain)


class Shown:
    """Base of a dataclass that lists the fields which clients see of a record. /docs describes it."""

    __pydantic_config__ = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )

    @classmethod
    def of(cls, record: "Shown") -> Json:
        fields: Json = getattr(cls, "__dataclass_fields__", {})
        return {name: getattr(record, name) for name in fields}
