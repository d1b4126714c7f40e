"""Runs and answers."""

from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import ConfigDict, Field, model_validator

from threadkeep.api.schemas.common import Body, Checkpoint, Reply, Usage
from threadkeep.runs.records import RunStatus, Strategy
from threadkeep.wire import Json

StreamMode = Literal[
    "values",
    "updates",
    "messages-tuple",
    "messages",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
    "events",
    "lifecycle",
]


class Config(Body):
    model_config = ConfigDict(extra="allow")

    configurable: Json = Field({})
    tags: list[str] | None = None
    metadata: Json | None = None
    recursion_limit: int | None = Field(None, ge=1)
    max_concurrency: int | None = Field(None, ge=1)
    run_name: str | None = None


class SendTo(Body):
    node: str
    input: Any = None


class Steering(Body):
    update: Json | list[tuple[str, Any]] | None = None
    """Written to the state before the graph goes on."""
    goto: str | SendTo | list[str | SendTo] | None = None
    """Nodes to run next."""

    def steering(self) -> Json:
        return {name: value for name, value in self.model_dump(include={"update", "goto"}).items() if value}


class Command(Steering):
    resume: Any = None
    """The answer to the pending interrupt, or an object that maps interrupt ids to answers."""

    @property
    def answers(self) -> bool:
        # Some clients spell out every field, so beside `update` or `goto` a null is no answer.
        return self.resume is not None or ("resume" in self.model_fields_set and not self.steering())


class Streaming(Body):
    stream_mode: StreamMode | list[StreamMode] = Field(["values"])
    stream_subgraphs: bool = False

    def streaming(self) -> Json:
        modes = [self.stream_mode] if isinstance(self.stream_mode, str) else self.stream_mode
        return {"stream_mode": modes or ["values"], "stream_subgraphs": self.stream_subgraphs}


class RunCreate(Streaming):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"assistant_id": "notes", "input": {"messages": [{"role": "user", "content": "Hello"}]}}
            ]
        }
    )

    assistant_id: str
    """An assistant's id, or the name of an agent or a graph."""
    input: Any = None
    """Absent, the graph continues from where it stopped."""
    command: Command | None = None
    metadata: Json = Field({})
    config: Config | None = None
    context: Json | None = None
    checkpoint: Checkpoint | None = None
    """Fork from this checkpoint. With an answer, it must be the thread's current one."""
    checkpoint_id: str | None = None
    interrupt_before: Literal["*"] | list[str] | None = None
    interrupt_after: Literal["*"] | list[str] | None = None
    multitask_strategy: Strategy = "enqueue"
    """What to do if the thread is busy."""
    durability: Literal["sync", "async", "exit"] | None = None
    """`sync`, the default, stores each step before the next one starts."""
    checkpoint_during: bool | None = Field(None, exclude=True)
    """The older spelling: false is `durability: exit`."""
    if_not_exists: Literal["reject", "create"] = "reject"
    after_seconds: float = Field(0, ge=0, le=10 * 365 * 86400)
    on_disconnect: Literal["continue", "cancel"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    """What becomes of the thread of a stateless run."""
    webhook: str | None = None

    @model_validator(mode="after")
    def _one_thing_to_do(self) -> Self:
        if self.command and not (self.command.answers or self.command.steering()):
            raise ValueError("`command` needs `resume`, `update` or `goto`")
        if self.command and self.input not in (None, {}):
            raise ValueError("send `input` or `command`, not both")
        if self.command and self.command.answers and self.after_seconds:
            raise ValueError("an answer can't be delayed with `after_seconds`")
        return self

    def stored(self) -> Json:
        """As the run stores them."""
        configurable = self.config.configurable if self.config else {}
        checkpoint = self.checkpoint.configurable() if self.checkpoint else {}
        if checkpoint_id := self.checkpoint_id or configurable.get("checkpoint_id"):
            checkpoint.setdefault("checkpoint_id", str(checkpoint_id))
        given = {
            "input": None if self.command else self.input,
            "command": (self.command and self.command.steering()) or None,
            "config": self.config
            and self.config.model_dump(exclude_none=True, exclude={"configurable"})
            | {"configurable": configurable},
            "context": self.context,
            "checkpoint": checkpoint or None,
            "interrupt_before": self.interrupt_before,
            "interrupt_after": self.interrupt_after,
            "durability": self.durability or ("exit" if self.checkpoint_during is False else None),
            "webhook": self.webhook,
        }
        return {name: value for name, value in given.items() if value is not None} | self.streaming()


class Resume(Steering, Streaming):
    model_config = ConfigDict(json_schema_extra={"examples": [{"resume": {"type": "approve"}}]})

    resume: Any
    """Any JSON value. Without `interrupt_id`, an object keyed by interrupt ids answers each of them."""
    interrupt_id: str | None = None
    approval_id: int | None = None
    """Refuse the answer unless this very entry of the inbox is the pending one."""
    checkpoint_id: str | None = None
    """Refuse the answer unless the thread is still at this checkpoint."""
    stream_mode: StreamMode | list[StreamMode] = Field([])
    """Unset, the same as the run that paused."""
    metadata: Json = Field({})

    def stored(self) -> Json:
        given = {
            "command": self.steering(),
            "checkpoint": self.checkpoint_id and {"checkpoint_id": self.checkpoint_id},
        }
        return {name: value for name, value in given.items() if value} | (
            self.streaming() if self.stream_mode else {}
        )


class RunError(Reply):
    error: str
    """The exception's type."""
    message: str


class Run(Reply):  # type: ignore[no-redef]  # mypy's plugin gives __init__ a `kwargs` of its own
    run_id: UUID
    thread_id: UUID
    assistant_id: UUID
    graph_id: str
    graph_version: str
    created_at: datetime
    updated_at: datetime
    status: RunStatus
    """A run that paused on an interrupt is a `success`; `interrupted` means cancelled."""
    metadata: Json
    multitask_strategy: Strategy
    kwargs: Json
    """Without the settings whose names suggest a secret."""
    attempt: int
    cancel_reason: str | None
    error: RunError | None
    usage: Usage
