"""The reply to an AG-UI request, from RUN_STARTED to RUN_FINISHED or RUN_ERROR."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

import orjson
import structlog
from ag_ui import core

from threadkeep import wire
from threadkeep.api import plain_text, sse
from threadkeep.api.ag_ui import message_forms
from threadkeep.api.ag_ui.submitting import AgUiRequest, ThreadView
from threadkeep.api.ag_ui.translator import Events, Translator
from threadkeep.approvals.kinds import TOOL_APPROVAL
from threadkeep.checkpoints.packing import only_output
from threadkeep.db.pool import is_transient, until_available
from threadkeep.errors import RequestError, Unavailable
from threadkeep.runs.following import Ended, RunFollower
from threadkeep.runs.records import Run
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

_REJOIN = "This server can't follow the run any further, but the run goes on. Run again to rejoin it."


class RunStream:
    def __init__(self, request: AgUiRequest) -> None:
        self._request = request
        self._translator = Translator(request.body.messages)
        self._ids = {"thread_id": request.body.thread_id, "run_id": request.body.run_id}

    async def frames(self, follower: RunFollower | None) -> AsyncIterator[bytes]:
        ours = {"threadId": self._request.thread_id} | ({"runId": follower.run.run_id} if follower else {})
        started = core.RunStartedEvent(
            **self._ids, protocol_version=core.PROTOCOL_VERSION, metadata={"threadkeep": ours}
        )
        yield _framed([started])
        try:
            if follower is None:
                yield _framed(self._thread_as_it_is(self._request.view))
            else:
                async for chunk in self._follow(follower):
                    yield chunk
        except (
            Exception
        ) as error:  # The status is sent, and clients take a stream that just ends for success.
            yield _framed([_failure(error)])

    async def _follow(self, follower: RunFollower) -> AsyncIterator[bytes]:
        translator = self._translator
        async for item in follower.events(-1):
            if isinstance(item, Ended):
                yield _framed(translator.close_all())
                succeeded = item.run is not None and item.run.status == "success"
                if succeeded and (following := await self._request.submit_results()):
                    async for more in self._follow(following):
                        yield more
                else:
                    yield _framed(await self._ending(follower, item.run))
            elif isinstance(item, list):  # What has expired is made up for by the last snapshots.
                chunk = b""
                for event in item:
                    if not translator.wants(event.name) or (text := await follower.data(event)) is None:
                        continue
                    data = orjson.loads(text)
                    if event.name == "custom" and (view := await self._if_still_asked(data)):
                        asked = [one.as_interrupt() for one in view.pending]
                        yield chunk + _framed([*translator.close_all(), self._paused(asked, view)])
                        return
                    chunk += _framed(translator.translate(event.name, data))
                    if len(chunk) > sse.MAX_CHUNK_BYTES:
                        yield chunk
                        chunk = b""
                if chunk:
                    yield chunk

    async def _if_still_asked(self, custom: Any) -> ThreadView | None:
        """A running tool's question doesn't end its run, but a client can only answer between runs."""
        match custom:
            case {"type": "question", "interrupt_id": interrupt_id}:
                view = await self._look()
                return view if any(one.interrupt_id == interrupt_id for one in view.pending) else None
        return None

    async def _look(self) -> ThreadView:
        return await until_available(lambda: self._request.look(with_values=False))

    async def _ending(self, follower: RunFollower, run: Run | None) -> Iterable[core.BaseEvent]:
        if run is None or run.status == "interrupted":
            return [core.RunFinishedEvent(**self._ids, outcome=core.RunFinishedCancelledOutcome())]
        if run.error:
            return [
                core.RunErrorEvent(
                    message=run.error["message"] or run.error["error"], code=run.error["error"]
                )
            ]
        values = output = None
        if run.output:
            values = wire.as_plain(await follower.unpack(run.output))
            output = values
            if "output_keys" in run.output:
                output = wire.as_plain(await follower.unpack(only_output(run.output)))
        asked = values.get("__interrupt__", []) if isinstance(values, dict) else []
        is_paused = asked or await follower.left_thread_paused(run)
        view = await self._look() if is_paused else ThreadView()
        events: list[core.BaseEvent] = []
        if not (is_paused or self._translator.has_replied or message_forms.transcript_in(values)):
            # Without a reply, a chat would show nothing of a graph that keeps no messages.
            reply = {"type": "ai", "id": str(run.run_id), "content": plain_text.reply_text(output)}
            events += self._translator.whole(reply)
        return [*events, *self._finish(values, asked, view, plain_text.beside_messages(output))]

    def _thread_as_it_is(self, view: ThreadView) -> Events:
        return self._finish(view.values, [one.as_interrupt() for one in view.pending], view, None)

    def _finish(self, values: Any, asked: list[Json], view: ThreadView, result: Any) -> Events:
        yield from self._translator.snapshots(values, self._request.unsent(values))
        if asked or view.breakpoint_id:
            yield self._paused(asked, view)
            return
        transcript = message_forms.transcript_in(values) or []
        waiting = list(message_forms.open_calls(transcript))
        yield from self._translator.announce(transcript, waiting)
        outcome = core.RunFinishedSuccessOutcome(pending_tool_call_ids=waiting or None)
        yield core.RunFinishedEvent(**self._ids, outcome=outcome, result=result)

    def _paused(self, asked: list[Json], view: ThreadView) -> core.BaseEvent:
        interrupts = [_interrupt(one, view) for one in asked] or [
            core.Interrupt(id=str(view.breakpoint_id), reason="breakpoint", message="Go on?")
        ]
        return core.RunFinishedEvent(
            **self._ids, outcome=core.RunFinishedInterruptOutcome(interrupts=interrupts)
        )


def _interrupt(asked: Json, view: ThreadView) -> core.Interrupt:
    value, schema = asked["value"], asked.get("response_schema")
    details = value if isinstance(value, dict) else {}
    call_id, words = details.get("tool_call_id"), details.get("message")
    approval = next((one for one in view.pending if one.interrupt_id == asked["id"]), None)
    return core.Interrupt(
        id=asked["id"],
        reason="tool_call" if details.get("type") == TOOL_APPROVAL else "input_required",
        message=words if isinstance(words, str) else plain_text.question_text(value),
        tool_call_id=call_id if isinstance(call_id, str) else None,
        response_schema=schema if isinstance(schema, dict) else None,
        expires_at=approval.expires_at.isoformat() if approval and approval.expires_at else None,
        metadata={"value": value},
    )


def _failure(error: Exception) -> core.BaseEvent:
    if isinstance(error, Unavailable) or is_transient(error):
        return core.RunErrorEvent(message=_REJOIN, code="Unavailable")
    if isinstance(error, RequestError):
        return core.RunErrorEvent(message=str(error), code=type(error).__name__)
    log.error("an AG-UI stream failed", exc_info=error)
    return core.RunErrorEvent(
        message="The run can't be shown. The server's log has the cause.", code="ServerError"
    )


def _framed(events: Iterable[core.BaseEvent]) -> bytes:
    return b"".join(sse.unnamed_frame(event.model_dump(by_alias=True)) for event in events)
