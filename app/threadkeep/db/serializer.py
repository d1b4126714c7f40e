"""LangGraph's msgpack, with more types, and with our own rule for which classes come back.

The decoder is ours because LangGraph's revives either every name that a row gives, or only those of a list
that misses the classes in a `Send`, a `@task`'s result and untyped channels.
"""

import copy
import dataclasses
import importlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, Self

import ormsgpack
import structlog
from pydantic import BaseModel, RootModel

from threadkeep.db import everyday, seals
from threadkeep.db.inert_classes import inert_class
from threadkeep.upstream import msgpack

log = structlog.get_logger(__name__)

Names = frozenset[tuple[str, ...]]
OnPlain = Callable[[str, str], None]
"""Hears a class's name, and why its object comes back as plain data."""

_SEND = ("langgraph.types", "Send")
_FINGERPRINT_OPTIONS = msgpack.OPTIONS | ormsgpack.OPT_PASSTHROUGH_TUPLE
NAMES_A_CLASS = (
    msgpack.ONE_ARGUMENT,
    msgpack.ARGUMENTS,
    msgpack.KEYWORDS,
    msgpack.FROM_TEXT,
    msgpack.OLD_MODEL,
    msgpack.MODEL,
)


class Serializer:
    """It always revives LangGraph's safe types, the everyday ones, and those that are `listed`.

    With `keeps_classes`, it also revives sealed and inert classes. The rest comes back as plain data.
    """

    def __init__(self, listed: Names | Literal[True], in_json: Any, *, keeps_classes: bool) -> None:
        self._listed = listed
        self._keeps_classes = keeps_classes
        self._on_plain: OnPlain = _warn_once
        self._stock = msgpack.StockSerializer(allowed_json_modules=in_json, allowed_msgpack_modules=None)

    def also_listing(self, names: Iterable[tuple[str, ...]]) -> Self:
        wider = copy.copy(self)
        wider._listed = True if self._listed is True else self._listed.union(names)
        return wider

    def telling(self, on_plain: OnPlain) -> Self:
        """In place of the log."""
        other = copy.copy(self)
        other._on_plain = on_plain
        return other

    def revives_unsealed(self, module: str, name: str) -> bool:
        """Whether an object that another program has stored comes back as its class, safe types aside."""
        if self._listed is True or (module, name) in self._listed:
            return True
        is_secret = module == "pydantic.types" and (module, name) in everyday.MAKERS
        return is_secret or (self._keeps_classes and inert_class(module, name) is not None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """Raises TypeError."""
        if obj is None or isinstance(obj, bytes | bytearray):
            return self._stock.dumps_typed(obj)
        return "msgpack", _pack(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] != "msgpack":
            return self._stock.loads_typed(data)
        return _Reading(self._listed, self._keeps_classes, self._on_plain).unpack(data[1])


def _pack(value: Any) -> bytes:
    return ormsgpack.packb(value, default=_encode, option=msgpack.OPTIONS)


def fingerprint(value: Any) -> bytes:
    """Bytes that differ whenever what is stored would, and between tuple and list. Raises TypeError."""
    return ormsgpack.packb(value, default=_encode_or_mark, option=_FINGERPRINT_OPTIONS)


def _encode_or_mark(value: Any) -> Any:
    return ormsgpack.Ext(0, fingerprint(list(value))) if type(value) is tuple else _encode(value)


def _encode(value: Any) -> Any:
    if not isinstance(value, BaseModel) and (stored := everyday.stored(value)):
        return ormsgpack.Ext(msgpack.ONE_ARGUMENT, _pack(stored))
    kind: Any = type(value)
    try:
        return _encoder_of(kind)(value)
    except TypeError:
        return everyday.stand_in(value)


@lru_cache(maxsize=1024)
def _encoder_of(kind: type) -> Callable[[Any], Any]:
    name = kind.__module__, kind.__name__
    if name in msgpack.SAFE_TYPES or name in everyday.MAKERS or kind is msgpack.DeltaSnapshot:
        return msgpack.stock_encoder(_pack)
    return msgpack.stock_encoder(
        lambda parts: _pack((*parts, seals.seal(kind)) if tuple(parts[:2]) == name else parts)
    )


class _Reading:
    def __init__(self, listed: Names | Literal[True], keeps_classes: bool, on_plain: OnPlain) -> None:
        self._listed = listed
        self._keeps_classes = keeps_classes
        self._on_plain = on_plain
        self._found: dict[tuple[Any, ...], type | None] = {}

    def unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._decode, option=ormsgpack.OPT_NON_STR_KEYS)

    def _decode(self, code: int, data: bytes) -> Any:
        if code == msgpack.DELTA_SNAPSHOT:
            return msgpack.DeltaSnapshot(self.unpack(data))
        if code not in NAMES_A_CLASS:
            return msgpack.stock_decode(code, data)
        module, name, payload, *more = self.unpack(data)
        try:
            if code == msgpack.ONE_ARGUMENT and (module, name) in everyday.MAKERS:
                return everyday.MAKERS[module, name](payload)
            if (module, name) == _SEND:
                return msgpack.send_from(payload)
            if (kind := self._class(module, name, payload, more[-1] if more else None)) is not None:
                return _make(kind, code, payload)
            why = "it is not a class that this server has stored, or it no longer exists"
        # A class that has changed since may refuse its old data with any exception.
        except Exception as error:
            why = type(error).__name__
        if self._keeps_classes:
            self._on_plain(f"{module}.{name}"[:200], why)
        return payload

    def _class(self, module: str, name: str, payload: Any, mark: Any) -> Any:
        if (module, name) in msgpack.SAFE_TYPES:
            return getattr(importlib.import_module(module), name)
        found = None
        if self._keeps_classes:
            key = module, name, mark, tuple(payload) if isinstance(payload, dict) else None
            if key not in self._found:
                self._found[key] = seals.sealed_class(module, name, mark, payload)
            found = self._found[key]
        if found is None and (self._listed is True or (module, name) in self._listed):
            return getattr(importlib.import_module(module), name)
        return found or (inert_class(module, name) if self._keeps_classes else None)


