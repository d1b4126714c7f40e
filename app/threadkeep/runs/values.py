"""What goes into and comes out of the run lifecycle."""

from dataclasses import dataclass, field
from typing import Any, Protocol
from uuid import UUID, uuid4

from threadkeep.checkpoints.packing import Packed
from threadkeep.checkpoints.savers import Head
from threadkeep.db.rows import Rows
from threadkeep.events.log import Event
from threadkeep.runs.records import Run, RunError, RunStatus, Strategy
from threadkeep.threads.interrupts import Question


@dataclass(frozen=True)
class Idempotency:
    key: str
    request_digest: str


@dataclass(frozen=True)
class NewRun:
    assistant_id: UUID
    graph_id: str
    graph_version: str
    kwargs: dict[str, Any]
    created_by: str | None
    acting_for: dict[str, Any] | None
    metadata: dict[str, Any] = field(default_factory=dict)
    multitask_strategy: Strategy = "enqueue"
    after_seconds: float = 0
    answers: dict[str, Any] | None = None
    idempotency: Idempotency | None = None
    run_id: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class Attempt:
    """One worker's turn at a run. `job_id` is its fence."""

    run: Run
    job_id: int
    last_event: int
    head: Head
    thread_cut_short: bool


@dataclass(frozen=True)
class Outcome:
    status: RunStatus
    error: RunError | None = None
    state: Packed | None = None
    """None leaves the thread's state as it was."""
    checkpoint_id: str | None = None
    graph_version: str | None = None
    paused: bool = False
    questions: list[Question] = field(default_factory=list)
    answer_refused: bool = False
    """Whether the run's answers were refused or never reached the graph, which is then still asking."""
    asked_live: bool = False
    """Whether a live question may still be open."""
    usage: dict[str, int] = field(default_factory=dict)
    rows: Rows = field(default_factory=Rows)
    """Checkpoint writes that must be stored with the outcome or not at all."""
    events: list[Event] = field(default_factory=list)
    """Likewise. Whoever sees an interrupt among them can answer it at once."""


class LocalWorker(Protocol):
    """The worker of this process, to which runs are handed without a trip through the database."""

    @property
    def free_worker_id(self) -> int | None:
        """None while it is full or draining."""

    def start(self, attempt: Attempt) -> None: ...

    def check_for_cancels(self) -> None: ...
