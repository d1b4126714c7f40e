"""The store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Response
from langgraph.store.base import NOT_PROVIDED, BaseStore

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.schemas import store as schemas
from threadkeep.api.services import Authenticated, Call
from threadkeep.auth.caller import Grant
from threadkeep.errors import Forbidden, Invalid
from threadkeep.store.spaces import SHARED

router = new_router("Store")


@router.put("/store/items", status_code=204)
async def put_item(body: schemas.ItemPut, call: Authenticated) -> None:
    asked = body.model_dump()
    async with _store(call, "put", asked) as store:
        ttl = asked["ttl"] or NOT_PROVIDED
        await store.aput(asked["namespace"], asked["key"], asked["value"], asked["index"], ttl=ttl)


@router.get("/store/items", response_model=schemas.Item | None)
async def get_item(
    call: Authenticated, key: str, namespace: str = "", refresh_ttl: bool | None = None
) -> Response:
    """`namespace` is its labels, joined by periods. Null if there is no such item."""
    labels = tuple(namespace.split(".")) if namespace else ()
    asked: dict[str, Any] = {"namespace": labels, "key": key, "refresh_ttl": refresh_ttl}
    async with _store(call, "get", asked) as store:
        item = await store.aget(asked["namespace"], asked["key"], refresh_ttl=asked["refresh_ttl"])
    return reply(item and item.dict())


@router.delete("/store/items", status_code=204)
async def delete_item(body: schemas.ItemKey, call: Authenticated) -> None:
    asked = body.model_dump()
    async with _store(call, "delete", asked) as store:
        await store.adelete(asked["namespace"], asked["key"])


@router.post("/store/items/search", response_model=schemas.FoundItems)
async def search_items(body: schemas.ItemSearch, call: Authenticated) -> Response:
    """Without a query, the latest first."""
    options = body.model_dump(exclude={"namespace_prefix"})
    asked = {"namespace": body.namespace_prefix, **options}
    async with _store(call, "search", asked) as store:
        found = await store.asearch(asked["namespace"], **{name: asked[name] for name in options})
    return reply({"items": [item.dict() for item in found]})


@router.post("/store/namespaces", response_model=schemas.Namespaces)
async def list_namespaces(body: schemas.NamespaceSearch, call: Authenticated) -> Response:
    options = body.model_dump(exclude={"prefix"})
    asked = {"namespace": body.prefix, **options}
    async with _store(call, "list_namespaces", asked) as store:
        found = await store.alist_namespaces(
            prefix=asked["namespace"], **{name: asked[name] for name in options}
        )
    return reply({"namespaces": found})


@asynccontextmanager
async def _store(call: Call, action: str, asked: dict[str, Any]) -> AsyncIterator[BaseStore]:
    """What the caller may reach. A project's handler may change `asked`, as by prefixing the namespace."""
    caller, spaces = call.caller, call.services.spaces
    # Not through `call.grant`, which hands back only changes to dicts.
    grant = await call.services.access.grant(caller, "store", action, asked)
    asked["namespace"] = tuple(asked["namespace"] or ())
    if not spaces.by_user and grant != Grant():
        raise Forbidden(
            f'The project\'s auth has handlers for the store, but none that allows "{action}". '
            "Such a handler checks or rewrites the namespace, and returns no filter."
        )
    writes_shared = action in ("put", "delete") and asked["namespace"][:1] == (SHARED,)
    if spaces.by_user and writes_shared and not caller.is_admin:
        raise Forbidden(f'Only graphs and admins may change items in the namespace "{SHARED}".')
    try:
        yield spaces.of(caller.user, reaches_others=caller.is_admin)
    except ValueError as error:  # LangGraph's way to refuse a namespace or a filter.
        raise Invalid(str(error)) from None
