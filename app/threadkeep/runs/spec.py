"""What a caller asks of a run. Each protocol builds these once, and the rest of the server passes them on."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, TypedDict, cast
from uuid import UUID, uuid4

import orjson
from langchain_core.runnables import RunnableConfig
from langgraph.constants import END, START
from langgraph.types import Command, Send

from threadkeep.approvals.answers import Answer
from threadkeep.assistants.records import Assistant
from threadkeep.auth.user import User
from threadkeep.errors import Invalid, NotFound
from threadkeep.secrets import without_secrets
from threadkeep.threads.records import Thread
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json

Strategy = Literal["enqueue", "reject", "interrupt", "rollback"]
Breakpoints = Literal["*"] | list[str]
Durability = Literal["sync", "async", "exit"]

NEXT_QUESTION = ""
"""Among a run's answers, stands for the id of a question that an edit of the state will have changed."""

_CONFIG_KEYS = ("tags", "metadata", "recursion_limit", "max_concurrency", "run_name")
# The server sets these. Through them a caller could reach another thread, or pose as another user.
_RESERVED = frozenset(
    {
        "thread_id",
        "run_id",
        "task_id",
        "assistant_id",
        "graph_id",
        "callbacks",
        "run_attempt",
        "pause_timeout",
    }
)
_RESERVED_PREFIXES = ("__", "checkpoint_", "langgraph_")
LANGGRAPHS_KEYS = ("source", "step", "parents", "counters_since_delta_snapshot", "delta_writes_versioned")
"""In a checkpoint's metadata."""


class Steering(TypedDict, total=False):
    """The part of a LangGraph Command that moves a graph by hand."""

    update: Json | list[Any]
    goto: str | Json | list[str | Json]


class CheckpointRef(TypedDict, total=False):
    checkpoint_id: str
    checkpoint_ns: str
    checkpoint_map: dict[str, str]


def no_checkpoint(thread_id: UUID, named: CheckpointRef) -> NotFound:
    return NotFound(f"Thread {thread_id} has no checkpoint {named['checkpoint_id']}.")


