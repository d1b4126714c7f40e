"""Applies a policy that a deploy has made stricter to the approvals that were already waiting.

This only puts them in the right inbox at once. It is the guard that refuses a decision from the wrong person.
"""

from threadkeep.approvals import kinds, records
from threadkeep.assistants.directory import Directory
from threadkeep.db.pool import Database


async def tighten_waiting_approvals(db: Database, directory: Directory) -> None:
    guarded = [
        name
        for name, graph in directory.graphs.items()
        if graph.policy_of or any(member.policy_of for member, _ in graph.shares)
    ]
    if not guarded:
        return
    for approval, version in await records.pending_without_all_terms(db, guarded):
        if not kinds.is_about_one_call(approval.value):
            continue
        hosted = directory.graph(approval.graph_id, version)
        if hosted.policy_of and isinstance(name := approval.value.get("name"), str):
            policy = hosted.policy_of(name)
            if (policy.role and not approval.required_role) or policy.not_requester > approval.not_requester:
                await records.add_terms(db, approval.approval_id, policy.role, policy.not_requester)
