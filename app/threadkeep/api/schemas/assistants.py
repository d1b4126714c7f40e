"""Assistants."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from threadkeep.api.schemas.common import Body, Limit, Offset, Reply
from threadkeep.api.schemas.runs import Config
from threadkeep.assistants.records import SortKey
from threadkeep.wire import Json


class AssistantPatch(Body):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Config | None = None
    context: Json | None = None
    metadata: Json = Field({})
    """Merged into what is there."""

    def settings(self) -> tuple[Json, Json]:
        """The config and the context, as given."""
        return self.config.model_dump(exclude_unset=True) if self.config else {}, self.context or {}


class AssistantCreate(AssistantPatch):
    assistant_id: UUID | None = None
    graph_id: str
    name: str = "Untitled"
    metadata: Json = Field({})
    if_exists: Literal["raise", "do_nothing"] = "raise"


class AssistantFilter(Body):
    metadata: Json = Field({})
    graph_id: str | None = None
    name: str | None = None
    """A part of the name, in either case."""


class AssistantSearch(AssistantFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: SortKey = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] | None = None


class VersionSearch(Body):
    metadata: Json = Field({})
    limit: Limit = 10
    offset: Offset = 0


class Version(Body):
    version: int = Field(ge=1, lt=2**31)


class Assistant(Reply):
    assistant_id: UUID
    graph_id: str
    name: str
    description: str | None
    config: Json
    """Without the settings whose names suggest a secret."""
    context: Json
    """Likewise."""
    metadata: Json
    version: int
    created_at: datetime
    updated_at: datetime


class GraphSchemas(Reply):
    """Each is null if the graph's types have no JSON schema."""

    graph_id: str
    input_schema: Json | None
    output_schema: Json | None
    state_schema: Json | None
    config_schema: Json | None
    context_schema: Json | None
