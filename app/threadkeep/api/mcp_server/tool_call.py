"""One `tools/call`: it sends input, brings a person's answers or only looks, and then follows the run.

The model writes a call's arguments, and they only ever become a graph's input. An answer comes from
`inputResponses` alone, which the client fills from a form.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from threadkeep import wire
from threadkeep.api import plain_text
from threadkeep.api.mcp_server.forms import FormReply, form_for
from threadkeep.api.mcp_server.incoming import (
    INVALID_PARAMS,
    CallParams,
    Incoming,
    McpRefusal,
    RequestId,
    checked,
)
from threadkeep.api.mcp_server.request_state import RequestState
from threadkeep.api.mcp_server.tool_results import progress_text, tool_result
from threadkeep.api.mcp_server.tool_schemas import AssistantTool
from threadkeep.api.routing import Call
from threadkeep.approvals.answers import Answer
from threadkeep.approvals.records import Approval
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import only_output
from threadkeep.db.search import Page
from threadkeep.errors import Conflict, Invalid, NotFound, RequestError, Unavailable
from threadkeep.runs.following import Ended, RunFollower, is_a_question
from threadkeep.runs.records import Run
from threadkeep.runs.spec import RunRequest, RunSpec
from threadkeep.service.client_ids import thread_id_for
from threadkeep.wire import Json

_MODES = ["updates", "custom", "tools"]
_RECENT = Page(5, 0)


async def cancel_request(call: Call, request_id: RequestId) -> None:
    """For `notifications/cancelled`, which may reach another replica than the call did."""
    if label := _label(call, request_id):
        await call.service.runs.abandon_labelled(call.caller, label)


def _label(call: Call, request_id: RequestId | None) -> Json:
    """Metadata by which a request's run is found again. Without a session, an id could be any client's."""
    if not (session := call.request.headers.get("mcp-session-id")):
        return {}
    return {"mcp_request": hashlib.sha256(repr((session, request_id)).encode()).hexdigest()[:32]}


class McpToolCall:
    def __init__(self, call: Call, message: Incoming, params: CallParams, tool: AssistantTool) -> None:
        self._call, self._message, self._params, self._tool = call, message, params, tool
        self._runs, self._caller = call.service.runs, call.caller
        self._thread_id = uuid4()
        self._follower: RunFollower | None = None
        self._result: Json | None = None
        self._stop: Callable[[], Awaitable[object]] | None = None
        self._may_ask = message.shows_forms
        self._refused_answer: str | None = None

    async def begin(self) -> None:
        """Raises McpRefusal. What the service refuses becomes the result, for the model to read."""
        params, arguments = self._params, dict(self._params.arguments or {})
        if (params.input_responses or params.request_state) and not self._message.is_stateless:
            raise McpRefusal(INVALID_PARAMS, "This revision has no `inputResponses` or `requestState`.")
        if params.input_responses and not params.request_state:
            raise McpRefusal(
                INVALID_PARAMS, "`inputResponses` needs the `requestState` that came with the form."
            )
        named = arguments.pop(self._tool.thread_argument, None)
        try:
            if params.request_state:
                await self._answer(RequestState.opened(self._caller, params.request_state))
                return
            if not isinstance(named, str | None):
                raise Invalid(f"{self._tool.thread_argument}: it must be a string.")
            if named:
                self._thread_id = thread_id_for(self._caller, named)
            # Some models spell out every argument, as null.
            if named and all(value is None for value in arguments.values()):
                await self._look()
            else:
                await self._send(arguments)
        except RequestError as error:
            self._result = self._told(
                "failed", self._refused_answer or str(error), has_thread=bool(params.request_state)
            )

    async def _send(self, arguments: Json) -> None:
        request = RunRequest(
            RunSpec(input=await asyncio.to_thread(self._tool.input_from, arguments), stream_mode=_MODES),
            str(self._tool.assistant.assistant_id),
            metadata=_label(self._call, self._message.id),
            if_not_exists="create",
        )
        self._follower = await self._runs.submit(self._caller, self._thread_id, request)
        self._stop = partial(self._runs.abandon, self._follower.run)
        if self._follower.run.events_after is None and (ahead := await self._blocking()):
            self._result = self._waiting(ahead, "Your input is kept until then.")

    async def _answer(self, state: RequestState) -> None:
        self._thread_id = state.thread_id
        responses = self._params.input_responses or {}
        shown = [one for one in (await self._pending())[1] if one.approval_id in state.approval_ids]
        try:
            if not shown:
                raise Conflict("The question is closed: it was answered already, withdrawn, or has expired.")
            if answers := self._answers_in(responses, shown):
                ids = {one.interrupt_id: one.approval_id for one in shown}
                request = RunRequest(RunSpec(), answer=Answer(answers, approval_ids=ids))
                self._follower = await self._runs.submit(self._caller, self._thread_id, request)
                run_id = self._follower.run.run_id
                self._stop = partial(self._runs.cancel, self._caller, self._thread_id, run_id, "interrupt")
                return
        except RequestError as error:
            if isinstance(error, Invalid) and self._may_ask:
                self._result = await self._if_waiting(problem=str(error))
            self._refused_answer, self._may_ask = str(error), False
        # The outcome rather than an error, on which a model would ask for the same thing again.
        if self._result is None:
            await self._look()

    def _answers_in(self, responses: Json, shown: list[Approval]) -> Json:
        """By interrupt id. Raises Invalid."""
        answers = {}
        for approval in shown:
            if approval.interrupt_id in responses:
                filled, form = checked(FormReply, responses[approval.interrupt_id]), form_for(approval)
                if filled.action == "accept":
                    answers[approval.interrupt_id] = form.answer(filled.content or {})
                elif filled.action == "decline" and form.declined:
                    answers[approval.interrupt_id] = form.declined
                else:
                    self._may_ask = False
        return answers

    async def _look(self) -> None:
        self._result = await self._if_waiting()
        if self._result is None:
            run = await self._latest_run()
            self._follower = await self._runs.follow(
                self._caller, self._thread_id, run.run_id, will_cancel=False
            )

    async def _latest_run(self) -> Run:
        recent = await self._runs.newest_first(self._caller, self._thread_id, None, _RECENT)
        if not recent:
            raise Invalid(f"Nothing has run on thread {self._thread_id}. Send some input.")
        # A message that waited for a decision is older than the answer's run, but ends after it.
        unfinished = [run for run in recent if not run.finished]
        return unfinished[0] if unfinished else max(recent, key=lambda run: run.updated_at)

    async def cancel(self) -> None:
        """Stops the run that this call started, unless the call has had its result."""
        if self._stop and self._result is None:
            with suppress(RequestError):
                await self._stop()

    async def progress_then_result(self) -> AsyncIterator[str | Json]:
        if self._result is None:
            assert self._follower is not None
            yield f"Working on thread {self._thread_id}"
            try:
                async for text in self._follow(self._follower):
                    yield text
            except Unavailable:
                self._result = self._told(
                    "running", f"This server is stopping, and the work goes on. {self._later}"
                )
        assert self._result is not None
        yield self._result

    async def _follow(self, follower: RunFollower) -> AsyncIterator[str]:
        """Tells of progress until there is a result."""
        heartbeat = self._call.api.settings.stream_heartbeat
        async with aclosing(follower.events_and_silences(follower.run.last_event or -1, heartbeat)) as items:
            async for item in items:
                if isinstance(item, Ended):
                    self._result = await self._outcome(follower, item.run)
                elif not item:
                    # A run from another protocol may not log its running tools' questions.
                    self._result = await self._if_waiting()
                    yield "Still working"
                for event in item if isinstance(item, list) else ():
                    if is_a_question(event):
                        self._result = await self._if_waiting()
                        continue
                    data = event.name in _MODES and await follower.data(event)
                    if data and (text := progress_text(event.name, data)):
                        yield text
                if self._result is not None:
                    return

    async def _outcome(self, follower: RunFollower, run: Run | None) -> Json:
        if run is None or run.status == "interrupted":
            return self._told("cancelled", "The run was cancelled.")
        if run.error:
            return self._told("failed", f"The run failed. {run.error['error']}: {run.error['message']}")
        try:
            output = run.output and wire.as_plain(await follower.unpack(only_output(run.output)))
        except MessagesMissing:
            return self._told("failed", "The run has ended, but its messages have been deleted.")
        asked = output.get("__interrupt__", []) if isinstance(output, dict) else []
        if await follower.left_thread_paused(run):
            remark = "\n".join(plain_text.question_text(one["value"]) for one in asked)
            return await self._if_waiting() or self._waiting([], remark or "It has paused at a breakpoint.")
        if not asked:
            return await asyncio.to_thread(self._told, "done", output=output)
        with suppress(NotFound):
            if (await self._latest_run()).run_id == run.run_id:
                return self._told("cancelled", "Its question was closed unanswered. Send a new message.")
        return self._told("running", f"It asked a person, and has moved on since. {self._later}")

    async def _pending(self) -> tuple[bool, list[Approval]]:
        """Whether the thread is busy, and its open questions."""
        try:
            thread = await self._call.service.threads.get(self._caller, self._thread_id)
        except NotFound:  # An approver loses sight of a thread once it no longer waits for them.
            return False, []
        return thread.status == "busy", await self._call.service.threads.pending_on([thread])

    async def _blocking(self) -> list[Approval]:
        """The questions without whose answers nothing more will happen."""
        is_busy, pending = await self._pending()
        return [one for one in pending if one.live or not is_busy]

    async def _if_waiting(self, problem: str | None = None) -> Json | None:
        """Forms for what the caller may decide, or else a result that says what waits."""
        if not (pending := await self._blocking()):
            return None
        if self._may_ask and (theirs := await self._decidable(pending)):
            state = RequestState(self._thread_id, [one.approval_id for one in theirs])
            return {
                "resultType": "input_required",
                "inputRequests": {one.interrupt_id: self._form(one, problem) for one in theirs},
                "requestState": state.signed(self._caller),
            }
        return self._waiting(pending)

    def _form(self, approval: Approval, problem: str | None) -> Json:
        is_anothers = approval.requested_by not in (None, self._caller.name)
        return form_for(approval).request(
            problem, f"Asked by {approval.requested_by}." if is_anothers else None
        )

    async def _decidable(self, pending: list[Approval]) -> list[Approval]:
        try:
            entries = await self._call.service.inbox.entries(self._caller, pending)
        except RequestError:  # The project's handlers keep the inbox from this caller.
            return []
        return [one for one, entry in zip(pending, entries, strict=True) if entry.may_decide]

    def _waiting(self, pending: list[Approval], remark: str = "") -> Json:
        questions = [
            {
                "interrupt_id": one.interrupt_id,
                "text": plain_text.question_text(one.value),
                "role": one.required_role,
            }
            for one in pending
        ]
        lines = ["This waits for a person, and you can't answer for them.", remark]
        lines += [*(str(one["text"]) for one in questions), self._later]
        return self._told("waiting", "\n".join(filter(None, lines)), questions=questions)

    @property
    def _later(self) -> str:
        argument = f'{self._tool.thread_argument} "{self._thread_id}"'
        return f"For the outcome, call this tool later with only {argument}."

    def _told(
        self,
        status: str,
        note: str | None = None,
        *,
        has_thread: bool = True,
        output: Any = None,
        **more: Any,
    ) -> Json:
        fields = {
            "status": status,
            "thread_id": str(self._thread_id) if has_thread else None,
            "note": note,
            "refused_answer": self._refused_answer,
            **more,
        }
        return tool_result(self._tool, {key: value for key, value in fields.items() if value}, output)
