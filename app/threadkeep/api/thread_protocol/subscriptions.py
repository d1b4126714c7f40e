"""The subscriptions of one connection. One reader feeds them all, so that their events stay in order."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Annotated
from uuid import UUID

from pydantic import Field

from threadkeep.api.models import Body
from threadkeep.api.routing import Call
from threadkeep.api.sizes import Few
from threadkeep.api.sse import MAX_CHUNK_BYTES
from threadkeep.api.thread_protocol import encoder
from threadkeep.api.thread_protocol.encoder import GAP, STRIDE, Cancelled, Outgoing, seq_through
from threadkeep.db.pool import until_available
from threadkeep.events.log import Event
from threadkeep.runs.following import Ended, Gap, RunFollower

Rendered = tuple[Outgoing | None, bytes]
"""An event and its JSON. None stands for a gap."""

Count = Annotated[int, Field(ge=0, le=2**53)]
Channel = Annotated[
    str, Field(pattern="^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$")
]


_PYTHON = re.compile("python|langgraph-sdk-py", re.IGNORECASE)
# Clients watch for a run's pause or end on a connection of its own, and stop reading their other one when it
# comes. This lets the other one deliver first.
_WATCHER_CHANNELS = {"lifecycle", "input"}
_WATCHER_DELAY = 0.25


class Subscribe(Body):
    channels: list[Channel] = Field(min_length=1, max_length=100)
    namespaces: list[Few[str]] = Field([], max_length=1000, fail_fast=True)
    """Only events at or below one of these."""
    depth: Count | None = None
    """And no more than this many levels below it."""
    since: Count | None = None
    """Replay the events with a higher `seq`. Unset, the replay starts with the thread's latest run."""

    def wants(self, event: Outgoing) -> bool:
        channel, namespace = event.envelope.channel, event.envelope.namespace
        return (
            (event.seq is None or event.seq > (self.since or 0))
            and (channel in self.channels or channel.partition(":")[0] in self.channels)
            and any(self._is_under(namespace, prefix) for prefix in self.namespaces or [[]])
        )

    def _is_under(self, namespace: list[str], prefix: list[str]) -> bool:
        below = len(namespace) - len(prefix)
        if below < 0 or (self.depth is not None and below > self.depth):
            return False
        # A part is `node:task`. A node's name alone stands for all of its tasks.
        return all(
            given in (part, part.partition(":")[0]) for given, part in zip(prefix, namespace, strict=False)
        )


class Subscriptions:
    def __init__(self, call: Call, thread_id: UUID) -> None:
        self.by_id: dict[str, Subscribe] = {}
        self.follow = partial(call.service.runs.follow_thread, call.caller, thread_id)
        """Raises NotFound for another user's thread."""
        # The Python SDK waits for ever after `interrupted`. The React hook shows `failed` as an error.
        is_python = _PYTHON.search(call.request.headers.get("user-agent", ""))
        self._cancelled_as: Cancelled = "failed" if is_python else "interrupted"

    async def add(self, key: str, subscription: Subscribe) -> None:
        follower = await self.follow()
        if subscription.since is None:
            # Clients subscribe only after they have started a run.
            subscription.since = seq_through(await follower.before_latest_run())
        self.by_id[key] = subscription

    async def chunks(self) -> AsyncIterator[list[Rendered]]:
        """For the subscriptions that there are now. Ends only by raising: Unavailable, or a refusal."""
        subscriptions = dict(self.by_id)
        only_watches = all(_WATCHER_CHANNELS.issuperset(one.channels) for one in subscriptions.values())
        async for events in self._events(min(one.since or 0 for one in subscriptions.values())):
            if isinstance(events, Gap):
                yield [(None, GAP)]
                continue
            current = [one for key, one in subscriptions.items() if key in self.by_id]
            wanted = [event for event in events if any(one.wants(event) for one in current)]
            if only_watches and wanted and wanted[-1].ends_run:
                await asyncio.sleep(_WATCHER_DELAY)
            chunk: list[Rendered] = []
            size = 0
            for event in wanted:
                chunk.append((event, await event.json()))
                size += len(chunk[-1][1])
                if size > MAX_CHUNK_BYTES or event is wanted[-1]:
                    yield chunk
                    chunk, size = [], 0
            for one in current:
                one.since = max([one.since or 0, *(event.seq or 0 for event in events[-1:])])

    async def _events(self, since: int) -> AsyncIterator[list[Outgoing] | Gap]:
        async for run in (await until_available(self.follow)).runs(since // STRIDE):
            if isinstance(run, UUID):
                yield list(encoder.of_deletion(run, self._cancelled_as))
            elif run is not None:
                # An attempt's first logged event is told as two, and `since` may lie between them.
                async for item in run.events((since - 1) // STRIDE):
                    yield item if isinstance(item, Gap) else list(await self._encoded(run, item))

    async def _encoded(self, follower: RunFollower, item: list[Event] | Ended) -> Iterator[Outgoing]:
        if not isinstance(item, Ended):
            return encoder.of_events(follower, item)
        if item.run is None or item.run.cancel_action == "rollback":
            return encoder.of_deletion(follower.run.run_id, self._cancelled_as)
        paused = item.run.status == "success" and await follower.left_thread_paused(item.run)
        return encoder.of_end(item.run, self._cancelled_as, at_breakpoint=paused)
