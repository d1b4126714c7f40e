"""What the ledger knows of a call that comes up again, after a replay or an edit."""

from dataclasses import replace

from threadkeep.graphs.scope import current_scope
from threadkeep.tools.history import as_repeated
from threadkeep.tools.ledger import Entry, Ledger
from threadkeep.tools.results import message_in
from threadkeep.tools.transcript import ModelReply


async def load_entry(ledger: Ledger, blank: Entry, reply: ModelReply | None, call_id: str | None) -> Entry:
    """The call's entry, taken over from another branch of the thread if it started there."""
    if (scope := current_scope.get()) is None or reply is None or reply.message.id is None:
        return await ledger.load(blank)
    found = await ledger.load_on_any_branch(blank)
    if found.step == blank.step:
        return found
    if _failed_for_certain(found, call_id):
        return blank
    if found.finished and found.questions:
        # A person decided this call before, and so may decide to repeat it.
        reasons = [as_repeated(found, scope.thread_id)]
        return replace(blank, questions=[{**found.questions[0], "problem": None, "reasons": reasons}])
    # This branch has none of the answers that stood at the other's positions.
    entry = replace(
        found, step=blank.step, by_position=False, questions=[] if found.by_position else found.questions
    )
    await ledger.save(entry)
    return entry


def _failed_for_certain(entry: Entry, call_id: str | None) -> bool:
    """The model would be free to repeat such a call too."""
    message = message_in(entry.result, call_id)
    details = message.response_metadata if message else {}
    return details.get("outcome") in ("failed", "not_run") and not details.get("may_have_happened")
