"""Runs that get a thread of their own."""

from typing import Any

from fastapi import Response

from threadkeep.api.bodies import new_router
from threadkeep.api.schemas import runs as schemas
from threadkeep.api.services import Authenticated
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.api.submission import IdempotencyKey, submit_run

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
