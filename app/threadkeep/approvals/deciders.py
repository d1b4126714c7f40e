"""Who may decide an approval. The rule stands here twice: in Python, and in SQL for the inbox."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from threadkeep.auth.caller import Caller

if TYPE_CHECKING:
    from threadkeep.approvals.records import Approval

_APPROVER = "approver"


def role_for(approval: "Approval") -> str:
    return approval.required_role or _APPROVER


def is_for(caller: Caller, approval: "Approval") -> bool:
    """Whether the caller has the role that it waits for, which counts on anybody's thread."""
    return role_for(approval) in caller.roles


def is_for_sql(caller: Caller, params: dict[str, Any]) -> str:
    """`is_for` as a condition on the table. Adds its parameter to `params`."""
    params["decider_roles"] = sorted(caller.roles)
    return f"coalesce(required_role, '{_APPROVER}') = ANY(%(decider_roles)s::text[])"


def was_entitled(approval: "Approval", terms: Mapping[str, Any]) -> bool:
    """Whether its decider also meets these terms, which may be stricter than those it was asked under."""
    if approval.decided_by is None:  # The server has no auth.
        return True
    roles = {approval.required_role, *(approval.decided_roles or ())}
    is_own = terms.get("not_requester") and approval.decided_by == approval.requested_by
    return (not terms.get("role") or terms["role"] in roles) and not is_own


def objection(caller: Caller, approval: "Approval", *, owns_thread: bool) -> str | None:
    """Why the caller may not decide it."""
    if caller.user is None:
        return None
    if not is_for(caller, approval) and (approval.required_role or not owns_thread):
        return f'Deciding this needs the role "{role_for(approval)}".'
    if approval.not_requester and caller.name == approval.requested_by:
        return "Someone other than the requester must decide this."
    return None


def no_objection_sql(caller: Caller, params: dict[str, Any], *, owns_thread: str) -> str:
    """That `objection` has none, as a condition on the table. Adds its parameters to `params`."""
    if caller.user is None:
        return "true"
    params["decider"] = caller.name
    is_entitled = f"({is_for_sql(caller, params)} OR required_role IS NULL AND {owns_thread})"
    return f"{is_entitled} AND NOT (not_requester AND requested_by IS NOT DISTINCT FROM %(decider)s)"


def described(caller: Caller, approval: "Approval") -> str:
    """Who may decide it, as a sentence. It names roles, not their holders, since any requester reads it."""
    if caller.user is None:
        return "Anyone can decide this, since the server has no sign-in."
    who = f'Anyone with the role "{role_for(approval)}"'
    if approval.required_role is None:
        who += ", an admin or the thread's owner"
    but = (
        f", except {approval.requested_by or 'the user'}, who asked for it" if approval.not_requester else ""
    )
    return f"{who} can decide this{but}."
