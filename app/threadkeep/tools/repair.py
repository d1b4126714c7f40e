"""Results for the calls that a cancelled, failed or paused run left open."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import InvalidToolCall, ToolCall, ToolMessage

from threadkeep.tools.guarded_call import unreported
from threadkeep.tools.ledger import Entry, current_ledger
from threadkeep.tools.results import answer, message_in, with_edit_note
from threadkeep.tools.transcript import ModelReply


async def results_for_open_calls(messages: Sequence[Any]) -> list[ToolMessage]:
    """One result for each unanswered call of the last AI message, saying as much as the ledger knows."""
    if (reply := ModelReply.latest(messages)) is None:
        return []
    ledger, results = current_ledger(), {}
    calls: list[ToolCall | InvalidToolCall] = [*reply.message.tool_calls, *reply.message.invalid_tool_calls]
    for call in calls:
        if call["id"] is not None and call["id"] not in reply.answered and call["id"] not in results:
            results[call["id"]] = _result(call, await ledger.find(reply.ref(call)))
    return list(results.values())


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
