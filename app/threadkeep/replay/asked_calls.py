"""Reads which tool calls an interrupt asks about, whether the guard raised it or LangChain's middleware."""

from dataclasses import dataclass
from typing import Any

from threadkeep.approvals.kinds import TOOL_APPROVAL, is_batch
from threadkeep.tools.ledger import Reason
from threadkeep.wire import Json

_WHO_DECIDES = ("role", "not_requester")


@dataclass(frozen=True)
class AskedCall:
    name: str
    args: Json
    call_id: str | None
    terms: Json
    reasons: list[Reason]
    is_the_guards: bool


def calls_asked_about(value: Any) -> list[AskedCall]:
    """Empty for any other interrupt."""
    match value:
        case {"type": kind, "name": str(name), "args": dict(args)} if kind == TOOL_APPROVAL:
            policy = value.get("policy") if isinstance(value.get("policy"), dict) else {}
            terms = {key: policy[key] for key in _WHO_DECIDES if policy.get(key)}
            call_id, reasons = value.get("tool_call_id"), value.get("reasons", [])
            return [AskedCall(name, args, call_id, terms, reasons, "review_configs" in value)]
        case {"action_requests": actions} if is_batch(value) and all(
            isinstance(one.get("args"), dict) for one in actions
        ):
            return [AskedCall(str(one.get("name")), one["args"], None, {}, [], False) for one in actions]
    return []
