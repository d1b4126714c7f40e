"""Crons."""

from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4

from fastapi import Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.pages import page
from threadkeep.api.schemas import crons as schemas
from threadkeep.api.services import Authenticated, Call
from threadkeep.auth.caller import Caller
from threadkeep.crons import records
from threadkeep.crons.records import Cron
from threadkeep.secrets import keeping_secrets
from threadkeep.threads.records import find, granted

router = new_router("Crons")

_OWN_FIELDS = {"schedule", "timezone", "end_time", "enabled", "on_run_completed", "multitask_strategy"}


@router.post("/runs/crons", response_model=schemas.Cron)
async def create_cron(body: schemas.CronCreate, call: Authenticated) -> Response:
    """Each run gets a thread of its own."""
    return await _create(call, None, body)


@router.post("/threads/{thread_id}/runs/crons", response_model=schemas.Cron)
async def create_thread_cron(thread_id: UUID, body: schemas.CronCreate, call: Authenticated) -> Response:
    """It is deleted with the thread."""
    return await _create(call, thread_id, body)


@router.post("/runs/crons/search", response_model=list[schemas.Cron])
async def search_crons(body: schemas.CronSearch, call: Authenticated) -> Response:
    where = await _filter(call, body, body.limit, body.offset)
    found = await records.search(
        call.services.db, where, body.sort_by, body.sort_order == "asc", body.limit, body.offset
    )
    return page([cron.public() for cron in found], body.limit, body.offset, body.select)


@router.post("/runs/crons/count", response_model=int)
async def count_crons(body: schemas.CronFilter, call: Authenticated) -> Response:
    return reply(await records.count(call.services.db, await _filter(call, body, 0, 0)))


@router.get("/runs/crons/{cron_id}", response_model=schemas.Cron)
async def get_cron(cron_id: UUID, call: Authenticated) -> Response:
    grant = await call.grant("crons", "read", cron_id=cron_id)
    return reply((await records.get(call.services.db, cron_id, grant)).public())


@router.patch("/runs/crons/{cron_id}", response_model=schemas.Cron)
async def patch_cron(cron_id: UUID, body: schemas.CronPatch, call: Authenticated) -> Response:
    """Metadata is merged. Whoever changes its runs' settings, admins aside, becomes their user."""
    kwargs = _kwargs(call, body)
    grant = await call.grant(
        "crons",
        "update",
        cron_id=cron_id,
        payload=kwargs,
        schedule=body.schedule,
        end_time=body.end_time,
        metadata=body.metadata,
    )

    def change(cron: Cron) -> Cron:
        fields = body.model_dump(include=_OWN_FIELDS, exclude_unset=True)
        # Nobody may put words in another's mouth; nor may an admin's edit lend the owner an admin's reach.
        if kwargs and (cron.owner == call.caller.name or not call.caller.is_admin):
            fields |= _identity(call.caller)
        settings = {
            name: keeping_secrets(cron.kwargs.get(name, {}), kwargs[name])
            for name in ("config", "context")
            if name in kwargs
        }
        return replace(
            cron, **fields, kwargs=cron.kwargs | kwargs | settings, metadata=cron.metadata | body.metadata
        )

    return reply((await records.update(call.services.db, cron_id, grant, change)).public())


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: UUID, call: Authenticated) -> None:
    """Runs that it has started go on."""
    await records.delete(call.services.db, cron_id, await call.grant("crons", "delete", cron_id=cron_id))


async def _create(call: Call, thread_id: UUID | None, body: schemas.CronCreate) -> Response:
    services, cron_id, kwargs = call.services, uuid4(), _kwargs(call, body)
    assistant = await call.assistant(body.assistant_id)
    payload = {**kwargs, "assistant_id": str(assistant.assistant_id)}
    await call.grant(
        "crons",
        "create",
        cron_id=cron_id,
        thread_id=thread_id,
        user_id=call.caller.name,
        payload=payload,
        schedule=body.schedule,
        end_time=body.end_time,
        metadata=body.metadata,
    )
    if thread_id is not None:
        # Whether they may also run there is asked at each firing.
        grant = await call.grant("threads", "read", thread_id=thread_id)
        async with services.db.connection() as conn:
            granted(await find(conn, thread_id), thread_id, grant)
    is_own = str(assistant.assistant_id) in services.directory.own
    cron = Cron(
        cron_id=cron_id,
        owner=call.caller.name,
        assistant_id=assistant.assistant_id,
        stored_assistant_id=None if is_own else assistant.assistant_id,
        thread_id=thread_id,
        kwargs={name: value for name, value in payload.items() if name != "assistant_id"},
        metadata=body.metadata,
        **_identity(call.caller),
        **body.model_dump(include=_OWN_FIELDS),
    )
    return reply((await records.insert(services.db, cron)).public())


def _kwargs(call: Call, body: schemas.CronPatch) -> dict[str, Any]:
    kwargs = body.stored()
    if body.webhook:
        kwargs["webhook"] = call.services.outbox.checked(body.webhook)
    return kwargs


def _identity(caller: Caller) -> dict[str, Any]:
    return {"acting_for": dict(caller.user.dict()) if caller.user else None, "roles": sorted(caller.roles)}


async def _filter(call: Call, body: schemas.CronFilter, limit: int, offset: int) -> records.Filter:
    assistant_id = call.services.directory.id_of(body.assistant_id) if body.assistant_id else None
    grant = await call.grant(
        "crons",
        "search",
        assistant_id=assistant_id,
        thread_id=body.thread_id,
        metadata=body.metadata,
        limit=limit,
        offset=offset,
    )
    return records.Filter(grant, assistant_id, body.thread_id, body.enabled, body.metadata)
