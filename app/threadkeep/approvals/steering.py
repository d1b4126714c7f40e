"""Who may move a graph by hand: with `update` or `goto`, by editing its state, or by replaying it."""

from collections.abc import Mapping

from threadkeep.approvals import claims
from threadkeep.auth.caller import Caller
from threadkeep.errors import Forbidden, Invalid
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.runs import records
from threadkeep.runs.locking import Locked


async def check(locked: Locked, caller: Caller, hosted: HostedGraph, *, in_place: bool) -> None:
    """Raises Forbidden or Invalid.

    A Command acts `in_place`, on the paused step. Edits and replays add a checkpoint, and so ask afresh.
    """
    if not hosted.steerable and not caller.is_admin:
        raise Forbidden(f'Only an admin may use `update` or `goto` on "{hosted.name}", edit it or replay it.')
    pending = await locked.pending_approvals() if locked.thread.paused_with else []
    if in_place and any(approval.guards_a_tool for approval in pending):
        raise Invalid(
            "`update` and `goto` are refused while a tool call waits for approval, since they could change "
            "what runs. Answer with an edit, or send a new message."
        )
    if any(claims.objection(caller, approval, owns_thread=True) for approval in pending):
        raise Forbidden("This thread waits for someone else's decision, so you may not steer or edit it.")


async def check_mixing(
    locked: Locked, caller: Caller, graphs: Mapping[str, HostedGraph], graph_id: str
) -> None:
    """Two graphs on one thread write each other's state, which is steering too. Raises Forbidden."""
    if caller.is_admin or not (fixed := {name for name, hosted in graphs.items() if not hosted.steerable}):
        return
    used = {graph_id, locked.thread.graph_id or graph_id}
    used |= {run.graph_id for run in await records.unfinished(locked.conn, locked.thread.thread_id)}
    if len(used) > 1 and used & fixed:
        raise Forbidden(f'"{min(used & fixed)}" shares a thread with no other graph. Use a new thread.')