@dataclass(frozen=True)
class RunSpec:
    """What a graph is started with. None means not given. Clients know its JSON as a run's `kwargs`."""

    input: Any = None
    command: Steering | None = None
    checkpoint: CheckpointRef | None = None
    config: Json | None = None
    context: Json | None = None
    interrupt_before: Breakpoints | None = None
    interrupt_after: Breakpoints | None = None
    durability: Durability | None = None
    webhook: str | None = None
    stream_mode: list[str] | None = None
    stream_subgraphs: bool | None = None
    thread_protocol: bool | None = None
    """Whether its events are also logged in the thread protocol's form."""
    extra: Json = field(default_factory=dict)
    """Other keys, which a project's auth handler has added."""

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        extra = dict(stored)
        return cls(**{name: extra.pop(name) for name in _STORED if name in extra}, extra=extra)

    def stored(self) -> Json:
        return {name: value for name in _STORED if (value := getattr(self, name)) is not None} | self.extra

    def public(self) -> Json:
        """As `stored`, without the caller's secrets."""
        shown = self.stored()
        return shown | {
            name: without_secrets(shown[name]) for name in ("config", "context") if shown.get(name)
        }

    @property
    def configurable(self) -> Json:
        configurable: Json = (self.config or {}).get("configurable") or {}
        return configurable

    @property
    def settings(self) -> Json:
        """Older graphs read from `configurable` what newer clients send as `context`, and the reverse."""
        return {**self.configurable, **(self.context or {})}

    def graph_config(self, names: Mapping[str, Any], user: User | None) -> RunnableConfig:
        """The config as a graph or its factory gets it. `names` are the keys that the server sets."""
        configurable = unreserved(self.settings)
        if user is not None:
            if configurable.get("user_id") is None:
                configurable["user_id"] = user.identity
            names = {"user_id": configurable["user_id"], "langgraph_auth_user_id": user.identity, **names}
        configurable |= {
            "langgraph_auth_user": user,
            "langgraph_auth_user_id": None,
            "langgraph_auth_permissions": user.granted() if user else [],
            **names,
        }
        # The caller's own `user_id` in the metadata stays: tracing tools group by it.
        metadata = {**names, **unreserved((self.config or {}).get("metadata", {}))}
        return cast(
            RunnableConfig, {**(self.config or {}), "configurable": configurable, "metadata": metadata}
        )

    def with_headers(self, headers: Mapping[str, str]) -> "RunSpec":
        """They win over the body, since it is often a proxy that sets them."""
        if not headers:
            return self
        return replace(
            self,
            config={**(self.config or {}), "configurable": {**self.configurable, **headers}},
            context=self.context and {name: headers.get(name, value) for name, value in self.context.items()},
        )

    def without_headers(self, headers: Mapping[str, str]) -> "RunSpec":
        if not headers:
            return self
        configurable, context = (
            {name: value for name, value in settings.items() if name not in headers}
            for settings in (self.configurable, self.context or {})
        )
        config = {**(self.config or {}), "configurable": configurable}
        return replace(self, config=config if any(config.values()) else None, context=context or None)

    def with_metadata(self, *, under: Json | None = None, above: Json | None = None) -> "RunSpec":
        """With more in `config["metadata"]`, which gives way to what is there, or replaces it."""
        config = self.config or {}
        metadata = {**unreserved(under or {}), **config.get("metadata", {}), **(above or {})}
        return replace(self, config={**config, "metadata": metadata}) if metadata else self

    def replays(self, thread: Thread) -> bool:
        """Whether it names any other place to start from than the thread's latest checkpoint."""
        named = self.checkpoint or {}
        ids = {named.get("checkpoint_id"), *named.get("checkpoint_map", {}).values()}
        return bool(named.get("checkpoint_ns") or ids - {None, thread.checkpoint_id})

    @property
    def only_ends(self) -> bool:
        """Whether it is `goto: "__end__"` alone, with which frontends give up what a thread is paused on."""
        return self.command in ({"goto": END}, {"goto": [END]})

    def pauses_before(self, graph: Graph, nodes: Sequence[str]) -> bool:
        """Whether one of them has a breakpoint. A run's own replace the graph's."""
        return _hits(self.interrupt_before or graph.interrupt_before_nodes, nodes)

    def pauses_after(self, graph: Graph, nodes: Sequence[str]) -> bool:
        """As `pauses_before`."""
        return _hits(self.interrupt_after or graph.interrupt_after_nodes, nodes)

    def over(self, base: "RunSpec") -> "RunSpec":
        """This spec, with all that it leaves out taken from `base`: an assistant's, or a paused run's.

        `config` and `context` are merged key by key. Graphs read either from the other, so a key of this
        spec's `configurable` wins over the same key in the context of `base`.
        """
        under, own = _normal_config(base.config), _normal_config(self.config)
        config = (
            under | own | {name: under[name] | own[name] for name in _MERGED if name in under and name in own}
        )
        inherited = {
            name: own["configurable"].get(name, value) for name, value in (base.context or {}).items()
        }
        settings = {"config": config, "context": inherited | (self.context or {})}
        return RunSpec.from_stored(base.stored() | self.stored() | settings)

    def for_a_resume(self) -> "RunSpec":
        """What the run's continuation inherits."""
        return replace(self, input=None, command=None, checkpoint=None)

    def only_settings(self) -> "RunSpec":
        return RunSpec(config=self.config, context=self.context)

    def without_settings(self) -> "RunSpec":
        """Without whatever changes how a graph behaves, or who hears of the outcome."""
        return RunSpec.from_stored({**self.stored(), **dict.fromkeys(_SETTINGS)})


_STORED = [one.name for one in fields(RunSpec) if one.name != "extra"]
_SETTINGS = ("config", "context", "webhook", "durability", "interrupt_before", "interrupt_after")
_MERGED = ("configurable", "metadata")


def _hits(breakpoints: str | Sequence[str], nodes: Sequence[str]) -> bool:
    return any(node != START and (breakpoints == "*" or node in breakpoints) for node in nodes)


def paused_spec(thread: Thread) -> RunSpec:
    return RunSpec.from_stored(thread.paused_with["kwargs"] if thread.paused_with else {})


def spec_of(assistant: Assistant) -> RunSpec:
    return RunSpec(config=assistant.config, context=assistant.context)


