"""One run as notices. Its end is read from its record, so it is told however it came about."""

import time
from collections.abc import Iterator
from typing import Any, Literal
from uuid import UUID

import orjson

from threadkeep.events.envelope import FLAG, MARK, Envelope, envelope_of
from threadkeep.events.log import Event
from threadkeep.protocol.notices import STRIDE, Notice
from threadkeep.runs.follow import EventRenderer
from threadkeep.runs.records import Run

Cancelled = Literal["interrupted", "failed"]
"""The protocol has no status for a cancelled run."""

_Told = tuple[str, dict[str, Any]]

_LIKE_CHANNELS = ("values", "updates")


def of_events(run: Run, renderer: EventRenderer, events: list[Event]) -> Iterator[Notice]:
    now = _timestamp(run)
    for event in events:
        if event.name.startswith(MARK):
            yield Notice(run.run_id, event.id * STRIDE, envelope_of(event.name), (renderer, event))
        elif event.name == "metadata":
            # One for each attempt. At the second, clients drop what the first streamed and didn't store.
            told: list[_Told] = [("lifecycle", {"event": "running", "graph_name": run.graph_id})]
            if run.answers and orjson.loads(event.data)["attempt"] == 1:
                told.append(("input.answered", {"interrupt_ids": list(run.answers)}))
            yield from _numbered(run.run_id, event.id * STRIDE, now, told)
        elif not run.kwargs.get(FLAG):
            mode, *namespace = event.name.split("|")
            if mode in _LIKE_CHANNELS:
                yield Notice(run.run_id, event.id * STRIDE, Envelope(mode, namespace, now), (renderer, event))


def of_end(run: Run, cancelled_as: Cancelled, *, at_breakpoint: bool) -> Iterator[Notice]:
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
    first = run.last_event * STRIDE + 2 if run.last_event and run.last_event != run.events_after else None
    return _numbered(run.run_id, first, _timestamp(run), told)


def of_deletion(run_id: UUID, cancelled_as: Cancelled) -> Iterator[Notice]:
    end = _cancellation(cancelled_as, "The run was rolled back, or its thread was deleted.")
    return _numbered(run_id, None, int(time.time() * 1000), [("lifecycle", end)])


def _cancellation(event: Cancelled, why: str) -> dict[str, Any]:
    return {"event": event, "cancelled": True, "error": why}


def _request(interrupt: dict[str, Any]) -> _Told:
    # The JS client reads `payload`, the Python one `value`.
    data = {"interrupt_id": interrupt["id"], "payload": interrupt["value"], "value": interrupt["value"]}
    if "response_schema" in interrupt:
        data["response_schema"] = interrupt["response_schema"]
    return "input.requested", data


def _numbered(run_id: UUID, first: int | None, timestamp: int, told: list[_Told]) -> Iterator[Notice]:
    for index, (method, data) in enumerate(told):
        seq = None if first is None else first + index
        yield Notice(run_id, seq, Envelope(method.partition(".")[0], [], timestamp), data, method)


def _timestamp(run: Run) -> int:
    return int((run.updated_at.timestamp() if run.finished else time.time()) * 1000)
