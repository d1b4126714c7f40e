"""A2A's methods, for one caller and one assistant."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from threadkeep import wire
from threadkeep.api.a2a import params, sending, views
from threadkeep.api.a2a.errors import A2aError, Code
from threadkeep.api.routing import Call
from threadkeep.api.searching import searching
from threadkeep.assistants.records import Assistant
from threadkeep.errors import Conflict, Forbidden, Invalid, NotFound
from threadkeep.runs.chains import Task, TaskFilter
from threadkeep.runs.records import Run
from threadkeep.service.client_ids import thread_id_for
from threadkeep.wire import Json

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


@dataclass(frozen=True)
class Later:
    """A result that takes as long as a run does."""

    result: Callable[[], Awaitable[Json]]


Result = Json | Later | AsyncIterator[list[Json]]


class Methods:
    def __init__(self, call: Call, assistant: Assistant) -> None:
        self._call, self._caller, self._tasks = call, call.caller, call.service.tasks
        self._assistant = assistant

    async def send_message(self, given: params.SendMessage) -> Result:
        run, options = await self._submit(given), given.configuration

        async def result() -> Json:
            async for task in self._tasks.follow(self._caller, run.task_id, run.thread_id, run):
                if isinstance(task, Task) and (options.return_immediately or _rests(task)):
                    break
            assert isinstance(task, Task)
            return {"task": await self._shown(task, options.history_length)}

        return await result() if options.return_immediately else Later(result)

    async def send_streaming_message(self, given: params.SendMessage) -> Result:
        run = await self._submit(given)
        return self._stream(run.task_id, run.thread_id, given.configuration.history_length, run)

    async def subscribe_to_task(self, given: params.OfTask) -> Result:
        task = await self._task(given.id)
        if task.is_over:
            raise A2aError(Code.UNSUPPORTED_OPERATION, f"Task {task.task_id} is {task.state}. Use GetTask.")
        return self._stream(task.task_id, task.thread_id, None, None)

    async def get_task(self, given: params.OfTask) -> Result:
        return await self._shown(await self._task(given.id), given.history_length)

    async def list_tasks(self, given: params.ListTasks) -> Result:
        thread_id = thread_id_for(self._caller, given.context_id) if given.context_id else None
        wanted = TaskFilter(
            self._assistant.assistant_id, thread_id, given.status, given.status_timestamp_after
        )
        async with searching(self._call):
            found, total = await self._tasks.newest_first(
                self._caller, wanted, given.page_size + 1, _place_of(given.page_token)
            )
            page = found[: given.page_size]
            shown = [await self._shown(one, given.history_length, given.include_artifacts) for one in page]
        token = _page_token(page[-1]) if len(found) > len(page) else ""
        return {"tasks": shown, "nextPageToken": token, "pageSize": given.page_size, "totalSize": total}

    async def cancel_task(self, given: params.OfTask) -> Result:
        task = await self._task(given.id)

        async def result() -> Json:
            try:
                return await self._shown(await self._tasks.cancel(self._caller, task), None)
            except (Conflict, Forbidden) as error:
                raise A2aError(Code.TASK_NOT_CANCELABLE, str(error)) from None

        return Later(result)

    async def create_push_config(self, given: params.NewPushConfig) -> Result:
        task, target = await self._task_with_pushes(given.task_id), given.target(str(uuid4()))
        await self._tasks.push_to(self._caller, task, target)
        return views.shown_push_config(task.task_id, target)

    async def get_push_config(self, given: params.OfPushConfig) -> Result:
        for config in await self._push_configs(given.task_id):
            if config["id"] == given.id:
                return config
        raise NotFound(f"Task {given.task_id} has no push configuration with that id.")

    async def list_push_configs(self, given: params.OfPushConfigs) -> Result:
        return {"configs": await self._push_configs(given.task_id), "nextPageToken": ""}

    async def delete_push_config(self, given: params.OfPushConfig) -> Result:
        await self._tasks.stop_pushing(self._caller, await self._task_with_pushes(given.task_id), given.id)
        return {}

    async def get_extended_card(self, _: params.Params) -> Result:
        raise A2aError(Code.UNSUPPORTED_OPERATION, "There is no extended card. The agent's card is complete.")

    async def _submit(self, given: params.SendMessage) -> Run:
        task = await self._task(given.message.task_id) if given.message.task_id else None
        target = None
        if config := given.configuration.task_push_notification_config:
            self._require_pushes()
            # Under a fixed id, so that a repeated message adds none.
            target = self._tasks.allowed(config.target("default"))
        run = await sending.submit(self._call, self._assistant, given, task)
        if target:
            task = await self._tasks.get(self._caller, run.task_id, run)
            # An approver's is dropped, as their `webhook` is on REST. Their answer has been taken.
            with suppress(NotFound, Forbidden):
                await self._tasks.push_to(self._caller, task, target)
        return run

    async def _stream(
        self, task_id: UUID, thread_id: UUID, history_length: int | None, sent: Run | None
    ) -> AsyncIterator[list[Json]]:
        """Until the task is over or pauses. A subscriber to a paused task waits for what comes of it."""
        items = self._tasks.follow(self._caller, task_id, thread_id, sent)
        first = await anext(items)
        assert isinstance(first, Task)
        yield [{"task": await self._shown(first, history_length)}]
        if sent and _rests(first):
            return
        updates = views.Updates(first)
        async for item in items:
            if not isinstance(item, Task):
                yield list(updates.of_events(item))
                continue
            yield list(updates.of_task(item, await self._artifacts(item)))
            if _rests(item) and views.has_moved(first, item):
                return

    async def _task(self, given_id: str) -> Task:
        with suppress(ValueError, NotFound):
            task = await self._tasks.get(self._caller, UUID(given_id))
            # Not by its assistant, which may be one that an approver can't see.
            if task.runs[0].graph_id == self._assistant.graph_id:
                return task
        raise NotFound(f"Task {given_id} was not found.")

    async def _shown(self, task: Task, history_length: int | None, with_artifacts: bool = True) -> Json:
        return views.shown_task(task, history_length, await self._artifacts(task) if with_artifacts else None)

    async def _artifacts(self, task: Task) -> list[Json]:
        return views.artifacts_of(wire.as_plain(await self._tasks.output(task)))

    def _require_pushes(self) -> None:
        if not self._tasks.can_push:
            raise A2aError(
                Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
                "Push notifications go only to destinations that the project file lists in webhooks.allow.",
            )

    async def _task_with_pushes(self, given_id: str) -> Task:
        self._require_pushes()
        return await self._task(given_id)

    async def _push_configs(self, given_id: str) -> list[Json]:
        task = await self._task_with_pushes(given_id)
        targets = await self._tasks.push_targets(self._caller, task)
        return [views.shown_push_config(task.task_id, target) for target in targets]


def _rests(task: Task) -> bool:
    return task.is_over or task.state == "input_required"


def _page_token(last: Task) -> str:
    return f"{(last.updated_at - _EPOCH) // _MICROSECOND}.{last.task_id.hex}"


def _place_of(page_token: str) -> tuple[datetime, UUID] | None:
    time, _, task_id = page_token.partition(".")
    try:
        return (_EPOCH + int(time) * _MICROSECOND, UUID(task_id)) if page_token else None
    except (ValueError, OverflowError):
        raise Invalid("`pageToken` must be the `nextPageToken` of an earlier page.") from None


@dataclass(frozen=True)
class Method:
    takes: type[params.Params]
    run: Callable[[Methods, Any], Awaitable[Result]]
    stays_open: bool = False


METHODS = {
    "SendMessage": Method(params.SendMessage, Methods.send_message, stays_open=True),
    "SendStreamingMessage": Method(params.SendMessage, Methods.send_streaming_message, stays_open=True),
    "SubscribeToTask": Method(params.OfTask, Methods.subscribe_to_task, stays_open=True),
    "GetTask": Method(params.OfTask, Methods.get_task),
    "ListTasks": Method(params.ListTasks, Methods.list_tasks),
    "CancelTask": Method(params.OfTask, Methods.cancel_task),
    "CreateTaskPushNotificationConfig": Method(params.NewPushConfig, Methods.create_push_config),
    "GetTaskPushNotificationConfig": Method(params.OfPushConfig, Methods.get_push_config),
    "ListTaskPushNotificationConfigs": Method(params.OfPushConfigs, Methods.list_push_configs),
    "DeleteTaskPushNotificationConfig": Method(params.OfPushConfig, Methods.delete_push_config),
    "GetExtendedAgentCard": Method(params.Params, Methods.get_extended_card),
}
