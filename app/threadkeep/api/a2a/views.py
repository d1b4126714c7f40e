"""A task, its changes and its push configurations, as A2A's JSON."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

import orjson

from threadkeep.api import plain_text
from threadkeep.api.a2a.parts import part_of_value, parts_of_input, parts_of_message
from threadkeep.approvals.records import Approval
from threadkeep.events.log import Event
from threadkeep.runs.chains import Task
from threadkeep.runs.pushing import PushTarget, status_of
from threadkeep.runs.records import Run
from threadkeep.wire import Json

MESSAGE_KEY = "a2a_message_id"
"""In a run's metadata: the id of the message that started it."""
_REPLY = "reply"


def shown_task(task: Task, history_length: int | None, artifacts: list[Json] | None) -> Json:
    shown = {"id": task.task_id, "contextId": task.context_id, "status": shown_status(task)}
    shown |= {"metadata": {"threadId": task.thread_id}}
    if history_length != 0:
        shown["history"] = list(_history(task))[-(history_length or 0) :]
    return shown if artifacts is None else shown | {"artifacts": artifacts}


def shown_status(task: Task) -> Json:
    status, last = status_of(task), task.runs[-1]
    if task.state == "input_required" and task.questions:
        status["message"] = _asking(task, task.questions)
    elif task.state == "failed" and last.error:
        text = f"{last.error['error']}: {last.error['message']}"
        status["message"] = _message(task, f"error-{last.run_id}", "ROLE_AGENT", [{"text": text}])
    return status


def _asking(task: Task, questions: list[Approval]) -> Json:
    text = "\n\n".join(plain_text.question_text(one.value) for one in questions)
    names = ("interrupt_id", "approval_id", "value", "response_schema", "required_role", "expires_at")
    details = [part_of_value({name: getattr(one, name) for name in names}) for one in questions]
    message_id = f"question-{'-'.join(str(one.approval_id) for one in questions)}"
    return _message(task, message_id, "ROLE_AGENT", [{"text": text}, *details])


def _history(task: Task) -> Iterator[Json]:
    for run in task.runs:
        if parts := _said_in(run):
            yield _message(task, str(run.metadata.get(MESSAGE_KEY) or run.run_id), "ROLE_USER", parts)
        for one in task.approvals:
            if one.run_id == run.run_id and one.status != "pending":
                yield _asking(task, [one])
                if one.live and one.status == "decided":
                    yield _message(
                        task, f"answer-{one.approval_id}", "ROLE_USER", [part_of_value(one.decision)]
                    )


def _said_in(run: Run) -> list[Json]:
    if run.spec.input is not None:
        return parts_of_input(run.spec.input)
    return [part_of_value(answer) for answer in (run.answers or {}).values()]


def _message(task: Task, message_id: str, role: str, parts: list[Json]) -> Json:
    return {"messageId": message_id, **_names(task), "role": role, "parts": parts}


def _names(task: Task) -> Json:
    return {"taskId": task.task_id, "contextId": task.context_id}


def artifacts_of(output: Any) -> list[Json]:
    """`reply` is the assistant's last message, and `output` is the rest of what the graph returned."""
    message, rest = plain_text.last_reply(output), plain_text.beside_messages(output)
    replies = [_artifact(_REPLY, parts_of_message(message))] if message else []
    return replies if rest is None else [*replies, _artifact("output", [part_of_value(rest)])]


def _artifact(name: str, parts: list[Json]) -> Json:
    return {"artifactId": name, "name": name, "parts": parts}


class Updates:
    """The events of one stream after its first, which is the task."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._message_id: str | None = None
        self._streamed: list[str] = []

    def of_events(self, events: list[Event]) -> Iterator[Json]:
        """Tokens. Which message is the last isn't known yet, so each new one replaces the reply."""
        for event in events:
            message = orjson.loads(event.data)[0] if event.name == "messages" else {}
            if message.get("type") in ("ai", "AIMessageChunk") and (text := plain_text.text_of(message)):
                append = bool(self._streamed) and (message["id"], message["type"]) == (
                    self._message_id,
                    "AIMessageChunk",
                )
                if not append:
                    self._message_id, self._streamed = message["id"], []
                self._streamed.append(text)
                yield self._artifact_update(_artifact(_REPLY, [{"text": text}]), append=append, last=False)

    def of_task(self, task: Task, artifacts: list[Json]) -> Iterator[Json]:
        for artifact in artifacts:
            if self._streamed and artifact == _artifact(_REPLY, [{"text": "".join(self._streamed)}]):
                yield self._artifact_update(_artifact(_REPLY, [{"text": ""}]), append=True, last=True)
            else:
                yield self._artifact_update(artifact, append=False, last=True)
        if has_moved(self._task, task):
            yield {"statusUpdate": {**_names(task), "status": shown_status(task)}}
        self._task = task

    def _artifact_update(self, artifact: Json, *, append: bool, last: bool) -> Json:
        update = {**_names(self._task), "artifact": artifact, "append": append, "lastChunk": last}
        return {"artifactUpdate": update}


def has_moved(before: Task, now: Task) -> bool:
    return before.state != now.state or (
        now.state == "input_required" and before.updated_at != now.updated_at
    )


def shown_push_config(task_id: UUID, target: PushTarget) -> Json:
    """Without its token and credentials."""
    shown = {"id": target.target_id, "taskId": task_id, "url": target.url}
    return shown | ({"authentication": {"scheme": target.scheme}} if target.scheme else {})
