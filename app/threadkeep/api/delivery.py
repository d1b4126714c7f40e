"""The three ways in which a caller gets a run: as a record, as a stream, or as its result."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import Response
from starlette.responses import StreamingResponse

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.bodies import reply
from threadkeep.api.services import Call
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import StateReader
from threadkeep.db.pool import until_available
from threadkeep.errors import Conflict, NotFound, Unavailable
from threadkeep.events.feed import Watch
from threadkeep.runs import records
from threadkeep.runs.follow import RunFollower
from threadkeep.runs.records import Run


class Delivery:
    """`watch` must be older than the reading of `run`. `is_new`: the run itself is younger."""

    def __init__(
        self, call: Call, watch: Watch, run: Run, *, is_new: bool, cancel_on_disconnect: bool = False
    ) -> None:
        self._services = call.services
        self._follower = RunFollower(call.services.db, watch, run)
        self._is_new = is_new
        self._cancel_on_disconnect = cancel_on_disconnect
        self._path = f"/threads/{run.thread_id}/runs/{run.run_id}"
        self.run = run

    def record(self) -> Response:
        shown = self.run.public()
        # As it was when accepted, whether or not this process has started it since.
        return reply(
            {**shown, "status": "pending"} if self._is_new else shown,
            headers={"Content-Location": self._path},
        )

    def stream(self, after: int = -1, modes: Collection[str] = ()) -> Response:
        chunks = sse.run_frames(
            self._services, self._follower, self.run, after, modes, catch_up=not self._is_new
        )
        query = "".join(f"{'&' if index else '?'}stream_mode={mode}" for index, mode in enumerate(modes))
        headers = {"Content-Location": self._path, "Location": f"{self._path}/stream{query}"}
        return sse.event_stream(
            self._services, chunks, headers, self._cancel if self._cancel_on_disconnect else None
        )

    def result(self) -> Response:
        headers = {
            "Content-Location": self._path,
            "Location": f"{self._path}/join",
            "X-Accel-Buffering": "no",
        }
        return StreamingResponse(
            self._result_with_heartbeats(), headers=headers, media_type="application/json"
        )

    async def finished(self) -> Run | None:
        return await self._follower.wait()

    async def _result_with_heartbeats(self) -> AsyncIterator[bytes]:
        """JSON allows leading white space, and it keeps proxies from ending a long wait."""
        task = asyncio.create_task(self._result())
        try:
            while not (await asyncio.wait([task], timeout=self._services.settings.stream_heartbeat))[0]:
                yield b"\n"
            yield wire.dumps(task.result())
        finally:
            if task.cancel() and self._cancel_on_disconnect:
                await asyncio.shield(self._cancel())

    async def _result(self) -> Any:
        try:
            run = await self._follower.wait()
        except Unavailable as error:
            return {"__error__": {"error": "Unavailable", "message": f"{error} It is at {self._path}/join."}}
        if run is None or run.error:
            return {"__error__": run.error if run else sse.DELETED}
        if run.output is None:
            return {}
        try:
            return await until_available(
                partial(StateReader(self._services.db.connection, run.thread_id).unpack, run.output)
            )
        except MessagesMissing:
            return {"__error__": {"error": "Pruned", "message": "This run's messages have been pruned."}}

    async def _cancel(self) -> None:
        with suppress(NotFound, Conflict):
            async with self._services.locks.thread(self.run.thread_id) as locked:
                run = await records.get(locked.conn, self.run.thread_id, self.run.run_id)
                await self._services.runs.cancel(locked, run, "interrupt", "disconnected")
