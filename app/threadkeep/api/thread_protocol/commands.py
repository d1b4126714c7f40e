"""The protocol's commands, whichever transport brings them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, Self
from uuid import UUID

import psycopg
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError, model_validator

from threadkeep.api.models import Body, ReplyModel
from threadkeep.api.problems import caught
from threadkeep.api.routing import Call
from threadkeep.api.run_bodies import Config, RunCreate, SteeringBody
from threadkeep.api.sizes import Attached
from threadkeep.api.thread_protocol.encoder import seq_through
from threadkeep.api.thread_protocol.subscriptions import Count
from threadkeep.approvals.answers import Answer
from threadkeep.errors import Conflict, RequestError
from threadkeep.runs.spec import RunRequest, RunSpec
from threadkeep.wire import Json

Handler = Callable[[Call, UUID, Json], Awaitable[Json]]
REFUSALS = (RequestError, ValidationError, psycopg.Error)
_CODES = {
    401: "permission_denied",
    403: "permission_denied",
    404: "no_such_run",
    413: "invalid_argument",
    422: "invalid_argument",
}
_ELSEWHERE = {
    "state.get": "GET /threads/{id}/state",
    "state.listCheckpoints": "POST /threads/{id}/history",
    "state.fork": "run.start with config.configurable.checkpoint_id",
    "input.inject": "run.start",
    "agent.getTree": "the lifecycle channel",
    "subscription.subscribe": "POST /threads/{id}/stream/events, or a WebSocket to it",
    "subscription.unsubscribe": "a WebSocket, or close the stream",
    "subscription.reconnect": "a new subscription with `since`",
}


class ProtocolCommand(Body):
    id: Count
    method: str
    """`run.start` or `input.respond`; on a WebSocket, also `subscription.subscribe` and `.unsubscribe`."""
    params: Json = Field({})


class CommandReply(ReplyModel):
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
    idempotency_key: str | None = Field(None, min_length=1, max_length=255, exclude=True)
    """In place of the header, which a command on a WebSocket can't have."""


class OneResponse(BaseModel):
    interrupt_id: str
    response: Any = None
    approval_id: int | None = None


class InputRespond(SteeringBody):
    responses: list[OneResponse] = Field(min_length=1, max_length=10_000, fail_fast=True)
    config: Config | None = None
    metadata: Attached = Field({})

    @model_validator(mode="before")
    @classmethod
    def _one_as_many(cls, given: Any) -> Any:
        return {"responses": [given], **given} if "interrupt_id" in given else given

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(self.answer().resume) < len(self.responses):
            raise ValueError("`responses` answers one interrupt twice")
        return self

    def answer(self) -> Answer:
        meant = {one.interrupt_id: one.approval_id for one in self.responses if one.approval_id is not None}
        return Answer({one.interrupt_id: one.response for one in self.responses}, approval_ids=meant)


async def obey(call: Call, thread_id: UUID, given: Any, more: Mapping[str, Handler] | None = None) -> Json:
    """The reply to a command. A refusal is a reply too."""
    command = None
    try:
        command = ProtocolCommand.model_validate(given)
        handler = {"run.start": _start, "input.respond": _respond, **(more or {})}.get(command.method)
        if handler is not None:
            return {"type": "success", "id": command.id, **await handler(call, thread_id, command.params)}
    except REFUSALS as error:
        reply = refused(call, error, command.id if command else id_of(given))
        is_late = command and command.method == "input.respond" and reply["status"] == 409
        return {**reply, "error": "no_such_interrupt"} if is_late else reply
    if instead := _ELSEWHERE.get(command.method):
        code, message = "not_supported", f"{command.method} is not served here. Use {instead}."
    else:
        code, message = "unknown_command", f'There is no command "{command.method[:80]}". Try run.start.'
    return {"type": "error", "id": command.id, "error": code, "message": message}


def id_of(given: Any) -> int | None:
    return given["id"] if isinstance(given, dict) and type(given.get("id")) is int else None


def refused(call: Call, error: Exception, command_id: int | None) -> Json:
    if isinstance(error, ValidationError):
        error = RequestValidationError([{**one, "loc": ("params", *one["loc"])} for one in error.errors()])
    problem = caught(call.request, error)
    fields, status = {"message": problem.message, **problem.fields}, problem.status
    code = fields.pop("code", None) or _CODES.get(status, "unknown_error")
    # An approval has a status of its own.
    decided = {"interrupt_status": fields.pop("status")} if "status" in fields else {}
    return {"type": "error", "id": command_id, "error": code, **fields, **decided, "status": status}


async def _start(call: Call, thread_id: UUID, params: Json) -> Json:
    body = RunStart.model_validate(params)
    request = body.request(body.idempotency_key)
    given = request.spec.input
    # RemoteGraph sends Command(resume=x) as the input x.
    is_message = isinstance(given, dict) and "messages" in given
    may_answer = given is not None and not is_message and not request.spec.checkpoint
    return await _submit(call, thread_id, replace(request, input_may_answer=may_answer))


async def _respond(call: Call, thread_id: UUID, params: Json) -> Json:
    body = InputRespond.model_validate(params)
    answer = body.answer()
    if answer.by_id() is None:
        # Or the whole object would be taken for a bare answer to whatever is pending.
        raise Conflict("An interrupt's id is 32 hexadecimal digits. Take it from `input.requested`.")
    spec = RunSpec(command=body.steering(), config=body.config.stored() if body.config else None)
    return await _submit(call, thread_id, RunRequest(spec, None, answer, metadata=body.metadata))


async def _submit(call: Call, thread_id: UUID, request: RunRequest) -> Json:
    request = replace(request, spec=replace(request.spec, thread_protocol=True))
    run = (await call.service.runs.submit(call.caller, thread_id, request)).run
    meta = (
        {} if run.events_after is None else {"meta": {"applied_through_seq": seq_through(run.events_after)}}
    )
    return {"result": {"run_id": run.run_id}, **meta}
