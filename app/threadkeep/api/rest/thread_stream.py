"""The route that joins all of a thread's run streams into one."""

import re
from collections.abc import AsyncIterator, Collection
from typing import Annotated
from uuid import UUID

from fastapi import Header, Query, Response

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.breaking import break_off
from threadkeep.api.rest.delivery import DELETED, GAP, frames
from threadkeep.api.rest.state import shown_state
from threadkeep.api.routing import Call, StaysOpen, listed, new_router
from threadkeep.db.pool import until_available
from threadkeep.errors import Invalid, RequestError, Unavailable
from threadkeep.runs.following import Ended, Gap, RunFollower, ThreadFollower
from threadkeep.runs.records import Run
from threadkeep.threads.records import Thread

router = new_router("Threads")
_MODES = ("run_modes", "lifecycle", "state_update")
_END = "-end"


@router.get("/threads/{thread_id}/stream", response_class=Response, responses=sse.EVENT_STREAM)
async def stream_thread(
    thread_id: UUID,
    call: StaysOpen,
    last_event_id: Annotated[str | None, Header(description="`-` starts at the thread's first run.")] = None,
    stream_mode: Annotated[list[str] | None, Query(description=", ".join(_MODES))] = None,
    stream_modes: Annotated[list[str] | None, Query(description="The same.")] = None,
) -> Response:
    """Starts with the run in progress, if any, and stays open. `metadata` events open and close each run.

    `run_modes`, the default, sends each run's events, and then `metadata` with `status: run_done`.
    `lifecycle` sends only the `metadata` events. `state_update` sends the state after each run or edit, and
    isn't replayed.
    """
    modes = listed(stream_mode) + listed(stream_modes) or ["run_modes"]
    if unknown := set(modes) - set(_MODES):
        raise Invalid(f"Unknown stream_mode: {', '.join(sorted(unknown))}. Use {', '.join(_MODES)}.")
    follower = await call.service.runs.follow_thread(call.caller, thread_id)
    stream = _ThreadStream(call, await call.service.threads.get(call.caller, thread_id), last_event_id, modes)
    location = f"/threads/{thread_id}/stream?stream_mode={','.join(modes)}"
    return sse.event_stream(call.api.settings, stream.frames(follower), {"Location": location})


class _ThreadStream:
    def __init__(self, call: Call, thread: Thread, last_event_id: str | None, modes: Collection[str]) -> None:
        self._call = call
        self._thread = thread
        self._modes = modes
        start = {None: f"{thread.last_event}{_END}", "-": f"0{_END}", "-1": f"0{_END}"}.get(
            last_event_id or None
        )
        if not (match := re.fullmatch(f"([0-9]{{1,18}})({_END})?", start or str(last_event_id))):
            raise Invalid("Last-Event-ID must be the id of an event from this thread, or - for all.")
        self._seen = int(match[1])
        # Whether the reader also knows that a run ended with that event, if one did.
        self._knows_of_end = bool(match[2])

    async def frames(self, follower: ThreadFollower) -> AsyncIterator[bytes]:
        try:
            async for run in follower.runs(self._seen):
                if update := await until_available(self._state_update):
                    yield update
                if isinstance(run, RunFollower) and self._has_news(run.run):
                    async for chunk in self._run_frames(run):
                        yield chunk
        except Unavailable:
            break_off()
        except RequestError as error:
            yield sse.frame("error", wire.dumps({"error": type(error).__name__, "message": str(error)}))

    def _has_news(self, run: Run) -> bool:
        first_unknown_end = self._seen + self._knows_of_end
        return not run.finished or (run.has_events and (run.last_event or 0) >= first_unknown_end)

    async def _state_update(self) -> bytes | None:
        service, caller, before = self._call.service, self._call.caller, self._thread
        # Read whatever the modes are: an approver may follow a thread only while it waits for them.
        thread = await service.threads.get(caller, before.thread_id)
        if "state_update" not in self._modes or thread.checkpoint_id in (None, before.checkpoint_id):
            return None
        state = await service.state.read(
            caller, thread.thread_id, {"checkpoint_id": str(thread.checkpoint_id)}
        )
        self._thread = thread
        return sse.frame(
            "state_update", wire.dumps({"thread_id": thread.thread_id, "state": shown_state(state)})
        )

    async def _run_frames(self, follower: RunFollower) -> AsyncIterator[bytes]:
        everything = "run_modes" in self._modes
        lifecycle = everything or "lifecycle" in self._modes
        has_started = follower.run.status != "pending"
        async for item in follower.events(self._seen):
            if isinstance(item, Gap):
                yield GAP
            elif not isinstance(item, Ended):
                self._seen, has_started = item[-1].id, True
                async for chunk in frames(
                    follower, [one for one in item if everything or (lifecycle and one.name == "metadata")]
                ):
                    yield chunk
            elif has_started:
                self._seen, self._knows_of_end = (
                    max(self._seen, (item.run and item.run.last_event) or 0),
                    True,
                )
                if everything and (error := item.run.error if item.run else DELETED):
                    yield sse.frame("error", wire.dumps(error))
                if lifecycle:
                    done = wire.dumps({"status": "run_done", "run_id": follower.run.run_id})
                    yield sse.frame("metadata", done, f"{self._seen}{_END}")
