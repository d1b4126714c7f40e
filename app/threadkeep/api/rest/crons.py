"""Routes for crons."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Response
from pydantic import AfterValidator, Field

from threadkeep.api.models import Body, Sorted, Time
from threadkeep.api.routing import Authenticated, Call, new_router, page_reply, reply
from threadkeep.api.run_bodies import RunSettings
from threadkeep.api.searching import Searches
from threadkeep.api.sizes import Filter
from threadkeep.crons.records import CronFilter, ShownCron
from threadkeep.runs.spec import RunSpec
from threadkeep.wire import Json

router = new_router("Crons")

_TIMING = {"schedule", "timezone", "end_time", "enabled", "on_run_completed", "multitask_strategy"}


def _in_range(time: datetime) -> datetime:
    if not 1970 <= time.year < 9999:
        raise ValueError("give a year from 1970 to 9998")
    return time


class CronPatch(RunSettings):
    schedule: str | None = Field(None, max_length=200)
    """Five fields, or six that start with the second."""
    timezone: str | None = Field(None, max_length=100)
    """An IANA name. Unset, UTC. A time that the clocks skip fires as that hour ends, and one that they
    repeat fires once."""
    end_time: Annotated[Time, AfterValidator(_in_range)] | None = None
    """Null removes it."""
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = "delete"
    """What becomes of a run's thread, for a cron that has none of its own."""

    def spec(self) -> RunSpec:
        """Only what was given, so that an update leaves the rest as it is."""
        whole = super().spec().stored()
        return RunSpec.from_stored({name: whole[name] for name in whole if name in self.model_fields_set})


class CronCreate(CronPatch):
    assistant_id: str
    """An assistant's id, or the name of an agent or a graph."""
    schedule: str = Field(max_length=200)
    """Five fields, or six that start with the second."""


class CronCount(Body):
    assistant_id: str | None = None
    thread_id: UUID | None = None
    enabled: bool | None = None
    metadata: Filter = Field({})

    def filter(self) -> CronFilter:
        return CronFilter(self.assistant_id or None, self.thread_id, self.enabled, self.metadata)


class CronSearch(CronCount, Sorted):
    sort_by: Literal[
        "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
    ] = "created_at"


@dataclass(frozen=True)
class CronReply(ShownCron):
    user_id: str | None
    payload: Json
    """Each run's settings, without secrets."""


@router.post("/runs/crons", response_model=CronReply)
async def create_cron(body: CronCreate, call: Authenticated) -> Response:
    """Each run gets a thread of its own."""
    return await _create(call, None, body)


@router.post("/threads/{thread_id}/runs/crons", response_model=CronReply)
async def create_thread_cron(thread_id: UUID, body: CronCreate, call: Authenticated) -> Response:
    """It is deleted with the thread."""
    return await _create(call, thread_id, body)


@router.post("/runs/crons/search", response_model=list[CronReply])
async def search_crons(body: CronSearch, call: Searches) -> Response:
    page = body.page()
    found = await (await call.service.crons.search(call.caller, body.filter(), page)).page(page)
    return page_reply([cron.public() for cron in found], page, body.select)


@router.post("/runs/crons/count", response_model=int)
async def count_crons(body: CronCount, call: Searches) -> Response:
    return reply(await (await call.service.crons.search(call.caller, body.filter())).count())


@router.get("/runs/crons/{cron_id}", response_model=CronReply)
async def get_cron(cron_id: UUID, call: Authenticated) -> Response:
    return reply((await call.service.crons.get(call.caller, cron_id)).public())


@router.patch("/runs/crons/{cron_id}", response_model=CronReply)
async def patch_cron(cron_id: UUID, body: CronPatch, call: Authenticated) -> Response:
    """Metadata is merged. Whoever changes its runs' settings, admins aside, becomes their user."""
    timing = body.model_dump(include=_TIMING, exclude_unset=True)
    return reply(
        (await call.service.crons.update(call.caller, cron_id, body.spec(), body.metadata, timing)).public()
    )


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: UUID, call: Authenticated) -> None:
    """Runs that it has started go on."""
    await call.service.crons.delete(call.caller, cron_id)


async def _create(call: Call, thread_id: UUID | None, body: CronCreate) -> Response:
    timing = body.model_dump(include=_TIMING)
    cron = await call.service.crons.create(
        call.caller, thread_id, body.assistant_id, body.spec(), body.metadata, timing
    )
    return reply(cron.public())
