"""The bodies that ask for a run or answer an interrupt, and the RunRequest that each stands for."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self, cast

from fastapi import Header
from pydantic import ConfigDict, Field, model_validator

from threadkeep.api.models import Body, CheckpointBody
from threadkeep.api.sizes import FEW_MESSAGES, Attached, Few, FewKeys, StateValues, few_settings
from threadkeep.approvals.answers import Answer
from threadkeep.runs.spec import (
    CheckpointRef,
    Durability,
    Idempotency,
    RunRequest,
    RunSpec,
    Steering,
    Strategy,
    digest_of,
)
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

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="A repeat with the same key gets the first request's run."
    ),
]


class Config(Body):
    model_config = ConfigDict(extra="allow")

    configurable: Json = Field({})
    tags: Few[str] | None = None
    metadata: Json | None = None
    recursion_limit: int | None = Field(None, ge=1)
    max_concurrency: int | None = Field(None, ge=1)
    run_name: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _of_bounded_size(cls, given: Any) -> Any:
        return few_settings(given)

    def stored(self) -> Json:
        return self.model_dump(exclude_none=True, exclude={"configurable"}) | {
            "configurable": self.configurable
        }


class SendTo(Body):
    node: str
    input: StateValues = None


class SteeringBody(Body):
    update: Annotated[FewKeys[Any] | Few[tuple[str, Any]] | None, FEW_MESSAGES] = None
    """Written to the state before the graph goes on."""
    goto: str | SendTo | Few[str | SendTo] | None = None
    """Nodes to run next."""

    def steering(self) -> Steering | None:
        given = self.model_dump(include={"update", "goto"})
        return cast(Steering, {name: value for name, value in given.items() if value}) or None


class CommandBody(SteeringBody):
    resume: Any = None
    """The answer to the pending interrupt, or an object that maps interrupt ids to answers."""
    approval_id: int | None = Field(None, exclude_if=lambda given: given is None)
    """Refuse the answer unless this very entry of the inbox is the pending one."""

    def answer(self) -> Answer | None:
        return Answer(self.resume, approval_id=self.approval_id) if self.answers else None

    @property
    def answers(self) -> bool:
        # Some clients spell out every field, so beside `update` or `goto` a null is no answer.
        return self.resume is not None or ("resume" in self.model_fields_set and not self.steering())


class Streaming(Body):
    stream_mode: StreamMode | Few[StreamMode] = Field(["values"])
    """A run logs only these. `tools` sends `{event, toolCallId, name}`, where `event` is `on_tool_start`,
    `on_tool_event`, `on_tool_end` or `on_tool_error`. `lifecycle` says that a subgraph has `started`,
    `completed`, `failed` or been `interrupted`. `events` is `astream_events`, version 2, except that nodes
    are invoked and not streamed, which would let a subgraph's private keys reach its parent."""
    stream_subgraphs: bool = False
    """Subgraphs' events come too, named `mode|node:task`."""

    def modes(self) -> list[str]:
        return [self.stream_mode] if isinstance(self.stream_mode, str) else [*dict.fromkeys(self.stream_mode)]


class RunSettings(Streaming):
    """What a run and a cron's runs both take."""

    input: StateValues = None
    """Absent, the graph continues from where it stopped."""
    metadata: Attached = Field({})
    config: Config | None = None
    context: Attached | None = None
    interrupt_before: Literal["*"] | Few[str] | None = None
    interrupt_after: Literal["*"] | Few[str] | None = None
    multitask_strategy: Strategy = "enqueue"
    """What to do if the thread is busy."""
    durability: Durability | None = None
    """`sync`, the default, stores each step before the next one starts."""
    webhook: str | None = None

    def spec(self) -> RunSpec:
        same = (
            "input",
            "context",
            "interrupt_before",
            "interrupt_after",
            "durability",
            "webhook",
            "stream_subgraphs",
        )
        config, modes = self.config and self.config.stored(), self.modes() or ["values"]
        return RunSpec.from_stored(
            {name: getattr(self, name) for name in same} | {"config": config, "stream_mode": modes}
        )


