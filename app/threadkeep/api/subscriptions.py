"""The subscriptions of one connection, fed by one reader so that their events stay in order."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from uuid import UUID

from threadkeep.api.schemas.protocol import Subscribe
from threadkeep.api.services import Call
from threadkeep.errors import NotFound
from threadkeep.protocol.follow import ThreadFollower, before_latest_run
from threadkeep.protocol.notices import GAP, Filter, Notice
from threadkeep.protocol.telling import Cancelled
from threadkeep.runs.follow import Gap
from threadkeep.runs.records import Run
from threadkeep.threads import records

Rendered = tuple[Notice | None, bytes]

_PYTHON = re.compile("python|langgraph-sdk-py", re.IGNORECASE)
_MAX_CHUNK_BYTES = 256 * 1024
# Clients watch for a run's pause or end on a connection of its own, and stop reading their other one when it
# comes. This lets the other one deliver first.
_WATCHER_CHANNELS = {"lifecycle", "input"}
_WATCHER_DELAY = 0.25


@dataclass
class Subscription:
    filter: Filter
    since: int


class Subscriptions:
    def __init__(self, call: Call, thread_id: UUID) -> None:
        self._call = call
        self._thread_id = thread_id
        self.by_id: dict[str, Subscription] = {}

    async def check_thread(self) -> None:
        """Raises NotFound for another's thread. One that doesn't exist yet can be waited for."""
        async with self._call.services.db.connection() as conn:
            exists = await records.find(conn, self._thread_id) is not None
        if exists:
            await self._call.readable_thread(self._thread_id)

    async def add(self, key: str, body: Subscribe) -> None:
        await self.check_thread()
        since = body.since
        if since is None:
            since = await before_latest_run(self._call.services.db, self._thread_id)
        self.by_id[key] = Subscription(body.filter(), since)

    async def chunks(self) -> AsyncIterator[list[Rendered]]:
        """For the subscriptions that there are now. Ends only by raising: Unavailable, or a refusal."""
        services, subscriptions = self._call.services, dict(self.by_id)
        only_watches = all(one.filter.channels <= _WATCHER_CHANNELS for one in subscriptions.values())
        follower = ThreadFollower(
            services.db, services.feed, self._thread_id, self._read_run, self._cancelled_as()
        )
        async for item in follower.notices(min(one.since for one in subscriptions.values())):
            if isinstance(item, Gap):
                yield [(None, GAP)]
                continue
            current = [one for key, one in subscriptions.items() if key in self.by_id]
            wanted = [notice for notice in item if any(_is_for(one, notice) for one in current)]
            if only_watches and wanted and wanted[-1].ends_run:
                await asyncio.sleep(_WATCHER_DELAY)
            chunk: list[Rendered] = []
            size = 0
            for notice in wanted:
                chunk.append((notice, await notice.json()))
                size += len(chunk[-1][1])
                if size > _MAX_CHUNK_BYTES or notice is wanted[-1]:
                    yield chunk
                    chunk, size = [], 0
            for one in current:
                one.since = max([one.since, *(notice.seq or 0 for notice in item[-1:])])

    def _cancelled_as(self) -> Cancelled:
        """The Python SDK waits for ever after `interrupted`. The React hook shows `failed` as an error."""
        return "failed" if _PYTHON.search(self._call.request.headers.get("user-agent", "")) else "interrupted"

    async def _read_run(self, run_id: UUID) -> Run | None:
        try:
            return await self._call.readable_run(self._thread_id, run_id)
        except NotFound:
            await self.check_thread()
            return None


def _is_for(subscription: Subscription, notice: Notice) -> bool:
    is_new = notice.seq is None or notice.seq > subscription.since
    return is_new and subscription.filter.wants(notice.envelope)
