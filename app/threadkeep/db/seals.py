"""A seal shows that a graph on this database has stored an object of a class.

A row may come from an imported thread, so the name that it gives is no reason to import or call anything. But
a class that a graph has put in its state is as fit for stored data as one that the state's schema names.
"""

import builtins
import hmac
import importlib
import secrets
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any

from pydantic import BaseModel, RootModel

from threadkeep.db.silence import connect_patiently

# Process-wide, as the process has one database. Until it is set, seals last as long as the process.
_key = secrets.token_bytes()


def use_key_of(url: str) -> None:
    """Before any checkpoint is read or written. The database must have been migrated."""
    global _key
    with connect_patiently(url) as conn:
        [(_key,)] = conn.execute("SELECT key FROM seal_key")


def key_for(purpose: str) -> bytes:
    """32 bytes that every process on this database has, and no caller."""
    return hmac.digest(_key, f"key for {purpose}".encode(), "sha256")


def seal(kind: type) -> str:
    return _seal(_key, kind.__module__, kind.__name__, kind.__qualname__)


@lru_cache(maxsize=1024)
def _seal(key: bytes, module: str, name: str, path: str) -> str:
    digest = hmac.digest(key, f"{module}:{name}:{path}".encode(), "sha256")
    return f"{path}#{digest[:12].hex()}"


def sealed_class(module: str, name: str, mark: Any, payload: Any) -> type | None:
    """None unless `mark` is this database's seal of a class that still exists."""
    path = mark.rpartition("#")[0] if isinstance(mark, str) else ""
    if not path or not hmac.compare_digest(mark.encode(), _seal(_key, module, name, path).encode()):
        return None
    home = importlib.import_module(module)
    return _at(home, path) or _made_at_run_time(module, path, payload) or _generic(home, path)


def _generic(home: Any, path: str) -> type | None:
    """A model such as `Box[Line]` that nothing has made yet. Parameters that aren't found stay open."""
    name, _, names = path.removesuffix("]").partition("[")
    origin: Any = _at(home, name)
    parameters = [_at(home, one) or _at(builtins, one) or Any for one in names.split(", ")]
    found: type | None = origin[tuple(parameters)] if origin and names and "[" not in names else origin
    return found


def _at(module: Any, path: str) -> type | None:
    for names in ([path], path.split(".")):
        found = reduce(lambda owner, name: getattr(owner, name, None), names, module)
        if isinstance(found, type):
            return found
    return None


def _made_at_run_time(module: str, path: str, payload: Any) -> type | None:
    """The newest class of this name, as a graph's factory or `create_model` makes them."""
    # Most are models, which are far fewer to look through.
    for base in (BaseModel, object):
        named = [
            kind
            for kind in _descendants(base, set())
            if vars(kind).get("__module__") == module and kind.__qualname__ == path
        ]
        if named:
            # Each call may have given the name to other fields.
            return next((kind for kind in reversed(named) if _has_room_for(kind, payload)), None)
    return None


def _descendants(base: type, seen: set[int]) -> Iterator[type]:
    children: list[type] = type.__subclasses__(base)
    for kind in children:
        if id(kind) not in seen:
            seen.add(id(kind))
            yield kind
            yield from _descendants(kind, seen)


def _has_room_for(kind: type, payload: Any) -> bool:
    """Whether the payload has the keys that this class dumps."""
    if not issubclass(kind, BaseModel) or issubclass(kind, RootModel):
        return True
    if not isinstance(payload, dict):
        return False
    by_alias = kind.model_config.get("serialize_by_alias")
    is_always_dumped = {
        (by_alias and one.serialization_alias) or name: not one.exclude_if
        for name, one in kind.model_fields.items()
        if not one.exclude
    } | {(by_alias and one.alias) or name: True for name, one in kind.model_computed_fields.items()}
    lacks_none = all(name in payload for name, always in is_always_dumped.items() if always)
    return lacks_none and (
        kind.model_config.get("extra") == "allow" or payload.keys() <= is_always_dumped.keys()
    )
