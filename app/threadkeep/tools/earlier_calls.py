"""What the ledger knows of a call that comes up again, after a replay or an edit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from threadkeep.graphs.scope import current_scope
from threadkeep.tools.history import as_repeated
from threadkeep.tools.ledger import Entry, Ledger
from threadkeep.tools.results import message_in, outcome_in
from threadkeep.wire import Json


@asynccontextmanager
async def sole_entry(
    ledger: Ledger, blank: Entry, call_id: str | None, *, on_any_branch: bool
) -> AsyncIterator[Entry]:
    """The call's entry, for one task at a time. It is taken over from another branch if it started there."""
    load = ledger.load_on_any_branch if on_any_branch else ledger.load
    while True:
        found = await load(blank)
        entry = _for_this_branch(found, blank, call_id)
        may_be_stale = ledger.is_known(entry.key)
        async with ledger.turn_at(entry.key):
            if may_be_stale and _progress(found) != _progress(await load(blank)):
                continue
            if entry is not found and entry.key == found.key:
                await ledger.save(entry)
            yield entry
            return


def _for_this_branch(found: Entry, blank: Entry, call_id: str | None) -> Entry:
    if (scope := current_scope.get()) is None or found.step == blank.step:
        return found
    if _failed_for_certain(found, call_id):
        return blank
    if found.finished and found.questions:
        # A person decided this call before, and so may decide to repeat it.
        reasons = [as_repeated(found, scope.thread_id)]
        return replace(blank, questions=[{**found.questions[0], "problem": None, "reasons": reasons}])
    # This branch has none of the other's subgraphs, nor of the answers that stood at its positions.
    here: Json = {
        "step": blank.step,
        "task": blank.task,
        "place": blank.place,
        "numbers": {},
        "runs_a_graph": False,
    }
    return replace(found, **here, by_position=False, questions=[] if found.by_position else found.questions)


def _progress(entry: Entry) -> tuple[object, ...]:
    return entry.key, entry.step, entry.starts, entry.finished, len(entry.questions)


def _failed_for_certain(entry: Entry, call_id: str | None) -> bool:
    """The model would be free to repeat such a call too. `tools.history` is stricter, where money moves."""
    message = message_in(entry.result, call_id)
    details = message.response_metadata if message else {}
    return outcome_in(message) in ("failed", "not_run") and not details.get("may_have_happened")
