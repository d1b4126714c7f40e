"""From a request's body to an accepted run."""

import hashlib
from typing import Annotated
from uuid import UUID, uuid4, uuid5

import orjson
from fastapi import Header

from threadkeep.api.delivery import Delivery
from threadkeep.api.schemas.runs import Resume, RunCreate
from threadkeep.api.services import Call
from threadkeep.approvals.decisions import Answer
from threadkeep.approvals.intake import Submission
from threadkeep.runs.lifetime import temporary
from threadkeep.runs.values import Idempotency
from threadkeep.threads.records import NewThread

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="A repeat with the same key gets the first request's run."
    ),
]

_STATELESS_NAMESPACE = UUID("0b7f3a52-5d0e-4c55-9a55-7d1c2f0e8e41")


async def submit_run(call: Call, thread_id: UUID | None, body: RunCreate, key: str | None) -> Delivery:
    """Without a thread's id, the run gets a thread of its own."""
    services, run_id, kwargs = call.services, uuid4(), body.stored()
    idempotency = _idempotency(key, body)
    assistant = await call.assistant(body.assistant_id)
    if body.webhook:
        kwargs["webhook"] = services.outbox.checked(body.webhook)
    new: NewThread | None = None
    if thread_id is None:
        # From the key, so that a repeat meets the first request under the same lock.
        thread_id = uuid5(_STATELESS_NAMESPACE, repr((call.caller.name, key))) if key else uuid4()
        new = await _new_thread(call, thread_id)
        if body.on_completion == "delete":
            new = temporary(new)
    elif body.if_not_exists == "create":
        new = await _new_thread(call, thread_id)
    grant = await call.grant(
        "threads",
        "create_run",
        thread_id=thread_id,
        run_id=run_id,
        assistant_id=assistant.assistant_id,
        metadata=body.metadata,
        kwargs=kwargs,
        multitask_strategy=body.multitask_strategy,
        if_not_exists=body.if_not_exists,
        after_seconds=body.after_seconds,
    )
    submission = Submission(
        thread_id,
        call.caller,
        grant,
        kwargs,
        assistant,
        answer=Answer(body.command.resume) if body.command and body.command.answers else None,
        metadata=body.metadata,
        multitask_strategy=body.multitask_strategy,
        after_seconds=body.after_seconds,
        create=new,
        idempotency=idempotency,
        run_id=run_id,
    )
    return await _submit(call, submission, cancel_on_disconnect=body.on_disconnect == "cancel")


async def submit_answer(call: Call, thread_id: UUID, body: Resume, key: str | None) -> Delivery:
    kwargs, run_id, idempotency = body.stored(), uuid4(), _idempotency(key, body)
    grant = await call.grant(
        "threads", "create_run", thread_id=thread_id, run_id=run_id, metadata=body.metadata, kwargs=kwargs
    )
    answer = Answer(body.resume, body.interrupt_id, body.approval_id)
    submission = Submission(
        thread_id,
        call.caller,
        grant,
        kwargs,
        None,
        answer,
        body.metadata,
        idempotency=idempotency,
        run_id=run_id,
    )
    return await _submit(call, submission, cancel_on_disconnect=False)


async def _submit(call: Call, submission: Submission, *, cancel_on_disconnect: bool) -> Delivery:
    watch = call.services.feed.watch(submission.thread_id)
    run = await call.services.intake.submit(submission)
    return Delivery(
        call, watch, run, is_new=run.run_id == submission.run_id, cancel_on_disconnect=cancel_on_disconnect
    )


async def _new_thread(call: Call, thread_id: UUID) -> NewThread:
    new = call.new_thread(thread_id, {})
    await call.grant("threads", "create", thread_id=thread_id, metadata=new.metadata, if_exists="do_nothing")
    return new


def _idempotency(key: str | None, body: RunCreate | Resume) -> Idempotency | None:
    if key is None:
        return None
    return Idempotency(
        key, hashlib.sha256(orjson.dumps(body.model_dump(), option=orjson.OPT_SORT_KEYS)).hexdigest()
    )
