"""The interface through which code inside a running graph reaches the server that hosts it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar
from uuid import UUID

from threadkeep.db.pool import Connection
from threadkeep.db.rows import Sink

T = TypeVar("T")

CONFIG_KEY_IDEMPOTENCY = "__threadkeep_idempotency_key"
"""The guarded call's key in `configurable`, under a name that no caller can set."""


class RunScope(Protocol):
    @property
    def thread_id(self) -> UUID: ...

    @property
    def run_id(self) -> UUID: ...

    @property
    def user(self) -> Any:
        """Whom the run acts for. None without auth."""

    @property
    def requester(self) -> str | None:
        """That user's name."""

    @property
    def setting(self) -> Any:
        """What the graph's code can see of the request, beside its input. A decision holds only in this."""

    @property
    def sink(self) -> Sink:
        """For rows that are fenced in the same way, and share a commit with other runs."""

    def stores(self, namespace: str) -> bool:
        """Whether the graph that runs under this namespace has checkpoints."""

    def is_fresh(self, checkpoint_id: str) -> bool:
        """Whether this attempt has made the checkpoint from new input, so that its calls are new too."""

    async def fenced(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """Run `work` in one transaction, provided that this worker still holds the run.

        Raises Superseded if it doesn't. While the database is down this waits and runs `work` again,
        even after a commit whose reply was lost, so `work` must be safe to repeat.
        """

    async def read(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        """As `fenced`, for what writes nothing. It sees all that the run has stored, in one round trip."""

    async def ask(self, question: Any, response_schema: dict[str, Any] | None, seconds: float) -> Any:
        """Put a question in the approvals inbox and wait for its answer, while the run stays running.

        For work that can't be unwound and replayed as `interrupt()` needs. Raises TimeoutError.
        """


current_scope: ContextVar[RunScope | None] = ContextVar("threadkeep_scope", default=None)
"""None outside a server, as in a notebook."""