def _normal_config(config: Json | None) -> Json:
    """LangGraph takes any key of a config that it doesn't know for a configurable one."""
    others = dict(config or {})
    known = {key: value for key in _CONFIG_KEYS if (value := others.pop(key, None)) is not None}
    configurable = others.pop("configurable", None) or {}
    return {**known, "configurable": unreserved(others | configurable)}


def unreserved(values: Json) -> Json:
    return {
        key: value
        for key, value in values.items()
        if key not in _RESERVED and not key.startswith(_RESERVED_PREFIXES)
    }


def settings_in(metadata: Json) -> Json:
    """What a checkpoint's metadata tells of its run's config, each plain value of which is copied there."""
    return {
        key: value
        for key, value in unreserved(without_secrets(metadata)).items()
        if key not in (*LANGGRAPHS_KEYS, "writes")
        and not key.startswith(("ls_", "lc_"))
        # Other servers mark a graph's own assistant so.
        and (key, value) != ("created_by", "system")
    }


def require_plain_update(steering: Steering | None) -> None:
    """LangGraph writes an update's keys to whatever channels they name, its own included. Raises Invalid."""
    update = (steering or {}).get("update") or ()
    for key in update if isinstance(update, dict) else [pair[0] for pair in update]:
        if key.startswith("__") and key != "__root__":
            raise Invalid(
                f'`update` names "{key[:200]}", which is not a key of the state but LangGraph\'s own.'
            )


def as_command(steering: Steering, graph: Graph, answers: Json | None = None) -> Command[Any]:
    """Raises ValueError if `goto` names no node. LangGraph would only log that, and report success."""
    update, goto = steering.get("update"), steering.get("goto") or []
    given = goto if isinstance(goto, list) else [goto]
    for name in [one if isinstance(one, str) else one["node"] for one in given]:
        if name != END and name not in graph.nodes:
            raise ValueError(f'`goto` names "{name[:200]}", which is not a node of this graph.')
    return Command(
        # By id if possible: LangGraph mishandles a bare null or {}, and gives a bare value to any question.
        resume=answers.get(NEXT_QUESTION, answers) if answers else None,
        update=[tuple(pair) for pair in update] if isinstance(update, list) else update,
        goto=[one if isinstance(one, str) else Send(one["node"], one.get("input")) for one in given],
    )


def digest_of(request: Any) -> str:
    """Stored runs hold these, so it must never change."""
    return hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS)).hexdigest()


@dataclass(frozen=True)
class Idempotency:
    key: str
    request_digest: str
    called: str = "Idempotency-Key"
    """What the caller's protocol calls the key."""


@dataclass(frozen=True)
class RunRequest:
    """A spec, and how its run is to be accepted."""

    spec: RunSpec
    assistant: str | None = None
    """A name or an id. Only an answer may leave it out, and then goes to the assistant that asked."""
    answer: Answer | None = None
    input_may_answer: bool = False
    """Whether `spec.input` is the answer if the thread turns out to be waiting for one."""
    metadata: Json = field(default_factory=dict)
    multitask_strategy: Strategy = "enqueue"
    after_seconds: float = 0
    if_not_exists: Literal["reject", "create"] = "reject"
    on_completion: Literal["delete", "keep"] = "delete"
    """What becomes of the thread of a stateless run."""
    is_a_crons: bool = False
    """Then its webhook was checked when the cron was set up, or was added by the project's handler."""
    idempotency: Idempotency | None = None
    continues: UUID | None = None
    """The task that it goes on with. If a caller names one, the thread must still be paused in it."""
    run_id: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class NewRun:
    """A request that its caller may make, with its spec complete."""

    request: RunRequest
    assistant_id: UUID
    graph_id: str
    created_by: str | None
    acting_for: Json | None
    answers: Json | None = None
    """By interrupt id. None for a run that doesn't continue a paused one."""

    @classmethod
    def continuing(cls, thread: Thread, request: RunRequest, answers: Json, by: str | None) -> Self:
        """A run that continues the paused one, as the same user, with the request's spec over its own."""
        paused = thread.paused_with
        assert paused is not None and thread.graph_id is not None
        spec = request.spec.over(paused_spec(thread))
        request = replace(request, spec=spec, multitask_strategy="enqueue", after_seconds=0)
        return cls(request, UUID(paused["assistant_id"]), thread.graph_id, by, paused["acting_for"], answers)
