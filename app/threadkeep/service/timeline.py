"""A thread's steps in a line each. A step is what lies between a checkpoint and its parent."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import StateSnapshot

_LONGEST_GIST = 120

HistoryBefore = Callable[[str | None, int], AsyncGenerator[StateSnapshot]]
"""At most so many states, newest first, whose checkpoints' ids are below the given one."""


@dataclass(frozen=True)
class TimelineStep:
    checkpoint_id: str
    parent_checkpoint_id: str | None
    number: int | None
    source: str | None
    """`loop` for a step of a run, `update` for an edit, and `fork` for the start of a replay."""
    nodes: list[str]
    run_id: str | None
    started_at: str | None
    """Null unless the same run made the step before, since a person may have been waited for."""
    created_at: str | None
    gist: str
    """The messages that it added, or else the keys that it changed."""
    tokens: int
    failed: bool


@dataclass(frozen=True)
class Timeline:
    steps: list[TimelineStep]
    """Newest first."""
    earlier: str | None
    """The `start` of the next page. Null on the last."""


async def timeline(history: HistoryBefore, start: str | None, limit: int) -> Timeline:
    """Goes back from the checkpoint `start`, or the newest, through its ancestors."""
    steps: list[TimelineStep] = []
    async with aclosing(_ancestry(history, start, limit + 1)) as states:
        state = await anext(states, None)
        while state and len(steps) < limit:
            parent = await anext(states, None)
            if _is_step(state):
                steps.append(_step(state, parent))
            state = parent
    has_more = state is not None and (_is_step(state) or state.parent_config is not None)
    return Timeline(steps, _id(state.config) if state and has_more else None)


async def _ancestry(history: HistoryBefore, wanted: str | None, page: int) -> AsyncGenerator[StateSnapshot]:
    while True:
        found = False
        # Ids are compared as text, so the wanted one is the newest below this.
        async with aclosing(history(wanted and f"{wanted}0", page)) as states:
            async for state in states:
                if wanted not in (None, _id(state.config)):
                    # Another branch lies in between, or the rest was pruned.
                    break
                found = True
                yield state
                if (wanted := _id(state.parent_config)) is None:
                    return
        if not found:
            return


def _id(config: Mapping[str, Any] | None) -> str | None:
    return config["configurable"].get("checkpoint_id") if config else None


def _is_step(state: StateSnapshot) -> bool:
    """An `input` checkpoint is taken before the input is applied, and so changes nothing."""
    return (state.metadata or {}).get("source") != "input"


def _step(state: StateSnapshot, parent: StateSnapshot | None) -> TimelineStep:
    metadata: Mapping[str, Any] = state.metadata or {}
    ran = parent.tasks if parent and metadata.get("source") == "loop" else ()
    same_run = parent and (parent.metadata or {}).get("run_id") == metadata.get("run_id")
    before, after = _keyed(parent.values if parent else {}), _keyed(state.values)
    added = _added_messages(before.get("messages"), after.get("messages"))
    gist = ", ".join(filter(None, map(_gist, added[:_LONGEST_GIST])))
    gist = gist or ", ".join(key for key in after if key not in before or _differ(before[key], after[key]))
    replies = [one.usage_metadata for one in added if isinstance(one, AIMessage) and one.usage_metadata]
    return TimelineStep(
        checkpoint_id=str(_id(state.config)),
        parent_checkpoint_id=_id(parent.config) if parent else None,
        number=metadata.get("step"),
        source=metadata.get("source"),
        nodes=list(dict.fromkeys(task.name for task in ran)),
        run_id=metadata.get("run_id"),
        started_at=parent.created_at if parent and same_run else None,
        created_at=state.created_at,
        gist=gist if len(gist) <= _LONGEST_GIST else f"{gist[:_LONGEST_GIST]}…",
        tokens=sum(usage["total_tokens"] for usage in replies),
        failed=any(isinstance(one, ToolMessage) and one.status == "error" for one in added),
    )


def _keyed(values: Any) -> Mapping[str, Any]:
    return values if isinstance(values, Mapping) else {}


def _differ(one: Any, other: Any) -> bool:
    try:
        return bool(one != other)
    except ValueError:
        # Arrays compare item by item.
        return True


def _added_messages(before: Any, after: Any) -> list[BaseMessage]:
    """By id. A graph may also keep plain objects or pairs, which have none and are told apart by place."""
    before, after = (given if isinstance(given, list) else [] for given in (before, after))
    known = {one.id for one in before if isinstance(one, BaseMessage)}
    added: list[BaseMessage] = []
    for place, one in enumerate(after):
        if one.id not in known if isinstance(one, BaseMessage) and one.id else place >= len(before):
            with suppress(ValueError, TypeError, KeyError, NotImplementedError):
                added += convert_to_messages([one])
    return added


def _gist(message: BaseMessage) -> str:
    if isinstance(message, AIMessage) and message.tool_calls:
        return f"calls {', '.join(call['name'] for call in message.tool_calls)}"
    return (isinstance(message, ToolMessage) and message.name) or message.text[: _LONGEST_GIST + 1]
