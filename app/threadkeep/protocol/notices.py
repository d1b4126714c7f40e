"""What a subscription sends, and how it is numbered and filtered."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

import orjson

from threadkeep import wire
from threadkeep.events.envelope import Envelope
from threadkeep.events.log import Event
from threadkeep.runs.follow import EventRenderer

STRIDE = 1000
"""`seq` is a logged event's id times this. The numbers between go to what the run's record tells."""

GAP = wire.dumps({"type": "gap", "reason": "expired"})


def seq_through(event_id: int) -> int:
    """The `since` that leaves out this event and all that hangs on it."""
    return event_id * STRIDE + STRIDE - 1 if event_id else 0


@dataclass(slots=True)
class Notice:
    """An event that hasn't been rendered yet, since most subscriptions leave out the costly ones."""

    run_id: UUID
    seq: int | None
    """None for the end of a run that has no place in the log."""
    envelope: Envelope
    source: tuple[EventRenderer, Event] | dict[str, Any]
    method: str | None = None

    @property
    def ends_run(self) -> bool:
        event = self.source.get("event") if isinstance(self.source, dict) else None
        return event in ("completed", "failed", "interrupted")

    async def json(self) -> bytes:
        envelope, data = self.envelope, await self._data()
        if data is None:
            return GAP
        if envelope.within is not None:
            data = {**envelope.within[0], envelope.within[1]: data}
        params = {"namespace": envelope.namespace, "timestamp": envelope.timestamp, "data": data}
        if envelope.node is not None:
            params["node"] = envelope.node
        # The JS client learns which run an event belongs to from this form of id.
        place = self.seq or "end"
        event = {"type": "event", "event_id": f"synth:{self.run_id}:{place}"}
        numbered = event if self.seq is None else {**event, "seq": self.seq}
        method = self.method or envelope.channel.partition(":")[0]
        return wire.dumps({**numbered, "method": method, "params": params})

    async def _data(self) -> Any:
        if isinstance(self.source, dict):
            return self.source
        renderer, event = self.source
        data = await renderer.data(event)
        return None if data is None else orjson.Fragment(data)


@dataclass(frozen=True)
class Filter:
    channels: frozenset[str]
    prefixes: list[list[str]]
    depth: int | None

    def wants(self, envelope: Envelope) -> bool:
        if envelope.channel not in self.channels and envelope.channel.partition(":")[0] not in self.channels:
            return False
        return any(self._is_under(envelope.namespace, prefix) for prefix in self.prefixes or [[]])

    def _is_under(self, namespace: list[str], prefix: list[str]) -> bool:
        below = len(namespace) - len(prefix)
        if below < 0 or (self.depth is not None and below > self.depth):
            return False
        # A part is `node:task`. A node's name alone stands for all of its tasks.
        return all(
            given in (part, part.partition(":")[0]) for given, part in zip(prefix, namespace, strict=False)
        )
