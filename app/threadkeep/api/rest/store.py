"""Routes for the store."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Response
from langgraph.store.base import NOT_PROVIDED
from pydantic import Field

from threadkeep.api.models import Body, Limit, Offset, ReplyModel
from threadkeep.api.routing import Authenticated, new_router, reply
from threadkeep.api.searching import Searches, searching
from threadkeep.api.sizes import Few, Filter
from threadkeep.wire import Json

router = new_router("Store")

Labels = Annotated[tuple[str, ...], Field(max_length=1000, fail_fast=True)]


class ItemKey(Body):
    namespace: Labels = ()
    """Labels without periods."""
    key: str


class ItemPut(ItemKey):
    value: Json
    index: Literal[False] | Few[str] | None = None
    """The fields to embed, if not those of `store.index`; false for none."""
    ttl: float | None = Field(None, gt=0, le=10**8)
    """In minutes."""


class ItemSearch(Body):
    namespace_prefix: Labels = ()
    filter: Filter | None = None
    """Fields and their values, or one of `$eq`, `$ne`, `$gt`, `$gte`, `$lt` and `$lte`. May be nested."""
    query: str | None = None
    """Order by closeness in meaning. Ignored without `store.index`."""
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: Labels | None = None
    suffix: Labels | None = None
    max_depth: int | None = Field(None, ge=1, le=1000)
    limit: Limit = 100
    offset: Offset = 0


class ItemReply(ReplyModel):
    namespace: list[str]
    key: str
    value: Json
    created_at: datetime
    updated_at: datetime


class FoundItem(ItemReply):
    score: float | None


class FoundItems(ReplyModel):
    items: list[FoundItem]


class Namespaces(ReplyModel):
    namespaces: list[list[str]]


@router.put("/store/items", status_code=204)
async def put_item(body: ItemPut, call: Authenticated) -> None:
    asked = body.model_dump()
    async with call.service.store.open(call.caller, "put", asked) as store:
        ttl = asked["ttl"] or NOT_PROVIDED
        await store.aput(asked["namespace"], asked["key"], asked["value"], asked["index"], ttl=ttl)


@router.get("/store/items", response_model=ItemReply | None)
async def get_item(
    call: Authenticated, key: str, namespace: str = "", refresh_ttl: bool | None = None
) -> Response:
    """`namespace` is its labels, joined by periods. Null if there is no such item."""
    labels = tuple(namespace.split(".")) if namespace else ()
    asked: Json = {"namespace": labels, "key": key, "refresh_ttl": refresh_ttl}
    async with call.service.store.open(call.caller, "get", asked) as store:
        item = await store.aget(asked["namespace"], asked["key"], refresh_ttl=asked["refresh_ttl"])
    return reply(item and item.dict())


@router.delete("/store/items", status_code=204)
async def delete_item(body: ItemKey, call: Authenticated) -> None:
    asked = body.model_dump()
    async with call.service.store.open(call.caller, "delete", asked) as store:
        await store.adelete(asked["namespace"], asked["key"])


@router.post("/store/items/search", response_model=FoundItems)
async def search_items(body: ItemSearch, call: Authenticated) -> Response:
    """Without a query, the latest first."""
    options = body.model_dump(exclude={"namespace_prefix"})
    asked = {"namespace": body.namespace_prefix, **options}
    # One by meaning mostly waits for its embedding, and holds no connection meanwhile.
    by_meaning = bool(body.query and call.api.project.store.index)
    async with (
        searching(call, waits_for_turn=not by_meaning),
        call.service.store.open(call.caller, "search", asked) as store,
    ):
        found = await store.asearch(asked["namespace"], **{name: asked[name] for name in options})
    return reply({"items": [item.dict() for item in found]})


@router.post("/store/namespaces", response_model=Namespaces)
async def list_namespaces(body: NamespaceSearch, call: Searches) -> Response:
    options = body.model_dump(exclude={"prefix"})
    asked = {"namespace": body.prefix, **options}
    async with call.service.store.open(call.caller, "list_namespaces", asked) as store:
        found = await store.alist_namespaces(
            prefix=asked["namespace"], **{name: asked[name] for name in options}
        )
    return reply({"namespaces": found})
