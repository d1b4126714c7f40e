"""One call to an MCP tool, with what ties it to the run that made it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from threadkeep.graphs.scope import RunScope
from threadkeep.pacing import PausableTimeout, TokenBucket

IDEMPOTENCY_KEY = "threadkeep/idempotency-key"
USER = "threadkeep/user"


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
    timeout: PausableTimeout = field(default_factory=lambda: PausableTimeout(None))
    sends_user: bool = False
    in_flight: bool = False
    """It may have reached the server."""
    rounds: int = 0
    """How often the server has answered it by asking for input."""
    continuation: dict[str, Any] = field(default_factory=dict)
    """What goes back for the last of those."""
    # Every report is stored with the run's events.
    _reports: TokenBucket = field(default_factory=lambda: TokenBucket(burst=100, per_second=10))

    @property
    def run_id(self) -> UUID | None:
        return self.scope.run_id if self.scope else None

    def params(self, progress_token: int) -> dict[str, Any]:
        meta: dict[str, Any] = {"progressToken": progress_token}
        if self.idempotency_key is not None:
            meta[IDEMPOTENCY_KEY] = self.idempotency_key
        if self.sends_user and self.scope and self.scope.requester is not None:
            meta[USER] = self.scope.requester
        return {"name": self.remote_name, "arguments": self.arguments, "_meta": meta, **self.continuation}

    def report_progress(self, params: dict[str, Any]) -> None:
        if self.write is None or not self._reports.take_up_to(1):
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
        """Stop the call's own timeout, and its guard's."""
        with self.timeout.paused(), (self.pause_guard or nullcontext)():
            yield
