"""What a worker is given to execute a run, and what it gives back."""

from dataclasses import dataclass, field
from typing import Protocol

from threadkeep.approvals.records import Question
from threadkeep.checkpoints.packing import OutputKeys, Packed
from threadkeep.checkpoints.savers import Head
from threadkeep.db.rows import Rows
from threadkeep.events.log import Event
from threadkeep.runs.records import Run, RunError
from threadkeep.runs.statuses import RunStatus
from threadkeep.usage.totals import Usage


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
    """How an attempt ended, and what is to be stored with that."""

    status: RunStatus
    error: RunError | None = None
    state: Packed | None = None
    """None leaves the thread's state as it was."""
    output_keys: OutputKeys | None = None
    checkpoint_id: str | None = None
    graph_version: str | None = None
    may_roll_back: bool = True
    """False where undoing the run would let its steps be taken again, in a graph that allows no replay."""
    paused: bool = False
    questions: list[Question] = field(default_factory=list)
    answer_refused: bool = False
    """Whether the run's answers were refused or never reached the graph, which is then still asking."""
    asked_live: bool = False
    """Whether a live question may still be open."""
    usage: Usage = field(default_factory=lambda: Usage())
    rows: Rows = field(default_factory=Rows)
    """Checkpoint writes that must be stored with the outcome or not at all."""
    events: list[Event] = field(default_factory=list)
    """Likewise. Whoever sees an interrupt among them can answer it at once."""


class LocalWorker(Protocol):
    """The worker of this process, to which runs are handed without a trip through the database."""

    def reserve(self) -> int | None:
        """Set a place aside for one run, until `release`. Returns the worker's id, or None if it is full."""

    def release(self) -> None: ...

    def start(self, attempt: Attempt) -> None: ...

    def check_for_cancels(self) -> None: ...
