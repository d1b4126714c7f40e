"""Runs that get a thread of their own, and requests about runs on many threads."""

from typing import Annotated, Any

from fastapi import Body, Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.schemas import runs as schemas
from threadkeep.api.schemas.bulk import BatchRun, BulkCancel
from threadkeep.api.schemas.common import MAX_PAGE
from threadkeep.api.services import Authenticated
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.api.submission import IdempotencyKey, submit_run
from threadkeep.errors import NotFound, RequestError
from threadkeep.runs.cancelling import Selection, cancel_all
from threadkeep.runs.records import CancelAction

router = new_router("Stateless runs")


@router.post("/runs", response_model=schemas.Run)
async def create_stateless_run(
    body: schemas.RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    return (await submit_run(call, None, body, idempotency_key)).record()


@router.post("/runs/stream", response_class=Response, responses=EVENT_STREAM)
async def stream_stateless_run(
    body: schemas.RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    return (await submit_run(call, None, body, idempotency_key)).stream()


@router.post("/runs/wait", response_model=Any)
async def wait_for_stateless_run(
    body: schemas.RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    return (await submit_run(call, None, body, idempotency_key)).result()


@router.post("/runs/batch", response_model=list[schemas.Run])
async def create_runs(
    body: Annotated[list[BatchRun], Body(max_length=MAX_PAGE)],
    call: Authenticated,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Accepts them in order. If one is refused, the error lists those before it under `accepted`."""
    for name in {one.assistant_id for one in body}:
        await call.assistant(name)
    accepted: list[dict[str, Any]] = []
    for place, one in enumerate(body):
        try:
            delivery = await submit_run(
                call, one.thread_id, one, idempotency_key and f"{idempotency_key}:{place}"
            )
        except RequestError as error:
            error.fields["accepted"] = accepted
            raise
        accepted.append(delivery.run.public())
    return reply(accepted)


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(body: BulkCancel, call: Authenticated, action: CancelAction = "interrupt") -> None:
    """Of the caller's unfinished runs, cancels those that match. 404 if it names runs and none is left."""
    services, asked = call.services, {"run_ids": body.run_ids, "status": body.status}
    grant = await call.grant("threads", "update", thread_id=body.thread_id, action=action, metadata=asked)
    statuses = [body.status] if body.status and body.status != "all" else ["pending", "running"]
    chosen = Selection(grant, statuses, body.thread_id, body.run_ids)
    if not await cancel_all(services.db, services.locks, services.runs, chosen, action) and not body.status:
        raise NotFound("No such run is waiting or running.")
