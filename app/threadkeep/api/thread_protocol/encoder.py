"""Turns a run's logged events, and its record, into the protocol's events, and numbers them.

A run's end is read from its record, so that it is told however it came about.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

import orjson

from threadkeep import wire
from threadkeep.events.envelope import MARK, Envelope, envelope_of
from threadkeep.events.log import Event
from threadkeep.runs.following import RunFollower
from threadkeep.runs.records import Run
from threadkeep.wire import Json

STRIDE = 1000
"""`seq` is a logged event's id times this. The numbers between go to what the run's record tells."""
GAP = wire.dumps({"type": "gap", "reason": "expired"})


Cancelled = Literal["interrupted", "failed"]
"""The protocol has no status for a cancelled run."""
_Told = tuple[str, Json]
_LIKE_CHANNELS = ("values", "updates")


def seq_through(event_id: int) -> int:
    """The `since` that leaves out this event and all that hangs on it."""
    return event_id * STRIDE + STRIDE - 1 if event_id else 0


@dataclass(slots=True)
class Outgoing:
    """An event that hasn't been rendered yet, since most subscriptions leave out the costly ones."""

    run_id: UUID
    seq: int | None
    """None for the end of a run that has no place in the log."""
    envelope: Envelope
    source: tuple[RunFollower, Event] | Json
    method: str | None = None

    @property
    def name(self) -> str:
        return self.method or self.envelope.channel.partition(":")[0]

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
        return wire.dumps({**numbered, "method": self.name, "params": params})

    async def _data(self) -> Any:
        if isinstance(self.source, dict):
            return self.source
        follower, event = self.source
        data = await follower.data(event)
        return None if data is None else orjson.Fragment(data)


def of_events(follower: RunFollower, events: list[Event]) -> Iterator[Outgoing]:
    run = follower.run
    now = _timestamp(run)
    for event in events:
        if event.name.startswith(MARK):
            yield Outgoing(run.run_id, event.id * STRIDE, envelope_of(event.name), (follower, event))
        elif event.name == "metadata":
            # One for each attempt. At the second, clients drop what the first streamed and didn't store.
            told: list[_Told] = [("lifecycle", {"event": "running", "graph_name": run.graph_id})]
            if run.answers and orjson.loads(event.data)["attempt"] == 1:
                told.append(("input.answered", {"interrupt_ids": list(run.answers)}))
            yield from _numbered(run.run_id, event.id * STRIDE, now, told)
        elif not run.spec.thread_protocol:
            mode, *namespace = event.name.split("|")
            if mode in _LIKE_CHANNELS:
                yield Outgoing(
                    run.run_id, event.id * STRIDE, Envelope(mode, namespace, now), (follower, event)
                )


def of_end(run: Run, cancelled_as: Cancelled, *, at_breakpoint: bool) -> Iterator[Outgoing]:
    state = run.output["rest"] if run.output and run.status == "success" else None
    asked = state.get("__interrupt__", []) if isinstance(state, dict) else []
    if run.status == "interrupted":
        end = _cancellation(cancelled_as, "The run was cancelled.")
    elif run.status != "success":
        error = run.error or {"error": "Error", "message": "The run failed."}
        end = {"event": "failed", "error": f"{error['error']}: {error['message']}"}
    else:
        end = {"event": "interrupted" if asked or at_breakpoint else "completed"}
    told = [*map(_request, asked), ("lifecycle", {**end, "graph_name": run.graph_id})]
    first = run.last_event * STRIDE + 2 if run.last_event and run.has_events else None
    return _numbered(run.run_id, first, _timestamp(run), told)


def of_deletion(run_id: UUID, cancelled_as: Cancelled) -> Iterator[Outgoing]:
    end = _cancellation(cancelled_as, "The run was rolled back, or its thread was deleted.")
    return _numbered(run_id, None, int(time.time() * 1000), [("lifecycle", end)])


def _cancellation(event: Cancelled, why: str) -> Json:
    return {"event": event, "cancelled": True, "error": why}


def _request(interrupt: Json) -> _Told:
    # The JS client reads `payload`, the Python one `value`.
    data = {"interrupt_id": interrupt["id"], "payload": interrupt["value"], "value": interrupt["value"]}
    if "response_schema" in interrupt:
        data["response_schema"] = interrupt["response_schema"]
    return "input.requested", data


def _numbered(run_id: UUID, first: int | None, timestamp: int, told: list[_Told]) -> Iterator[Outgoing]:
    for index, (method, data) in enumerate(told):
        seq = None if first is None else first + index
        yield Outgoing(run_id, seq, Envelope(method.partition(".")[0], [], timestamp), data, method)


def _timestamp(run: Run) -> int:
    return int((run.updated_at.timestamp() if run.finished else time.time()) * 1000)
