"""Shapes that several resources share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from threadkeep.wire import Json

MAX_PAGE = 1000

Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=10**9)]


class Body(BaseModel):
    """Unknown fields are ignored, since clients gain them with each release. Null is the same as absent."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            name: value for name, value in given.items() if value is not None or name in ("resume", "values")
        }


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class ErrorReply(Reply):
    model_config = ConfigDict(extra="allow")

    detail: str
    message: str
    """The same text."""


class Checkpoint(Body):
    checkpoint_id: str | None = None
    checkpoint_ns: str = ""
    """Empty for the root graph."""
    checkpoint_map: dict[str, str] | None = None

    def configurable(self) -> Json:
        return self.model_dump(exclude_defaults=True)


class Interrupt(Reply):
    id: str
    value: Any
    response_schema: Json | None = None


class Usage(Reply):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
