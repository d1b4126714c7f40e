"""Routes for assistants. Wherever a path takes an assistant's id, a graph's name works too."""

from functools import partial
from typing import Annotated, Literal
from uuid import UUID, uuid4

from fastapi import Query, Response
from pydantic import Field

from threadkeep.api.models import Body, Paged, ReplyModel, Sorted
from threadkeep.api.routing import Authenticated, new_router, page_reply, reply
from threadkeep.api.run_bodies import Config
from threadkeep.api.searching import Searches
from threadkeep.api.sizes import Attached, Filter
from threadkeep.assistants.records import Assistant, AssistantFilter, ShownAssistant
from threadkeep.db.search import Page
from threadkeep.graphs import introspection
from threadkeep.wire import Json

router = new_router("Assistants")


class AssistantPatch(Body):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Config | None = None
    context: Attached | None = None
    metadata: Attached = Field({})
    """Merged into what is there."""
    shared: bool | None = None
    """For admins: whether all users may see it and run it."""

    def given(self) -> Json:
        return self.model_dump(exclude_unset=True, exclude={"if_exists"})


class AssistantCreate(AssistantPatch):
    assistant_id: UUID | None = None
    graph_id: str
    name: str = "Untitled"
    metadata: Attached = Field({})
    if_exists: Literal["raise", "do_nothing"] = "raise"


class AssistantCount(Body):
    metadata: Filter = Field({})
    graph_id: str | None = None
    name: str | None = None
    """A part of the name, in either case."""

    def filter(self) -> AssistantFilter:
        return AssistantFilter(self.metadata, self.graph_id, self.name)


class AssistantSearch(AssistantCount, Sorted):
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"


class VersionSearch(Paged):
    metadata: Filter = Field({})


class Version(Body):
    version: int = Field(ge=1, lt=2**31)


class GraphSchemas(ReplyModel):
    """Each is null if the graph's types have no JSON schema."""

    graph_id: str
    input_schema: Json | None
    output_schema: Json | None
    state_schema: Json | None
    config_schema: Json | None
    context_schema: Json | None


@router.post("/assistants", response_model=ShownAssistant)
async def create_assistant(body: AssistantCreate, call: Authenticated) -> Response:
    fields: Json = {"assistant_id": uuid4(), "name": body.name, **body.given()}
    new = Assistant(**fields)
    return reply((await call.service.assistants.create(call.caller, new, body.if_exists)).public())


@router.post("/assistants/search", response_model=list[ShownAssistant])
async def search_assistants(body: AssistantSearch, call: Searches) -> Response:
    page = body.page()
    found = await (await call.service.assistants.search(call.caller, body.filter(), page)).page(page)
    return page_reply([one.public() for one in found], page, body.select)


@router.post("/assistants/count", response_model=int)
async def count_assistants(body: AssistantCount, call: Searches) -> Response:
    return reply(await (await call.service.assistants.search(call.caller, body.filter())).count())


@router.get("/assistants/{assistant_id}", response_model=ShownAssistant)
async def get_assistant(assistant_id: str, call: Authenticated) -> Response:
    return reply((await call.service.assistants.get(call.caller, assistant_id)).public())


@router.patch("/assistants/{assistant_id}", response_model=ShownAssistant)
async def patch_assistant(assistant_id: str, body: AssistantPatch, call: Authenticated) -> Response:
    """Adds a version, and makes it the current one."""
    return reply((await call.service.assistants.update(call.caller, assistant_id, body.given())).public())


@router.delete("/assistants/{assistant_id}", status_code=204)
async def delete_assistant(assistant_id: str, call: Authenticated, delete_threads: bool = False) -> None:
    """Deletes its versions and its crons too. `delete_threads` means the threads that it ran on last."""
    await call.service.assistants.delete(call.caller, assistant_id, with_threads=delete_threads)


@router.post("/assistants/{assistant_id}/versions", response_model=list[ShownAssistant])
async def list_versions(assistant_id: str, body: VersionSearch, call: Authenticated) -> Response:
    """Newest first."""
    page = Page(body.limit, body.offset)
    found = await call.service.assistants.versions(call.caller, assistant_id, body.metadata, page)
    return page_reply([one.public() for one in found], page)


@router.post("/assistants/{assistant_id}/latest", response_model=ShownAssistant)
async def set_version(assistant_id: str, body: Version, call: Authenticated) -> Response:
    """Makes an earlier version the current one."""
    return reply(
        (await call.service.assistants.set_version(call.caller, assistant_id, body.version)).public()
    )


@router.get("/assistants/{assistant_id}/graph", response_model=Json)
async def get_graph(
    assistant_id: str,
    call: Authenticated,
    xray: Annotated[str, Query(pattern="^(?i:true|false|[0-9]{1,3})$")] = "false",
) -> Response:
    """Nodes and edges. `xray` opens subgraphs: all of them, or down to a depth."""
    look = partial(introspection.drawing, xray=int(xray) if xray.isdigit() else xray.lower() == "true")
    return reply((await call.service.assistants.inspect(call.caller, assistant_id, look))[1])


@router.get("/assistants/{assistant_id}/schemas", response_model=GraphSchemas)
async def get_schemas(assistant_id: str, call: Authenticated) -> Response:
    graph_id, found = await call.service.assistants.inspect(
        call.caller, assistant_id, lambda graph, _: introspection.schemas(graph)
    )
    return reply({"graph_id": graph_id, **found})


@router.get("/assistants/{assistant_id}/subgraphs", response_model=dict[str, GraphSchemas])
async def get_subgraphs(assistant_id: str, call: Authenticated, recurse: bool = False) -> Response:
    return await get_subgraphs_in(assistant_id, "", call, recurse)


@router.get("/assistants/{assistant_id}/subgraphs/{namespace}", response_model=dict[str, GraphSchemas])
async def get_subgraphs_in(
    assistant_id: str, namespace: str, call: Authenticated, recurse: bool = False
) -> Response:
    graph_id, found = await call.service.assistants.inspect(
        call.caller, assistant_id, lambda graph, _: introspection.subgraphs(graph, namespace or None, recurse)
    )
    return reply({name: {"graph_id": graph_id, **one} for name, one in found.items()})
