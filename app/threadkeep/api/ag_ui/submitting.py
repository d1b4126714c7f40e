"""Decides what an AG-UI request asks for, and submits it: an answer, new input, or only a look."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from ag_ui import core
from langgraph.constants import END

from threadkeep import wire
from threadkeep.api.ag_ui import message_forms
from threadkeep.api.ag_ui.input_shape import InputShape
from threadkeep.api.ag_ui.resent import News, news_in
from threadkeep.api.ag_ui.run_input import AgUiInput
from threadkeep.api.routing import Call
from threadkeep.approvals.answers import Answer
from threadkeep.approvals.records import Approval
from threadkeep.db.search import Page
from threadkeep.errors import Forbidden, NotFound, Refused
from threadkeep.runs.following import RunFollower
from threadkeep.runs.records import Run
from threadkeep.runs.spec import Idempotency, RunRequest, RunSpec, digest_of
from threadkeep.service.client_ids import thread_id_for
from threadkeep.threads.records import Thread
from threadkeep.wire import Json

_RUN_ID = "ag_ui_run_id"
_SPEC = RunSpec(stream_mode=["values", "messages-tuple", "tasks", "custom"], stream_subgraphs=True)


@dataclass(frozen=True)
class ThreadView:
    """A thread as the caller may see it. It is empty if there is none that they may read."""

    thread: Thread | None = None
    values: Any = None
    pending: tuple[Approval, ...] = ()

    @property
    def breakpoint_id(self) -> str | None:
        """A breakpoint asks nothing, so it has no interrupt id of its own."""
        thread = self.thread
        if thread and thread.status == "interrupted" and not self.pending:
            return f"breakpoint-{thread.checkpoint_id}"
        return None


class AgUiRequest:
    def __init__(self, call: Call, assistant: str, body: AgUiInput) -> None:
        self.body = body
        self.thread_id = thread_id_for(call.caller, body.thread_id)
        self.view = ThreadView()
        """As it was last read."""
        self._has_sent_news = False
        self._call = call
        self._assistant = assistant

    async def submit(self) -> RunFollower | None:
        """The run to show. None if there is only the thread to show. Raises RequestError."""
        await self._call.service.assistants.resolve(self._call.caller, self._assistant)
        view = await self.look()
        news, entries = news_in(self.body, view.values), self.body.resume or []
        named = {entry.interrupt_id: entry for entry in entries}
        if (entry := named.pop(view.breakpoint_id or "", None)) and entry.status == "resolved":
            return await self._start(self._request(_SPEC, entry.interrupt_id))
        # Only cancelling gets a client past a question that was closed elsewhere, so that is no mistake.
        cancelled = [one for one in view.pending if one.interrupt_id in named]
        cancelled = [one for one in cancelled if named[one.interrupt_id].status == "cancelled"]
        resolved = [one for one in named.values() if one.status == "resolved"]
        has_message = any(message.role == "user" for message in news.as_sent)
        gives_all_up = len(cancelled) == len(view.pending) and not any(one.live for one in cancelled)
        if resolved or (cancelled and not (has_message and gives_all_up)):
            if answers := {one.interrupt_id: _as_given(one) for one in resolved} | _dismissals(cancelled):
                answer = _as_answer(answers)
                return await self._start(
                    replace(self._request(_SPEC, self.body.run_id, answers), answer=answer)
                )
        elif gives_all_up and (has_message or not entry):
            return await self._send_news()
        if gives_all_up:
            return await self._start(self._request(replace(_SPEC, command={"goto": END}), self.body.run_id))
        # The protocol forbids taking a message for giving up a question, so the client is asked again.
        live = next((one for one in view.pending if one.live), None)
        return await self._follow(live.run_id) if live else None

    async def submit_results(self) -> RunFollower | None:
        """Results of frontend tools that came beside an answer get their turn once that has run."""
        if self._has_sent_news or not any(message.role == "tool" for message in self.body.messages):
            return None
        view = await self.look()
        return (
            await self._send_news()
            if not view.pending and news_in(self.body, view.values).has_results
            else None
        )

    def unsent(self, values: Any) -> list[core.Message]:
        """The new messages that no run was given, because a question came first."""
        return [] if self._has_sent_news else news_in(self.body, values).as_sent

    async def look(self, *, with_values: bool = True) -> ThreadView:
        threads = self._call.service.threads
        self.view = ThreadView()
        with suppress(NotFound):
            thread = await threads.get(self._call.caller, self.thread_id)
            values = wire.as_plain(await threads.values_of(thread)) if with_values else None
            self.view = ThreadView(thread, values, tuple(await threads.pending_on([thread])))
        return self.view

    async def _send_news(self) -> RunFollower | None:
        """A run's idempotency key is its first message's id, so under the thread's lock each goes to one run.

        The thread's state can't tell that: it lacks the messages of runs that haven't ended.
        """
        shape, self._has_sent_news = await self._shape(), True
        taken: set[str] = set()
        failed: dict[str, UUID] = {}
        earlier = None
        while (news := news_in(self.body, self.view.values, taken)).messages:
            first = news.messages[0 if shape.takes_messages else -1]["id"]
            follower = await self._start(self._with_input(self._input(shape, news), first, failed.get(first)))
            run = follower.run
            if follower.is_new or (run.finished and run.status != "success" and self._is_for(run)):
                return follower
            if run.finished and run.status != "success":
                # It may or may not have got as far as storing its messages.
                failed[first] = run.run_id
                await self.look()
            else:
                earlier = follower
                carried = (
                    message_forms.transcript_in(run.spec.input) if shape.takes_messages else news.messages
                )
                taken |= {first, *(message["id"] for message in carried or ())}
        return earlier or await self._without_messages(self._input(shape, news))

    async def _without_messages(self, given: Any) -> RunFollower | None:
        runs, caller, thread = self._call.service.runs, self._call.caller, self.view.thread
        found = await runs.newest_first(caller, self.thread_id, None, Page(1, 0)) if thread else []
        if not (thread and found):
            return await self._start(self._with_input(given or {}, given or {}, None))
        [last] = found
        if not self._is_for(last):
            if given is not None:
                return await self._start(self._with_input(given, given, thread.checkpoint_id))
            if thread.status == "error" and self.body.messages:
                return await self._start(self._with_input(None, "again", last.run_id))
            if thread.status != "busy" and last.finished:
                return None
        return await self._follow(last.run_id)

    async def _follow(self, run_id: UUID) -> RunFollower:
        return await self._call.service.runs.follow(
            self._call.caller, self.thread_id, run_id, will_cancel=False
        )

    async def _shape(self) -> InputShape:
        try:
            return (
                await self._call.service.assistants.inspect(self._call.caller, self._assistant, InputShape.of)
            )[1]
        except (Forbidden, Refused):  # A project's handler may let its users run what they may not inspect.
            return InputShape()

    def _input(self, shape: InputShape, news: News) -> Any:
        return shape.input_for(news, self.body.state, self.view.values)

    def _is_for(self, run: Run) -> bool:
        return run.metadata.get(_RUN_ID) == self.body.run_id

    def _with_input(self, given: Any, *identity: Any) -> RunRequest:
        request = self._request(replace(_SPEC, input=given, config=self.body.config()), *identity)
        return request if self.view.thread else replace(request, if_not_exists="create")

    def _request(self, spec: RunSpec, *identity: Any) -> RunRequest:
        """Requests with the same `identity` get the same run."""
        key = f"ag-ui:{digest_of(identity)}"
        return RunRequest(
            spec, self._assistant, metadata={_RUN_ID: self.body.run_id}, idempotency=Idempotency(key, key)
        )

    async def _start(self, request: RunRequest) -> RunFollower:
        return await self._call.service.runs.submit(self._call.caller, self.thread_id, request)


def _as_answer(entries: Json) -> Answer:
    for interrupt_id in entries:
        # Among the others, an id of a foreign form would turn them all into one bare value.
        if Answer({interrupt_id: None}).by_id() is None:
            return Answer(None, interrupt_id)
    return Answer({"__agui_resume_map__": entries})


def _as_given(entry: core.ResumeEntry) -> Json:
    return {"status": "resolved", "payload": entry.payload}


def _dismissals(cancelled: list[Approval]) -> Json:
    """A graph's own question gets none: its code might take any value for a yes."""
    return {
        one.interrupt_id: {"status": "resolved", "payload": {"action": "cancel"}}
        if one.live
        else {"status": "cancelled"}
        for one in cancelled
        if one.live or one.guards_a_tool
    }
