"""What the ledger knows of a call that comes up again: after a replay or an edit, or left open by a run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import InvalidToolCall, ToolCall, ToolMessage

from threadkeep.tools.guarded_call import unreported
from threadkeep.tools.ledger import Entry, Ledger, current_ledger
from threadkeep.tools.results import answer, message_in, with_edit_note
from threadkeep.tools.transcript import ModelReply

_RAN_BEFORE = "This call has already run, on another branch of the thread."


async def load_entry(ledger: Ledger, blank: Entry, reply: ModelReply | None, call_id: str | None) -> Entry:
    """The call's entry, taken over from another branch of the thread if it started there."""
    if reply is None or reply.message.id is None:
        return await ledger.load(blank)
    found = await ledger.load_on_any_branch(blank)
    if found.step == blank.step:
        return found
    if _failed_for_certain(found, call_id):
        return blank
    if found.finished and found.questions:
        # A person decided this call before, and so may decide to repeat it.
        return replace(blank, questions=[{**found.questions[0], "problem": _RAN_BEFORE}])
    # Answers are matched by position, and this branch has none of the other's.
    entry = replace(found, step=blank.step, starts=min(found.starts, 1), questions=[])
    await ledger.save(entry)
    return entry


def _failed_for_certain(entry: Entry, call_id: str | None) -> bool:
    """The model would be free to repeat such a call too."""
    message = message_in(entry.result, call_id)
    details = message.response_metadata if message else {}
    return details.get("outcome") in ("failed", "not_run") and not details.get("may_have_happened")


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
