"""The one place where a value that is stored becomes bytes, and comes back.

Columns of type json and jsonb hold `wire.dumps`. Checkpoints and the effect ledger hold LangGraph's msgpack.
"""

import math
import zlib
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import orjson
import ormsgpack
import psycopg
from psycopg.types.json import Json, Jsonb, set_json_dumps, set_json_loads

from threadkeep import wire
from threadkeep.db.serializer import Serializer as Serializer
from threadkeep.db.serializer import fingerprint as fingerprint

AllowedClasses = list[list[str]] | bool | None

_SMALL = 16 * 1024


def use_on(conn: psycopg.AsyncConnection[Any]) -> None:
    set_json_dumps(wire.dumps, conn)
    set_json_loads(orjson.loads, conn)


def as_json(value: Any) -> Json | None:
    """A query's parameter for a json column, the only kind that can hold U+0000. None is SQL's null."""
    return None if value is None else Json(value)


def as_jsonb(value: Any) -> Jsonb | None:
    return None if value is None else Jsonb(value)


def as_array(ids: Iterable[int | UUID]) -> str:
    """An array literal, which is cheaper to send than a list."""
    return "{" + ",".join(map(str, ids)) + "}"


def as_text(value: Any) -> str:
    """JSON, for a query that casts it."""
    return wire.dumps(value).decode()


def as_text_or_null(value: Any) -> str | None:
    return None if value is None else as_text(value)


def as_nested(value: Any) -> orjson.Fragment:
    """For a json column of a row that itself travels as JSON. Later changes to the value don't reach it."""
    return orjson.Fragment(wire.dumps(value))


def fits_jsonb(value: Any) -> bool:
    """Whether the value comes back from jsonb as it went in. Those that don't, go to a blob."""
    kind = type(value)
    if kind is str:
        return "\0" not in value and (value.isascii() or not wire.SURROGATE.search(value))
    if kind is float:
        # jsonb prints 1e16 without an exponent or a point, and so as an integer. It has no -0.0.
        return math.isfinite(value) and abs(value) < 1e15 and repr(value) != "-0.0"
    return value is None or kind is bool or (kind is int and -(2**63) <= value < 2**63)


def serializer(msgpack_classes: AllowedClasses = None, json_classes: AllowedClasses = None) -> Serializer:
    """For checkpoints. A row can make it call only these, and classes that are sealed or inert."""
    return Serializer(_listed(msgpack_classes), _listed(json_classes) or None, keeps_classes=True)


def _listed(setting: AllowedClasses) -> Any:
    return setting is True or frozenset(map(tuple, setting or ()))


STRICT = Serializer(frozenset(), None, keeps_classes=False)
"""Gives a project's classes back as plain data."""
_KEEPING = serializer()


def encode(value: Any) -> bytes:
    """Raises TypeError for a value that no checkpoint could hold either."""
    return STRICT.dumps_typed([value])[1]


def decode(data: bytes, *, keep_classes: bool = False) -> Any:
    return (_KEEPING if keep_classes else STRICT).loads_typed(("msgpack", data))[0]


def json_as_msgpack(text: bytes) -> bytes | None:
    """For plain data, these are the bytes that a checkpoint has. None if `msgpack_as_json` would differ."""
    try:
        value = orjson.loads(text)
        return ormsgpack.packb(value) if orjson.dumps(value) == text else None
    except (TypeError, ValueError):
        return None


def msgpack_as_json(data: bytes) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(ormsgpack.unpackb(data)))


def compress(data: bytes) -> bytes:
    if len(data) > _SMALL:
        return zlib.compress(data, 1)
    # Setting up the usual 256 KB of tables takes several times as long as compressing a token.
    packer = zlib.compressobj(1, wbits=12, memLevel=4)
    return packer.compress(data) + packer.flush()


def decompress(data: bytes) -> bytes:
    return zlib.decompress(data)
