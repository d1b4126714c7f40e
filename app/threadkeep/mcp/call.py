"""One call to a tool, with what ties it to the run that made it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from threadkeep.graphs.scope import RunScope
from threadkeep.mcp.server_log import Allowance

IDEMPOTENCY_KEY = "threadkeep/idempotency-key"


@dataclass(eq=False)
class McpCall:
    server: str
    remote_name: str
    name: str
    """The tool's name for the model."""
    arguments: dict[str, Any]
    tool_call_id: str | None
    idempotency_key: str | None
    scope: RunScope | None
    write: Callable[[Any], None] | None
    """Writes to the run's `custom` stream."""
    pause_guard: Callable[[], AbstractContextManager[object]] | None
    """Stops the clock of the guard that times this call, if one does."""

    context: Context = field(default_factory=copy_context)
    clock: asyncio.Timeout | None = None
    in_flight: bool = False
    """It may have reached the server."""
    pauses: int = 0
    _seconds_left: float | None = None
    # Every report is stored with the run's events.
    _reports: Allowance = field(default_factory=lambda: Allowance(burst=100, per_second=10))

    @property
    def run_id(self) -> UUID | None:
        return self.scope.run_id if self.scope else None

    def params(self, progress_token: int) -> dict[str, Any]:
        meta: dict[str, Any] = {"progressToken": progress_token}
        if self.idempotency_key is not None:
            meta[IDEMPOTENCY_KEY] = self.idempotency_key
        return {"name": self.remote_name, "arguments": self.arguments, "_meta": meta}

    def report_progress(self, params: dict[str, Any]) -> None:
        if self.write is None or not self._reports.take():
            return
        event = {
            "type": "tool_progress",
            "server": self.server,
            "tool": self.name,
            "tool_call_id": self.tool_call_id,
            **{key: params.get(key) for key in ("progress", "total", "message")},
        }
        # LangGraph's writer finds its namespace in the calling context.
        self.context.run(self.write, event)

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        """Stop the call's clocks."""
        now = asyncio.get_running_loop().time
        if self.clock and not self.clock.expired() and (deadline := self.clock.when()) is not None:
            self._seconds_left = deadline - now()
            self.clock.reschedule(None)
        self.pauses += 1
        try:
            with (self.pause_guard or nullcontext)():
                yield
        finally:
            self.pauses -= 1
            if self.clock and self._seconds_left is not None and not self.pauses:
                self.clock.reschedule(now() + self._seconds_left)
                self._seconds_left = None
