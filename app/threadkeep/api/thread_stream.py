"""One stream for all of a thread's runs."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from functools import partial
from typing import Annotated
from uuid import UUID

from fastapi import Header, Query, Response
from starlette.exceptions import HTTPException

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.bodies import new_router
from threadkeep.api.runs import listed
from threadkeep.api.schemas.common import Checkpoint
from threadkeep.api.schemas.threads import StateAt
from threadkeep.api.services import Authenticated, Call
from threadkeep.api.state import shown_state
from threadkeep.db.pool import until_available
from threadkeep.errors import Invalid, RequestError, Unavailable
from threadkeep.events.envelope import MARK
from threadkeep.events.feed import Watch
from threadkeep.runs.follow import RECHECK_SECONDS, Ended, EventRenderer, Gap, RunFollower
from threadkeep.runs.records import Run
from threadkeep.runs.succession import Place, next_run
from threadkeep.threads.records import Thread

router = new_router("Threads")

_MODES = ("run_modes", "lifecycle", "state_update")
_END = "-end"


@router.get("/threads/{thread_id}/stream", response_class=Response, responses=sse.EVENT_STREAM)
async def stream_thread(
    thread_id: UUID,
    call: Authenticated,
    last_event_id: Annotated[str | None, Header(description="`-` starts at the thread's first run.")] = None,
    stream_mode: Annotated[list[str] | None, Query(description=", ".join(_MODES))] = None,
    stream_modes: Annotated[list[str] | None, Query(description="The same.")] = None,
) -> Response:
    """Starts with the run in progress, if any, and stays open. `metadata` events open and close each run."""
    modes = listed(stream_mode) + listed(stream_modes) or ["run_modes"]
    if unknown := set(modes) - set(_MODES):
        raise Invalid(f"Unknown stream_mode: {', '.join(sorted(unknown))}. Use {', '.join(_MODES)}.")
    watch = call.services.feed.watch(thread_id)
    thread = await call.readable_thread(thread_id)
    stream = _ThreadStream(call, watch, thread, _place(last_event_id, thread), modes)
    location = f"/threads/{thread_id}/stream?stream_mode={','.join(modes)}"
    return sse.event_stream(call.services, stream.frames(), {"Location": location})


def _place(last_event_id: str | None, thread: Thread) -> Place:
    if not last_event_id:
        return Place(thread.last_event, past_end=True)
    if last_event_id in ("-", "-1"):
        return Place(0, past_end=True)
    if not (match := re.fullmatch(f"([0-9]{{1,18}})({_END})?", last_event_id)):
        raise Invalid("Last-Event-ID must be the id of an event from this thread, or - for all.")
    return Place(int(match[1]), past_end=bool(match[2]))


class _ThreadStream:
    def __init__(
        self, call: Call, watch: Watch, thread: Thread, place: Place, modes: Collection[str]
    ) -> None:
        self._call = call
        self._watch = watch
        self._thread_id = thread.thread_id
        self._checkpoint_id = thread.checkpoint_id
        self._place = place
        self._modes = modes

    async def frames(self) -> AsyncIterator[bytes]:
        try:
            with suppress(Unavailable):
                while not self._watch.closed:
                    async for chunk in self._round():
                        yield chunk
        except (RequestError, HTTPException) as error:
            yield sse.frame("error", wire.dumps({"error": type(error).__name__, "message": str(error)}))

    async def _round(self) -> AsyncIterator[bytes]:
        call, watch = self._call, self._watch
        run = await until_available(partial(next_run, call.services.db, self._thread_id, self._place))
        # Again for each run: an approver may read a thread only while it waits for them.
        thread = await until_available(partial(call.readable_thread, self._thread_id))
        if "state_update" in self._modes and thread.checkpoint_id != self._checkpoint_id:
            self._checkpoint_id = thread.checkpoint_id
            at = StateAt(checkpoint=Checkpoint(checkpoint_id=thread.checkpoint_id))
            state = await until_available(partial(shown_state, call, thread, at))
            yield sse.frame("state_update", wire.dumps({"thread_id": thread.thread_id, "state": state}))
        if run is not None:
            async for chunk in self._run_frames(run):
                yield chunk
        else:
            await watch.wait(RECHECK_SECONDS)
            # The next round reads all of it from the database.
            watch.take()

    async def _run_frames(self, run: Run) -> AsyncIterator[bytes]:
        db, place = self._call.services.db, self._place
        renderer = EventRenderer(db, self._thread_id)
        everything = "run_modes" in self._modes
        lifecycle = everything or "lifecycle" in self._modes
        async for item in RunFollower(db, self._watch, run).events(place.event, catch_up=True):
            if isinstance(item, Gap):
                yield sse.gap(item.reason)
            elif isinstance(item, Ended):
                place.event = max(place.event, (item.run and item.run.last_event) or 0)
                place.past_end = True
                error = item.run.error if item.run else sse.DELETED
                failure = sse.frame("error", wire.dumps(error)) if error and everything else b""
                done = wire.dumps({"status": "run_done", "run_id": run.run_id})
                if lifecycle:
                    yield (
                        failure
                        + f"event: metadata\ndata: {done.decode()}\nid: {place.event}{_END}\n\n".encode()
                    )
            else:
                place.event = item[-1].id
                wanted = [
                    one
                    for one in item
                    if (lifecycle if one.name == "metadata" else everything and not one.name.startswith(MARK))
                ]
                wanted = [one for one in wanted if not one.name.startswith(MARK)]
                async for chunk in sse.frames(renderer, wanted):
                    yield chunk
