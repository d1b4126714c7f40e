"""The thread protocol's commands, whichever transport brings them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from uuid import UUID

import orjson
import psycopg
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from threadkeep.api.problems import explain
from threadkeep.api.schemas.protocol import InputRespond, ProtocolCommand, ProtocolResume, RunStart
from threadkeep.api.services import Call
from threadkeep.api.submission import submit_answer, submit_run
from threadkeep.approvals.decisions import Answer
from threadkeep.errors import Conflict, RequestError
from threadkeep.protocol.notices import seq_through
from threadkeep.runs.records import Run
from threadkeep.threads import records
from threadkeep.threads.records import PausedWith
from threadkeep.wire import Json

Handler = Callable[[Call, UUID, Json], Awaitable[Json]]

REFUSALS = (RequestError, HTTPException, ValidationError, psycopg.Error)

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


async def obey(call: Call, thread_id: UUID, given: Any, more: Mapping[str, Handler] | None = None) -> Json:
    """The reply to a command. A refusal is a reply too."""
    command = None
    try:
        command = ProtocolCommand.model_validate(given)
        handler = {"run.start": _start, "input.respond": _respond, **(more or {})}.get(command.method)
        if handler is not None:
            return {"type": "success", "id": command.id, **await handler(call, thread_id, command.params)}
    except REFUSALS as error:
        reply = await refused(call, error, command.id if command else id_of(given))
        is_late = command and command.method == "input.respond" and reply["status"] == 409
        return {**reply, "error": "no_such_interrupt"} if is_late else reply
    if instead := _ELSEWHERE.get(command.method):
        code, message = "not_supported", f"{command.method} is not served here. Use {instead}."
    else:
        code, message = "unknown_command", f'There is no command "{command.method[:80]}". Try run.start.'
    return {"type": "error", "id": command.id, "error": code, "message": message}


def id_of(given: Any) -> int | None:
    return given["id"] if isinstance(given, dict) and type(given.get("id")) is int else None


async def refused(call: Call, error: Exception, command_id: int | None) -> Json:
    if isinstance(error, ValidationError):
        error = RequestValidationError([{**one, "loc": ("params", *one["loc"])} for one in error.errors()])
    response = await explain(call.request, error)
    fields, status = orjson.loads(bytes(response.body)), response.status_code
    del fields["detail"]
    code = fields.pop("code", None) or _CODES.get(status, "unknown_error")
    # An approval has a status of its own.
    decided = {"interrupt_status": fields.pop("status")} if "status" in fields else {}
    return {"type": "error", "id": command_id, "error": code, **fields, **decided, "status": status}


async def _start(call: Call, thread_id: UUID, params: Json) -> Json:
    body = RunStart.model_validate(params)
    is_message = isinstance(body.input, dict) and "messages" in body.input
    if body.input is not None and not is_message and "checkpoint" not in body.stored():
        paused = await _paused_with(call, thread_id)
        if paused and not paused["at_breakpoint"]:
            # RemoteGraph sends Command(resume=x) as the input x.
            body = RunStart.model_validate({**params, "input": None, "command": {"resume": body.input}})
    return _accepted(call, (await submit_run(call, thread_id, body, None)).run)


async def _respond(call: Call, thread_id: UUID, params: Json) -> Json:
    body = InputRespond.model_validate(params)
    answers = body.answers()
    if Answer(answers).by_id() is None:
        # Or the whole object would be taken for a bare answer to whatever is pending.
        raise Conflict("An interrupt's id is 32 hexadecimal digits. Take it from `input.requested`.")
    command = {"resume": answers, **body.steering()}
    if body.config and (paused := await _paused_with(call, thread_id)):
        # Only a run that names its assistant can bring a config.
        start = RunStart.model_validate(
            {"assistant_id": paused["assistant_id"], "command": command, "if_not_exists": "reject"}
            | {"config": body.config, "metadata": body.metadata}
        )
        return _accepted(call, (await submit_run(call, thread_id, start, None)).run)
    resume = ProtocolResume.model_validate({**command, "metadata": body.metadata})
    return _accepted(call, (await submit_answer(call, thread_id, resume, None)).run)


async def _paused_with(call: Call, thread_id: UUID) -> PausedWith | None:
    """Only to choose a form of request. The intake decides under the thread's lock, and checks the caller."""
    async with call.services.db.connection() as conn:
        thread = await records.find(conn, thread_id)
    return thread.paused_with if thread else None


def _accepted(call: Call, run: Run) -> Json:
    if run.status == "pending":
        # A subscription that has seen a run can still tell of its end after a rollback has deleted it.
        call.services.feed.poke(run.thread_id)
    reply = {"result": {"run_id": run.run_id}}
    if run.events_after is None:
        return reply
    return {**reply, "meta": {"applied_through_seq": seq_through(run.events_after)}}
