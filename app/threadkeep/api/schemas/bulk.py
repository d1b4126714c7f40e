"""Requests about many runs."""

from typing import Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from threadkeep.api.schemas.common import MAX_PAGE, Body
from threadkeep.api.schemas.runs import RunCreate


class BatchRun(RunCreate):
    thread_id: UUID | None = None
    """Unset, the run gets a thread of its own."""


class BulkCancel(Body):
    """A run must meet every condition that is given."""

    thread_id: UUID | None = None
    run_ids: list[UUID] | None = Field(None, max_length=MAX_PAGE)
    status: Literal["pending", "running", "all"] | None = None

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not (self.thread_id or self.run_ids or self.status):
            raise ValueError("give `thread_id`, `run_ids` or `status`")
        return self
