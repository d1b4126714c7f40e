"""A call that a replay or an edit of the state brings up again is still the same call."""

from dataclasses import replace

from threadkeep.tools.ledger import Entry, Ledger
from threadkeep.tools.results import message_in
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