def _make(kind: Any, code: int, payload: Any) -> Any:
    match code:
        case msgpack.ONE_ARGUMENT:
            return kind(payload)
        case msgpack.ARGUMENTS:
            return kind(*payload)
        case msgpack.FROM_TEXT:
            return kind.fromisoformat(payload)
        case msgpack.KEYWORDS:
            return _from_fields(kind, payload)
    if issubclass(kind, RootModel):
        return kind(payload)
    # They are dumped, but a model would refuse them as extra keys, or keep them twice.
    if computed := getattr(kind, "model_computed_fields", None):
        payload = {name: value for name, value in payload.items() if name not in computed}
    # A validator may raise anything.
    with suppress(Exception):
        # The data has the fields' own names, which a model with aliases would take for missing.
        return (
            kind.model_validate(payload, by_alias=True, by_name=True)
            if _has_aliases(kind)
            else kind(**payload)
        )
    return (kind.model_construct if code == msgpack.MODEL else kind.construct)(**payload)


@lru_cache(maxsize=1024)
def _has_aliases(kind: type) -> bool:
    return "'validation_alias'" in repr(getattr(kind, "__pydantic_core_schema__", None))


def _from_fields(kind: Any, fields: dict[str, Any]) -> Any:
    derived = (
        [one.name for one in dataclasses.fields(kind) if not one.init]
        if dataclasses.is_dataclass(kind)
        else []
    )
    made = kind(**{name: value for name, value in fields.items() if name not in derived})
    for name in fields.keys() & derived:
        object.__setattr__(made, name, fields[name])
    return made


@lru_cache(maxsize=1000)
def _warn_once(name: str, why: str) -> None:
    log.warning("a stored object comes back as plain data", type=name, cause=why)
