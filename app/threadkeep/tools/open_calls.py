"""Gives each tool call that a run left open its result, as the ledger knows it, ahead of a new message.

Providers refuse a transcript with an unanswered call, which would end the thread for good.
"""

from typing import Any

from langchain_core.messages import InvalidToolCall, ToolCall, ToolMessage
from langgraph.types import StateSnapshot

from threadkeep.tools.ledger import Entry, current_ledger
from threadkeep.tools.results import answer, message_in, unreported, with_edit_note
from threadkeep.tools.transcript import ModelReply, with_usable_calls


def answered_call(message: Any) -> str | None:
    """The id of the call that a message from a client is a result for."""
    call_id = message.get("tool_call_id") if isinstance(message, dict) else None
    return call_id if isinstance(call_id, str) else None


async def with_true_results(state: StateSnapshot, new: list[Any]) -> list[Any]:
    """The client's messages, after the missing results, and without those that it has made up.

    Chat pages make one up for each call that they see unanswered, though it may have run meanwhile.
    """
    messages = state.values.get("messages") if isinstance(state.values, dict) else None
    if not isinstance(messages, list) or (reply := ModelReply.latest(messages)) is None:
        return new
    mended = with_usable_calls(reply.message) if reply.message.id and not reply.answered else reply.message
    reply, written = ModelReply(mended, reply.position, reply.answered), _written(state)
    supplied, results = set(map(answered_call, new)), {}
    calls: list[ToolCall | InvalidToolCall] = [*mended.tool_calls, *mended.invalid_tool_calls]
    open_calls = {call["id"] for call in calls} - reply.answered.keys()
    for call in calls:
        if (call_id := call["id"]) is None or call_id in results:
            continue
        if call_id in open_calls:
            entry = await current_ledger().find(reply.ref(call))
            if call_id not in supplied or (entry and entry.starts):
                results[call_id] = _result(call, entry)
        elif call_id in written:
            results[call_id] = reply.answered[call_id]
    stale = _stale(messages, new, open_calls - results.keys())
    kept = [one for one in new if answered_call(one) not in results and one not in stale]
    mending = [mended] if results and mended is not messages[reply.position] else []
    return [*mending, *results.values(), *kept]


def _written(state: StateSnapshot) -> set[str]:
    """The calls that the finished tasks of an unfinished step answered. New input discards those writes."""
    return {
        message.tool_call_id
        for task in state.tasks
        if isinstance(task.result, dict) and isinstance(task.result.get("messages"), list)
        for message in task.result["messages"]
        if isinstance(message, ToolMessage)
    }


def _stale(messages: list[Any], new: list[Any], open_calls: set[str | None]) -> list[Any]:
    """Second results for calls that a guard has answered. One under a stored id is an edit, and stays."""
    stored = {getattr(one, "id", None) for one in messages} - {None}
    guarded = {
        one.tool_call_id
        for one in messages
        if isinstance(one, ToolMessage) and "outcome" in one.response_metadata
    }
    # Models reuse call ids, and a client may send a reply of the model's along with its results.
    if any(isinstance(one, dict) and one.get("tool_calls") and one.get("id") not in stored for one in new):
        return []
    return [one for one in new if answered_call(one) in guarded - open_calls and one.get("id") not in stored]


def _result(call: ToolCall | InvalidToolCall, entry: Entry | None) -> ToolMessage:
    if entry is None:
        # Unguarded tools, and guarded ones without effects, run without leaving an entry.
        text = (
            "Not run, as far as is known: the run ended first, and there is no record that the call started."
        )
        return answer(call, "not_run", text)
    if entry.finished:
        return message_in(entry.result, call["id"]) or answer(call, "ok", "The call finished with no output.")
    if entry.starts:
        return with_edit_note(unreported(call), call["id"], entry.edited_args)
    return answer(
        call, "not_run", "Not run: the conversation moved on while the call was waiting for an answer."
    )
