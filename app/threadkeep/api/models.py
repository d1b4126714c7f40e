"""Shapes of requests and replies that several routes share. /docs shows them."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast

from fastapi import Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from threadkeep.api.sizes import Few, FewKeys
from threadkeep.db.search import Page
from threadkeep.runs.spec import CheckpointRef
from threadkeep.wire import Json

MAX_PAGE = 1000
_NULL_COUNTS = ("resume", "values", "end_time")

Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
LimitQuery = Annotated[int, Query(ge=1, le=MAX_PAGE)]
OffsetQuery = Annotated[int, Query(ge=0, le=10**9)]

# In UTC, unless it says otherwise.
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class Body(BaseModel):
    """Unknown fields are ignored, since clients gain them with each release. Null is the same as absent."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None or name in _NULL_COUNTS}


class Paged(Body):
    limit: Limit = 10
    offset: Offset = 0


class Sorted(Paged):
    sort_by: str
    sort_order: Literal["asc", "desc"] = "desc"
    select: Few[str] | None = None
    """Fields to return."""

    def page(self) -> Page:
        return Page(self.limit, self.offset, self.sort_by, self.sort_order == "asc")


class ReplyModel(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class ErrorReply(ReplyModel):
    model_config = ConfigDict(extra="allow")

    detail: str
    message: str
    """The same text."""


class CheckpointBody(Body):
    checkpoint_id: str | None = None
    checkpoint_ns: str = ""
    """Empty for the root graph."""
    checkpoint_map: FewKeys[str] | None = None

    def ref(self) -> CheckpointRef:
        return cast(CheckpointRef, self.model_dump(exclude_defaults=True))


class InterruptReply(ReplyModel):
    id: str
    value: Any
    response_schema: Json | None = None
