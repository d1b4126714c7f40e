"""The three forms in which a caller gets a run: its record, its stream of events, or its result."""

from collections.abc import AsyncIterator, Collection
from functools import partial
from typing import Any

from fastapi import Response

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.breaking import break_off
from threadkeep.api.routing import Call, reply
from threadkeep.api.waiting import slow_reply
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import only_output
from threadkeep.errors import Unavailable
from threadkeep.events.envelope import MARK
from threadkeep.events.log import Event
from threadkeep.runs.following import Ended, Gap, RunFollower
from threadkeep.runs.records import Run, RunError

GAP = sse.frame("gap", b'{"reason":"expired"}')
DELETED: RunError = {"error": "RunDeleted", "message": "The run was rolled back, or its thread was deleted."}


class Delivery:
    def __init__(self, call: Call, follower: RunFollower, *, cancel_on_disconnect: bool = False) -> None:
        run = follower.run
        self._settings = call.api.settings
        self._follower = follower
        self._on_disconnect = partial(call.service.runs.abandon, run) if cancel_on_disconnect else None
        self._path = f"/threads/{run.thread_id}/runs/{run.run_id}"

    def record(self) -> Response:
        # As it was when accepted, whether or not this process has started it since.
        shown = self._follower.run.public() | ({"status": "pending"} if self._follower.is_new else {})
        return reply(shown, headers={"Content-Location": self._path})

    def stream(self, after: int = -1, modes: Collection[str] = ()) -> Response:
        query = "".join(f"{'&' if index else '?'}stream_mode={mode}" for index, mode in enumerate(modes))
        headers = {"Content-Location": self._path, "Location": f"{self._path}/stream{query}"}
        return sse.event_stream(self._settings, self._frames(after, modes), headers, self._on_disconnect)

    async def _frames(self, after: int, modes: Collection[str]) -> AsyncIterator[bytes]:
        """Ends with `end` or `error`, unless this process is stopping."""
        try:
            async for item in self._follower.events(after):
                if isinstance(item, Gap):
                    yield GAP
                elif isinstance(item, Ended):
                    yield _closing(item.run)
                else:
                    wanted = (
                        [one for one in item if one.name == "metadata" or _mode_of(one) in modes]
                        if modes
                        else item
                    )
                    async for chunk in frames(self._follower, wanted):
                        yield chunk
        except Unavailable:
            break_off()

    def result(self) -> Response:
        headers = {"Content-Location": self._path, "Location": f"{self._path}/join"}
        return slow_reply(self._settings, self._result, headers, self._on_disconnect)

    async def _result(self) -> Any:
        try:
            run = await self._follower.wait()
            if run is None or run.error:
                return {"__error__": run.error if run else DELETED}
            return {} if run.output is None else await self._follower.unpack(only_output(run.output))
        except MessagesMissing:
            if await self._follower.was_deleted():
                return {"__error__": DELETED}
            return {"__error__": {"error": "Pruned", "message": "This run's messages have been pruned."}}


async def frames(follower: RunFollower, events: list[Event]) -> AsyncIterator[bytes]:
    """The events as server-sent events, in chunks. Those of the thread protocol are left out."""
    chunk = bytearray()
    for event in events:
        if not event.name.startswith(MARK):
            data = await follower.data(event) if event.packed else event.data
            chunk += GAP if data is None else sse.frame(event.name, data, event.id)
        if chunk and (len(chunk) > sse.MAX_CHUNK_BYTES or event is events[-1]):
            yield bytes(chunk)
            chunk.clear()


def _mode_of(event: Event) -> str:
    name = event.name.partition("|")[0]
    return "messages-tuple" if name == "messages" else name.partition("/")[0]


def _closing(run: Run | None) -> bytes:
    if run is None or run.error:
        return sse.frame("error", wire.dumps(run.error if run else DELETED))
    return sse.frame("end", wire.dumps({"run_id": run.run_id, "status": run.status}))
