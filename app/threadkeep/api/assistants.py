"""Assistants. Wherever a path takes an assistant's id, a graph's name works too."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated
from uuid import UUID, uuid4

from fastapi import Query, Response
from langchain_core.runnables import RunnableConfig

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.pages import page
from threadkeep.api.schemas import assistants as schemas
from threadkeep.api.services import Authenticated, Call
from threadkeep.assistants import records
from threadkeep.assistants.records import Assistant
from threadkeep.errors import Conflict, NotFound
from threadkeep.graphs import introspection
from threadkeep.runs.kwargs import unreserved, with_assistant
from threadkeep.threads import search
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json

router = new_router("Assistants")


@router.post("/assistants", response_model=schemas.Assistant)
async def create_assistant(body: schemas.AssistantCreate, call: Authenticated) -> Response:
    services, assistant_id = call.services, body.assistant_id or uuid4()
    config, context = body.settings()
    grant = await call.grant(
        "assistants",
        "create",
        assistant_id=assistant_id,
        graph_id=body.graph_id,
        config=config,
        context=context,
        metadata=body.metadata,
        name=body.name,
        if_exists=body.if_exists,
    )
    services.directory.graph(body.graph_id)
    new = Assistant(
        assistant_id,
        body.graph_id,
        body.name,
        body.description,
        config,
        context,
        body.metadata,
        call.caller.name,
    )
    own = services.directory.own.get(str(assistant_id))
    if not own and (created := await records.insert_if_absent(services.db, new)):
        return reply(created.public())
    if body.if_exists == "raise":
        raise Conflict(f"Assistant {assistant_id} exists already.")
    return reply((own or await records.get(services.db, assistant_id, grant)).public())


@router.post("/assistants/search", response_model=list[schemas.Assistant])
async def search_assistants(body: schemas.AssistantSearch, call: Authenticated) -> Response:
    where = await _filter(call, body, body.limit, body.offset)
    found = await records.search(
        call.services.db, where, body.sort_by, body.sort_order == "asc", body.limit, body.offset
    )
    return page([one.public() for one in found], body.limit, body.offset, body.select)


@router.post("/assistants/count", response_model=int)
async def count_assistants(body: schemas.AssistantFilter, call: Authenticated) -> Response:
    return reply(await records.count(call.services.db, await _filter(call, body, 0, 0)))


@router.get("/assistants/{assistant_id}", response_model=schemas.Assistant)
async def get_assistant(assistant_id: str, call: Authenticated) -> Response:
    return reply((await _readable(call, assistant_id)).public())


@router.patch("/assistants/{assistant_id}", response_model=schemas.Assistant)
async def patch_assistant(assistant_id: str, body: schemas.AssistantPatch, call: Authenticated) -> Response:
    """Adds a version, and makes it the current one."""
    stored_id = call.services.directory.stored_id(assistant_id)
    config, context = body.settings()
    changes = {"graph_id": body.graph_id, "name": body.name, "config": config, "context": context}
    grant = await call.grant(
        "assistants", "update", assistant_id=stored_id, metadata=body.metadata, **changes
    )
    if body.graph_id is not None:
        call.services.directory.graph(body.graph_id)
    changes |= {"description": body.description, "metadata": body.metadata}
    changes = {name: value for name, value in changes.items() if value or name in body.model_fields_set}
    return reply((await records.add_version(call.services.db, stored_id, grant, changes)).public())


@router.delete("/assistants/{assistant_id}", status_code=204)
async def delete_assistant(assistant_id: str, call: Authenticated, delete_threads: bool = False) -> None:
    """Deletes its versions and its crons too. `delete_threads` means the threads that it ran on last."""
    stored_id = call.services.directory.stored_id(assistant_id)
    grant = await call.grant("assistants", "delete", assistant_id=stored_id)
    if delete_threads:
        # The threads first, so that a request that fails half-way can be repeated.
        await records.get(call.services.db, stored_id, grant)
        await _delete_threads(call, stored_id)
    await records.delete(call.services.db, stored_id, grant)


@router.post("/assistants/{assistant_id}/versions", response_model=list[schemas.Assistant])
async def list_versions(assistant_id: str, body: schemas.VersionSearch, call: Authenticated) -> Response:
    """Newest first."""
    assistant = await _readable(call, assistant_id)
    if str(assistant.assistant_id) in call.services.directory.own:
        return reply([assistant.public()][body.offset :])
    found = await records.versions(
        call.services.db, assistant.assistant_id, body.metadata, body.limit, body.offset
    )
    return page([one.public() for one in found], body.limit, body.offset)


@router.post("/assistants/{assistant_id}/latest", response_model=schemas.Assistant)
async def set_version(assistant_id: str, body: schemas.Version, call: Authenticated) -> Response:
    """Makes an earlier version the current one."""
    stored_id = call.services.directory.stored_id(assistant_id)
    grant = await call.grant("assistants", "update", assistant_id=stored_id, version=body.version)
    return reply((await records.set_version(call.services.db, stored_id, grant, body.version)).public())


@router.get("/assistants/{assistant_id}/graph", response_model=Json)
async def get_graph(
    assistant_id: str,
    call: Authenticated,
    xray: Annotated[str, Query(pattern="^(?i:true|false|[0-9]{1,3})$")] = "false",
) -> Response:
    """Nodes and edges. `xray` opens subgraphs: all of them, or down to a depth."""
    depth = int(xray) if xray.isdigit() else xray.lower() == "true"
    async with _graph(call, await _readable(call, assistant_id)) as (graph, config):
        return reply(await asyncio.to_thread(introspection.drawing, graph, config, depth))


@router.get("/assistants/{assistant_id}/schemas", response_model=schemas.GraphSchemas)
async def get_schemas(assistant_id: str, call: Authenticated) -> Response:
    assistant = await _readable(call, assistant_id)
    async with _graph(call, assistant) as (graph, _):
        return reply(
            {"graph_id": assistant.graph_id, **await asyncio.to_thread(introspection.schemas, graph)}
        )


@router.get("/assistants/{assistant_id}/subgraphs", response_model=dict[str, schemas.GraphSchemas])
async def get_subgraphs(assistant_id: str, call: Authenticated, recurse: bool = False) -> Response:
    return await get_subgraphs_in(assistant_id, "", call, recurse)


@router.get(
    "/assistants/{assistant_id}/subgraphs/{namespace}", response_model=dict[str, schemas.GraphSchemas]
)
async def get_subgraphs_in(
    assistant_id: str, namespace: str, call: Authenticated, recurse: bool = False
) -> Response:
    assistant = await _readable(call, assistant_id)
    async with _graph(call, assistant) as (graph, _):
        found = await asyncio.to_thread(introspection.subgraphs, graph, namespace or None, recurse)
    return reply({name: {"graph_id": assistant.graph_id, **one} for name, one in found.items()})


async def _readable(call: Call, name_or_id: str) -> Assistant:
    if own := call.services.directory.own.get(name_or_id):
        # A handler may refuse, but its filter isn't for these: they belong to nobody.
        await call.grant("assistants", "read", assistant_id=own.assistant_id)
    return await call.assistant(name_or_id)


async def _filter(call: Call, body: schemas.AssistantFilter, limit: int, offset: int) -> records.Filter:
    # A copy: a handler that stamps an owner on it must not hide the graphs' own assistants.
    grant = await call.grant(
        "assistants",
        "search",
        graph_id=body.graph_id,
        metadata=dict(body.metadata),
        limit=limit,
        offset=offset,
    )
    directory = call.services.directory
    own = [directory.own[name] for name in directory.graphs]
    return records.Filter(grant, own, body.metadata, body.graph_id, body.name)


@asynccontextmanager
async def _graph(call: Call, assistant: Assistant) -> AsyncIterator[tuple[Graph, RunnableConfig]]:
    """As a factory makes it for this assistant's settings."""
    hosted, user = call.services.directory.graph(assistant.graph_id), call.caller.user
    config: RunnableConfig = with_assistant({}, assistant)["config"]
    names = {"assistant_id": str(assistant.assistant_id), "graph_id": assistant.graph_id}
    config["configurable"] |= {**unreserved(assistant.context), **names}
    async with hosted.open(
        config, store=call.services.spaces.of(user), user=user, access="assistants.read"
    ) as graph:
        yield graph, config


async def _delete_threads(call: Call, assistant_id: UUID) -> None:
    services, metadata = call.services, {"assistant_id": str(assistant_id)}
    visible = await call.grant("threads", "search", metadata=dict(metadata), values=None, status=None)
    for thread_id in await search.ids(services.db, search.Filter(visible, metadata)):
        grant = await call.grant("threads", "delete", thread_id=thread_id)
        with suppress(NotFound):
            async with services.locks.thread(thread_id, grant) as locked:
                await services.runs.delete_thread(locked)
