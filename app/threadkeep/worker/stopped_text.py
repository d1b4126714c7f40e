"""Keeps in `messages` what a model had written when its run was stopped.

The stopped step stays unfinished. To end it for the graph would skip the rest of its node, an `interrupt()`
included, and hand half an answer to the next. So the text is a pending write on the step's checkpoint: a new
message builds on it, and a run that does the step again withdraws it first.
"""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import EphemeralValue, LastValue
from langgraph.types import StateSnapshot

from threadkeep.checkpoints import tables
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.graphs.scope import RunScope
from threadkeep.runs.attempts import Attempt
from threadkeep.upstream.pregel import Graph
from threadkeep.worker.drafts import Draft, Drafts

_AGENT_NODE = "model"
# Providers refuse an empty message, and would do so for the rest of the thread.
_ONLY_REASONING = "…"


async def keep(
    graph: Graph, config: RunnableConfig, state: StateSnapshot, saver: RunSaver, drafts: Drafts
) -> bool:
    """Returns whether the state has changed."""
    stored, channel = _messages_of(state), graph.channels.get("messages")
    before = _as_messages(stored)
    # With calls open, the model was a tool's own. Nothing may come between a call and its result.
    if before is None or channel is None or isinstance(channel, EphemeralValue) or _has_open_calls(before):
        return False
    known, added = {one.id for one in before}, list[BaseMessage]()
    for task in state.tasks:
        found = drafts.last_of_task(task.id) if task.name in state.next else None
        if found and found[0] not in known and (cut := _cut_message(*found)):
            inner = await _of_subgraph(graph, config, task.id, before) if found[1].namespace else []
            added += inner if cut.id in {one.id for one in inner} else [*inner, cut]
    if not added:
        return False
    # A list that holds no message objects has no reducer that makes them, and its graph expects none.
    is_plain = stored and not any(isinstance(one, BaseMessage) for one in stored)
    value = [*(stored if isinstance(channel, LastValue) else ()), *(_plain(added) if is_plain else added)]
    if state.next == (_AGENT_NODE,):
        # An agent's loop, whose turn ends with a reply that calls no tool.
        await graph.aupdate_state(config, {"messages": value}, as_node=_AGENT_NODE)
    else:
        saver.add_stopped_text(state.config, value)
    return True


async def withdraw_if_step_is_redone(attempt: Attempt, scope: RunScope) -> None:
    run, head = attempt.run, attempt.head.checkpoint_id
    starts_at = (run.spec.checkpoint or {}).get("checkpoint_id", head)
    goes_on = run.spec.input is None and not (run.spec.only_ends or run.answers)
    if attempt.thread_cut_short and goes_on and head and starts_at == head:
        await scope.fenced(lambda conn: tables.delete_stopped_text(conn, run.thread_id, head))


def _cut_message(message_id: str, draft: Draft) -> AIMessage | None:
    text, reasoning = draft.text, draft.reasoning
    if not (text.strip() or reasoning.strip()):
        return None
    return AIMessage(
        text if text.strip() else _ONLY_REASONING,
        id=message_id or None,
        # Not as a block of content, which a provider takes back only with the signature that comes last.
        additional_kwargs={"reasoning_content": reasoning} if reasoning else {},
        response_metadata={"finish_reason": "cancelled"},
    )


async def _of_subgraph(
    graph: Graph, config: RunnableConfig, task_id: str, before: list[BaseMessage]
) -> list[BaseMessage]:
    """What a subgraph has added to the conversation that it was given, such as calls that it has made."""
    state = await graph.aget_state(config, subgraphs=True)
    inner = next(task.state for task in state.tasks if task.id == task_id)
    own = _as_messages(_messages_of(inner)) if isinstance(inner, StateSnapshot) else None
    is_shared = own and before and all(one.id for one in before) and own[: len(before)] == before
    return own[len(before) :] if own and is_shared and not _has_open_calls(own) else []


def _messages_of(state: StateSnapshot) -> Any:
    return state.values.get("messages", []) if isinstance(state.values, dict) else None


def _as_messages(stored: Any) -> list[BaseMessage] | None:
    """None unless it is a conversation, in any of the forms that LangChain takes."""
    if not isinstance(stored, list) or any(isinstance(one, str) for one in stored):
        return None
    try:
        return convert_to_messages(stored)
    except (ValueError, TypeError, KeyError, NotImplementedError):
        return None


def _has_open_calls(messages: list[BaseMessage]) -> bool:
    answered = set()
    for message in reversed(messages):
        if message.type != "tool":
            return any(call["id"] not in answered for call in getattr(message, "tool_calls", ()))
        answered.add(getattr(message, "tool_call_id", None))
    return False


def _plain(messages: list[BaseMessage]) -> Iterator[dict[str, Any]]:
    for one in messages:
        yield {"role": "assistant"} | one.model_dump(
            include={"content", "id", "additional_kwargs", "response_metadata"}
        )