class RunCreate(RunSettings):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"assistant_id": "notes", "input": {"messages": [{"role": "user", "content": "Hello"}]}}
            ]
        }
    )

    assistant_id: str
    """An assistant's id, or the name of an agent or a graph."""
    command: CommandBody | None = None
    checkpoint: CheckpointBody | None = None
    """Fork from this checkpoint. With an answer, it must be the thread's current one."""
    checkpoint_id: str | None = None
    checkpoint_during: bool | None = Field(None, exclude=True)
    """The older spelling: false is `durability: exit`."""
    if_not_exists: Literal["reject", "create"] = "reject"
    after_seconds: float = Field(0, ge=0, le=10 * 365 * 86400)
    on_disconnect: Literal["continue", "cancel"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    """What becomes of the thread of a stateless run."""

    @model_validator(mode="after")
    def _one_thing_to_do(self) -> Self:
        if self.command and not (self.command.answers or self.command.steering()):
            raise ValueError("`command` needs `resume`, `update` or `goto`")
        if self.command and self.command.approval_id is not None and not self.command.answers:
            raise ValueError("`approval_id` goes with `resume`")
        # Beside an answer it is ignored: some frontends send their whole state with every request.
        if self.command and not self.command.answers and self.input not in (None, {}):
            raise ValueError("send `input` or `command`, not both")
        if self.command and self.command.answers and self.after_seconds:
            raise ValueError("an answer can't be delayed with `after_seconds`")
        return self

    def spec(self) -> RunSpec:
        configurable = self.config.configurable if self.config else {}
        checkpoint = self.checkpoint.ref() if self.checkpoint else CheckpointRef()
        if checkpoint_id := self.checkpoint_id or configurable.get("checkpoint_id"):
            checkpoint.setdefault("checkpoint_id", str(checkpoint_id))
        return replace(
            super().spec(),
            input=None if self.command else self.input,
            command=self.command.steering() if self.command else None,
            checkpoint=checkpoint or None,
            durability=self.durability or ("exit" if self.checkpoint_during is False else None),
        )

    def request(self, idempotency_key: str | None = None) -> RunRequest:
        return RunRequest(
            self.spec(),
            self.assistant_id,
            self.command.answer() if self.command else None,
            metadata=self.metadata,
            multitask_strategy=self.multitask_strategy,
            after_seconds=self.after_seconds,
            if_not_exists=self.if_not_exists,
            on_completion=self.on_completion,
            idempotency=_idempotency(idempotency_key, self),
        )


class Resume(SteeringBody, Streaming):
    model_config = ConfigDict(json_schema_extra={"examples": [{"resume": {"type": "approve"}}]})

    resume: Any
    """Any JSON value. Without `interrupt_id`, an object keyed by interrupt ids answers each of them."""
    interrupt_id: str | None = None
    approval_id: int | None = None
    """Refuse the answer unless this very entry of the inbox is the pending one."""
    checkpoint_id: str | None = None
    """Refuse the answer unless the thread is still at this checkpoint."""
    stream_mode: StreamMode | Few[StreamMode] = Field([])
    """Unset, the same as the run that paused."""
    metadata: Attached = Field({})

    def request(self, idempotency_key: str | None) -> RunRequest:
        spec = RunSpec(
            command=self.steering(),
            checkpoint={"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else None,
        )
        if self.stream_mode:
            spec = replace(spec, stream_mode=self.modes(), stream_subgraphs=self.stream_subgraphs)
        answer = Answer(self.resume, self.interrupt_id, self.approval_id)
        return RunRequest(
            spec, None, answer, metadata=self.metadata, idempotency=_idempotency(idempotency_key, self)
        )


def _idempotency(key: str | None, body: RunCreate | Resume) -> Idempotency | None:
    """Stored runs hold these digests, so a field that is added to a body must stay out while it is unset."""
    digest = key and digest_of(body.model_dump())
    return Idempotency(key, digest) if key and digest else None
