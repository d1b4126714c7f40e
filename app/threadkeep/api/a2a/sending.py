"""Turns a message into a request for a run: the start of a task, or the answer to one that has paused."""

from dataclasses import replace
from typing import Any

from threadkeep.api.a2a.errors import A2aError, Code
from threadkeep.api.a2a.params import Message, SendMessage
from threadkeep.api.a2a.parts import graph_input, only_text
from threadkeep.api.a2a.views import MESSAGE_KEY
from threadkeep.api.routing import Call
from threadkeep.approvals.answers import Answer
from threadkeep.assistants.records import Assistant
from threadkeep.errors import Invalid
from threadkeep.runs.chains import CONTEXT_KEY, Task
from threadkeep.runs.records import Run
from threadkeep.runs.spec import Idempotency, RunRequest, RunSpec, digest_of
from threadkeep.service.client_ids import thread_id_for

# `custom` has a running tool's questions, and `values` is for whoever joins the run through REST.
_STREAM_MODES = ["messages-tuple", "custom", "values"]


async def submit(call: Call, assistant: Assistant, params: SendMessage, task: Task | None) -> Run:
    """The run that the message starts, or started when it was first sent. `task` is the one that it names."""
    message, answer = params.message, _explicit_answer(params.message)
    metadata = {**params.metadata, **message.metadata, MESSAGE_KEY: message.message_id}
    idempotency = _idempotency(assistant, message)
    request = RunRequest(RunSpec(), str(assistant.assistant_id), metadata=metadata, idempotency=idempotency)
    if task is not None:
        _require_context_of(task, call, message.context_id)
        thread_id = task.thread_id
        sent = (call.caller.name, idempotency.request_digest)
        is_repeat = any((run.created_by, run.request_digest) == sent for run in task.runs)
        answer = _answer_to(task, message, answer, is_repeat=is_repeat)
        request = replace(request, answer=answer, continues=task.task_id)
    elif answer is not None:
        if not message.context_id:
            raise Invalid("An answer needs the `taskId` or the `contextId` of the task that asked.")
        thread_id, request = thread_id_for(call.caller, message.context_id), replace(request, answer=answer)
    else:
        # From the message's id, so that a repeat meets the first one on the same thread.
        own = f"a2a/{assistant.assistant_id}/{message.message_id}"
        thread_id = thread_id_for(call.caller, message.context_id or own)
        schema = await call.service.assistants.input_schema(call.caller, assistant)
        request = replace(
            request,
            spec=RunSpec(graph_input(message.parts, schema), stream_mode=_STREAM_MODES),
            metadata=metadata | {CONTEXT_KEY: message.context_id or str(thread_id)},
            if_not_exists="create",
        )
    return (await call.service.runs.submit(call.caller, thread_id, request)).run


def _idempotency(assistant: Assistant, message: Message) -> Idempotency:
    said = [assistant.assistant_id, message.message_id, [part.model_dump() for part in message.parts]]
    digest = digest_of(said)
    return Idempotency(f"a2a/{message.message_id}", digest, called="messageId")


def _require_context_of(task: Task, call: Call, context_id: str) -> None:
    if context_id not in ("", task.context_id) and thread_id_for(call.caller, context_id) != task.thread_id:
        raise Invalid(f"Task {task.task_id} is in another context than `contextId` names.")


def _explicit_answer(message: Message) -> Answer | None:
    """A data part that is shaped as the body of REST's `/resume`."""
    answers = [
        _as_answer(part.data)
        for part in message.parts
        if isinstance(part.data, dict) and "resume" in part.data
        # Without a task or an interrupt, `resume` may well be a field of the graph's input.
        if message.task_id or "interrupt_id" in part.data
    ]
    if len(answers) < 2:
        return next(iter(answers), None)
    named = {one.interrupt_id: one for one in answers if one.interrupt_id}
    together = Answer(
        {key: one.resume for key, one in named.items()},
        approval_ids={key: one.approval_id for key, one in named.items() if one.approval_id is not None},
    )
    if len(named) < len(answers) or not together.by_id():
        raise Invalid("Each of several answers needs the `interrupt_id` of a different question.")
    return together


def _as_answer(data: dict[str, Any]) -> Answer:
    interrupt_id, approval_id = data.get("interrupt_id"), data.get("approval_id")
    # Protobuf has only floats for the numbers in a data part.
    if not (isinstance(interrupt_id, str | None) and isinstance(approval_id, int | float | None)):
        raise Invalid("In an answer, `interrupt_id` is a string and `approval_id` is a number.")
    return Answer(data["resume"], interrupt_id, None if approval_id is None else int(approval_id))


def _answer_to(task: Task, message: Message, explicit: Answer | None, *, is_repeat: bool) -> Answer:
    if explicit and explicit.by_id():
        return explicit  # If it is late, the service's refusal says who came first.
    if not (is_repeat or task.state == "input_required" or task.questions):
        raise A2aError(
            Code.UNSUPPORTED_OPERATION,
            f"Task {task.task_id} is {task.state}, and waits for no answer. "
            "To start another in its context, leave out `taskId`.",
        )
    data = [part.data for part in message.parts if part.data is not None]
    if len(data) > 1 and not explicit:
        raise Invalid(
            "An answer has one data part, or one with `interrupt_id` and `resume` for each question."
        )
    if not (data or is_repeat) and any(one.guards_a_tool for one in task.questions):
        raise Invalid(
            'Words decide no tool call. Answer with a data part, such as {"type": "approve"} or '
            '{"type": "reject"}. The task still waits.'
        )
    answer = explicit or Answer(data[0] if data else only_text(message.parts))
    if len(task.questions) == 1 and answer.approval_id is None:
        # By the time that the thread is locked, another answer may have led to the next question.
        return replace(answer, approval_id=task.questions[0].approval_id)
    return answer
