"""The store's items."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from threadkeep.api.schemas.common import Body, Limit, Offset, Reply
from threadkeep.wire import Json


class ItemKey(Body):
    namespace: tuple[str, ...] = ()
    """Labels without periods."""
    key: str


class ItemPut(ItemKey):
    value: Json
    index: Literal[False] | list[str] | None = None
    """The fields to embed, if not those of `store.index`; false for none."""
    ttl: float | None = Field(None, gt=0, le=10**8)
    """In minutes."""


class ItemSearch(Body):
    namespace_prefix: tuple[str, ...] = ()
    filter: Json | None = None
    """Fields and their values, or one of `$eq`, `$ne`, `$gt`, `$gte`, `$lt` and `$lte`."""
    query: str | None = None
    """Order by closeness in meaning. Ignored without `store.index`."""
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: tuple[str, ...] | None = None
    suffix: tuple[str, ...] | None = None
    max_depth: int | None = Field(None, ge=1, le=1000)
    limit: Limit = 100
    offset: Offset = 0


class Item(Reply):
    namespace: list[str]
    key: str
    value: Json
    created_at: datetime
    updated_at: datetime


class FoundItem(Item):
    score: float | None


class FoundItems(Reply):
    items: list[FoundItem]


class Namespaces(Reply):
    namespaces: list[list[str]]
