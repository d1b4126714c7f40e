"""What happened in one turn of a thread. A replayed turn is read into the same types, to be compared."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from langchain_core.messages import AIMessage, ToolMessage

from threadkeep.secrets import HIDDEN
from threadkeep.tools.ledger import Entry, Reason
from threadkeep.tools.results import outcome_in
from threadkeep.wire import Json

Outcome = Literal["open", "ran", "failed", "withheld", "refused", "rejected", "responded"]

_OUTCOMES: dict[str, Outcome] = {
    "ok": "ran",
    "bad_output": "withheld",
    "rejected": "rejected",
    "responded": "responded",
    **dict.fromkeys(("failed", "timed_out", "unknown"), "failed"),
}

Place = tuple[str, ...]
"""The nodes around something, from the root graph inwards, as far as they are known."""


@dataclass
class Review:
    """A call's wait for approval."""

    terms: Json | None = None
    """Who could decide. None if the record no longer says."""
    reasons: list[Reason] = field(default_factory=list)
    decision: Json | None = None


@dataclass(frozen=True)
class TaskWrites:
    """All that a task wrote beside a call's result, from which a tool's Command can be made again."""

    update: Json
    goto: list[Any]
    is_the_parents: bool


@dataclass(eq=False)
class Call:
    name: str
    args: Json | None
    """None only in the ledger entries of an earlier release."""
    call_id: str | None
    namespace: str
    round: int
    """Calls of one round were made side by side."""
    within: list["Call"]
    """The calls whose tools may have made this one, as a subagent's tool does."""
    message: ToolMessage | None = None
    entry: Entry | None = None
    review: Review | None = None
    writes: TaskWrites | None = None
    task_id: str | None = None
    """Of the task that stored its result."""
    is_effect: bool = False
    """Whether it stands for a function that was given to `once`."""

    @property
    def outcome(self) -> Outcome:
        if self.is_effect and self.entry and self.entry.finished:
            return "failed" if self.entry.result.get("error") else "ran"
        if self.message is None:
            return "ran" if self.entry and self.entry.finished else "open"
        decided = self.review and self.review.decision and self.review.decision.get("type")
        if decided in ("reject", "respond"):
            return "rejected" if decided == "reject" else "responded"
        return _OUTCOMES.get(outcome_in(self.message), "refused")

    @property
    def has_a_result(self) -> bool:
        """Whether its tool ran, and the record has what came of that."""
        return self.outcome in ("ran", "failed", "withheld") or bool(self.entry and self.entry.error)

    @property
    def as_run(self) -> tuple[str, Json | None]:
        """Its name and arguments, after any edit by a reviewer or by the graph's code."""
        match self.review and self.review.decision:
            case {"type": "edit", "edited_action": {"name": str(name), "args": dict(args)}}:
                return name, args
        return self.name, self.entry.args if self.entry and self.entry.args is not None else self.args


def hidden_like(recorded: Any, value: Any) -> Any:
    """The value, hidden wherever the recorded one has a secret hidden, so that the two can be compared."""
    if isinstance(recorded, dict) and isinstance(value, dict):
        return {key: hidden_like(recorded.get(key), item) for key, item in value.items()}
    if isinstance(recorded, list) and isinstance(value, list) and len(recorded) == len(value):
        return list(map(hidden_like, recorded, value))
    return recorded if _is_hidden(recorded) else value


def has_hidden(recorded: Any) -> bool:
    if isinstance(recorded, dict | list):
        return any(map(has_hidden, recorded.values() if isinstance(recorded, dict) else recorded))
    return _is_hidden(recorded)


def _is_hidden(value: Any) -> bool:
    """An export's mask is as long as the secret."""
    return isinstance(value, str) and value.startswith(HIDDEN) and not value.strip("*")


@dataclass(eq=False)
class Question:
    """One `interrupt()` of the graph's own."""

    task_id: str
    within: list[Call]
    value: Any = None
    is_known: bool = False
    """A checkpoint keeps all of a task's answers, but only its last question."""
    answer: Any = None
    is_answered: bool = False


@dataclass(eq=False)
class Reply:
    message: AIMessage
    namespace: str
    round: int
    place: Place
    cue: str | None
    """The text of the message that it followed."""
    within: list[Call]
    is_a_guess: bool = False
    """Whether it is only the one text that a node wrote, which may have come from a model."""


@dataclass(eq=False)
class Turn:
    """From an input, or an edit of the state, to the next."""

    start: str | None
    """The checkpoint that it goes on from."""
    input: Any
    at: datetime
    metadata: Json
    """Of its first checkpoint."""
    first_step: str
    calls: list[Call] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    steps: int = 0
    is_whole: bool = True
    """False if it ends before its graph did: paused, cancelled or failed."""
    has_steps: bool = True
    """False if only its messages were kept, as after a prune."""
