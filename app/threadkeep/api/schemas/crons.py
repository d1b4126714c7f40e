"""Crons."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, Field, model_validator

from threadkeep.api.schemas.common import Body, Limit, Offset, Reply
from threadkeep.api.schemas.runs import Config, RunCreate, Streaming
from threadkeep.crons.records import SortKey
from threadkeep.runs.records import Strategy
from threadkeep.wire import Json


def _in_range(time: datetime) -> datetime:
    if not 1970 <= time.year < 9999:
        raise ValueError("give a year from 1970 to 9998")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class CronPatch(Streaming):
    schedule: str | None = Field(None, max_length=200)
    """Five fields, or six that start with the second."""
    timezone: str | None = Field(None, max_length=100)
    """An IANA name. Unset, UTC."""
    end_time: Annotated[datetime, AfterValidator(_in_range)] | None = None
    """Null removes it."""
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = "delete"
    """What becomes of a run's thread, for a cron that has none of its own."""
    multitask_strategy: Strategy = "enqueue"
    metadata: Json = Field({})
    input: Any = None
    config: Config | None = None
    context: Json | None = None
    interrupt_before: Literal["*"] | list[str] | None = None
    interrupt_after: Literal["*"] | list[str] | None = None
    durability: Literal["sync", "async", "exit"] | None = None
    webhook: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None or name == "end_time"}

    def stored(self) -> Json:
        """The run's settings that were given, as a run stores them."""
        run = RunCreate.model_validate({**self.model_dump(exclude_unset=True), "assistant_id": ""}).stored()
        return {name: value for name, value in run.items() if name in self.model_fields_set}


class CronCreate(CronPatch):
    assistant_id: str
    """An assistant's id, or the name of an agent or a graph."""
    schedule: str = Field(max_length=200)
    """Five fields, or six that start with the second."""


class CronFilter(Body):
    assistant_id: str | None = None
    thread_id: UUID | None = None
    enabled: bool | None = None
    metadata: Json = Field({})


class CronSearch(CronFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: SortKey = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] | None = None


class Cron(Reply):
    cron_id: UUID
    assistant_id: UUID
    thread_id: UUID | None
    user_id: str | None
    schedule: str
    timezone: str | None
    end_time: datetime | None
    enabled: bool
    next_run_date: datetime | None
    on_run_completed: Literal["delete", "keep"]
    payload: Json
    """Each run's settings, without those whose names suggest a secret."""
    metadata: Json
    last_error: str | None
    """Why the last firing started no run."""
    created_at: datetime
    updated_at: datetime
