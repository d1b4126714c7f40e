"""Types for the parts of a body that cost much more to use than to send, each with its bound."""

from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from threadkeep.wire import Json

T = TypeVar("T")

MAX_ITEMS = 1000
_MAX_SETTINGS = 50_000
_MAX_MESSAGES = 20_000
_LONGEST_FILTER_KEY = 500
_FREE_FORM = frozenset({"input", "values", "update", "resume", "metadata", "config", "context"})


def _containers(given: Any, most_values: int, apart_from: Collection[str] = ()) -> list[Any]:
    """All lists and objects in it. Raises ValueError as soon as they hold too many values."""
    count, found = 0, [given] if isinstance(given, dict | list) else []
    for one in found:
        count += len(one)
        if count > most_values:
            raise ValueError(f"it may hold at most {most_values} values, counting nested ones")
        items = one if isinstance(one, list) else (item for key, item in one.items() if key not in apart_from)
        found += (item for item in items if isinstance(item, dict | list))
    return found


def few_settings(given: T) -> T:
    _containers(given, _MAX_SETTINGS)
    return given


def _few_parts(given: T) -> T:
    _containers(given, _MAX_SETTINGS, apart_from=_FREE_FORM)
    return given


def _few_conditions(given: T) -> T:
    objects = [one for one in _containers(given, MAX_ITEMS) if isinstance(one, dict)]
    # The store's query repeats a key for each condition below it.
    if any(len(key) > _LONGEST_FILTER_KEY for one in objects for key in one):
        raise ValueError(f"a key may have at most {_LONGEST_FILTER_KEY} characters")
    return given


def _few_messages(given: T) -> T:
    messages = given.get("messages") if isinstance(given, dict) else None
    if isinstance(messages, list) and len(messages) > _MAX_MESSAGES:
        raise ValueError(f"it may hold at most {_MAX_MESSAGES} messages")
    return given


def _few_keys(given: T) -> T:
    if isinstance(given, dict) and len(given) > MAX_ITEMS:
        raise ValueError(f"it may hold at most {MAX_ITEMS} items")
    return given


# Without fail_fast, Pydantic goes on, and keeps a kilobyte for each wrong item.
FEW = Field(max_length=MAX_ITEMS, fail_fast=True)
FEW_KEYS = BeforeValidator(_few_keys)
"""A mapping takes fail_fast only from Pydantic 2.14 on."""
FEW_MESSAGES = BeforeValidator(_few_messages)
FEW_PARTS = BeforeValidator(_few_parts)
"""For a list of bodies that hold lists in turn, whose bounds would otherwise multiply."""

Few = Annotated[list[T], FEW]
"""Any list whose items are checked."""
FewKeys = Annotated[dict[str, T], Field(max_length=MAX_ITEMS), FEW_KEYS]
StateValues = Annotated[Any, FEW_MESSAGES]
"""What is written to a graph's state. LangGraph builds all of its messages without a pause."""
Filter = Annotated[Json, BeforeValidator(_few_conditions)]
"""Each of its values is a condition that PostgreSQL plans, and tests on every row."""
Attached = Annotated[Json, BeforeValidator(few_settings)]
"""Metadata or a context, which is copied and searched for secrets again and again."""
