"""The body of an AG-UI request: the protocol's own model, within this server's bounds."""

from typing import Annotated, Any, Self, get_args

from ag_ui.core import Context, Message, ResumeEntry, Role, RunAgentInput, Tool
from fastapi.exceptions import RequestValidationError
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from threadkeep.api.sizes import FEW_MESSAGES, MAX_ITEMS, Few, few_settings
from threadkeep.tools import frontend_calls
from threadkeep.wire import Json

_ROLES = get_args(Role)
_PARTS = ("text", "image", "audio", "video", "document")
_MAX_PARTS_AND_CALLS = 50_000

_Id = Annotated[str, Field(min_length=1, max_length=MAX_ITEMS, pattern=r"^[^\x00]*$")]


def _is_from_a_later_version(given: Any, key: str, known: tuple[str, ...]) -> bool:
    return isinstance(given, dict) and isinstance(given.get(key), str) and given[key] not in known


def _known_messages(given: Any) -> Any:
    """The protocol has a server leave out the roles and parts that it doesn't know, and go on."""
    if not isinstance(given, list):
        return given
    kept = [one for one in given if not _is_from_a_later_version(one, "role", _ROLES)]
    objects = [one for one in kept if isinstance(one, dict)]
    lists = [value for one in objects for value in one.values() if isinstance(value, list)]
    if sum(map(len, lists)) > _MAX_PARTS_AND_CALLS or any(len(one) > MAX_ITEMS for one in lists):
        raise ValueError(
            f"a message may have {MAX_ITEMS} parts or calls, and all together {_MAX_PARTS_AND_CALLS}"
        )
    for one in objects:
        if isinstance(parts := one.get("content"), list):
            one["content"] = [part for part in parts if not _is_from_a_later_version(part, "type", _PARTS)]
    return kept


class AgUiInput(RunAgentInput):
    """AG-UI's `RunAgentInput`."""

    thread_id: _Id
    run_id: _Id
    messages: Annotated[list[Message], Field(fail_fast=True), BeforeValidator(_known_messages)]
    tools: Annotated[Few[Tool] | None, BeforeValidator(few_settings)] = None
    context: Few[Context] | None = None
    forwarded_props: Annotated[Any, BeforeValidator(few_settings)] = None
    resume: Few[ResumeEntry] | None = None

    @classmethod
    def of(cls, body: Json) -> "AgUiInput":
        """Raises RequestValidationError."""
        try:
            return _BOUNDED.validate_python(body)
        except ValidationError as error:
            mistakes = error.errors(include_input=False)
            raise RequestValidationError(
                [{**one, "loc": ("body", *one["loc"])} for one in mistakes]
            ) from None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        for tool in self.tools or ():
            if not frontend_calls.LEGAL_NAME.fullmatch(tool.name):
                raise ValueError(
                    f'the tool name "{tool.name[:80]}" must be 1 to 64 of a-z, A-Z, 0-9, _ and -'
                )
        if len({entry.interrupt_id for entry in self.resume or ()}) < len(self.resume or ()):
            raise ValueError("`resume` names one interrupt twice")
        return self

    def config(self) -> Json | None:
        """What a graph gets of the request, beside its input."""
        given = {
            "tools": [
                tool.model_dump(include={"name", "description", "parameters"}) for tool in self.tools or ()
            ],
            "context": [entry.model_dump(include={"description", "value"}) for entry in self.context or ()],
            "forwarded_props": self.forwarded_props,
        }
        is_empty = all(value in (None, [], {}) for value in given.values())
        return None if is_empty else {"configurable": {frontend_calls.SETTING: given}}


_BOUNDED = TypeAdapter[AgUiInput](Annotated[AgUiInput, FEW_MESSAGES])
