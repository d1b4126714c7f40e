"""The thread protocol's commands and subscriptions."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from threadkeep.api.schemas.common import Body, Reply
from threadkeep.api.schemas.runs import Config, Resume, RunCreate, Steering
from threadkeep.events.envelope import FLAG
from threadkeep.protocol.notices import Filter
from threadkeep.wire import Json

Count = Annotated[int, Field(ge=0, le=2**53)]
Channel = Annotated[
    str, Field(pattern="^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$")
]


class ProtocolCommand(Body):
    id: Count
    method: str
    """`run.start` or `input.respond`; on a WebSocket, also `subscription.subscribe` and `.unsubscribe`."""
    params: Json = Field({})


class CommandReply(Reply):
    type: Literal["success", "error"]
    id: int | None
    result: Json | None = None
    meta: Json | None = None
    error: str | None = None
    message: str | None = None
    status: int | None = None
    """The HTTP status that the same error has on other routes."""


class RunStart(RunCreate):
    if_not_exists: Literal["reject", "create"] = "create"

    def stored(self) -> Json:
        return {**super().stored(), FLAG: True}


class ProtocolResume(Resume):
    def stored(self) -> Json:
        return {**super().stored(), FLAG: True}


class OneResponse(BaseModel):
    interrupt_id: str
    response: Any = None


class InputRespond(Steering):
    responses: list[OneResponse] = Field(min_length=1)
    config: Config | None = None
    metadata: Json = Field({})

    @model_validator(mode="before")
    @classmethod
    def _one_as_many(cls, given: Any) -> Any:
        return {"responses": [given], **given} if "interrupt_id" in given else given

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(self.answers()) < len(self.responses):
            raise ValueError("`responses` answers one interrupt twice")
        return self

    def answers(self) -> Json:
        return {one.interrupt_id: one.response for one in self.responses}


class Subscribe(Body):
    channels: list[Channel] = Field(min_length=1, max_length=100)
    namespaces: list[list[str]] = Field([], max_length=1000)
    """Only events at or below one of these."""
    depth: Count | None = None
    """And no more than this many levels below it."""
    since: Count | None = None
    """Replay the events with a higher `seq`. Unset, the replay starts with the thread's latest run."""

    def filter(self) -> Filter:
        return Filter(frozenset(self.channels), self.namespaces, self.depth)


class Unsubscribe(Body):
    subscription_id: str
