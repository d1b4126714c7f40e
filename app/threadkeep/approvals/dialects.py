"""A tool approval, and the answers to it, in the forms that LangChain's ready-made frontends know.

Agent Chat UI follows HumanInTheLoopMiddleware, and Agent Inbox has an older form of its own.
"""

from collections.abc import Sequence
from typing import Any

from threadkeep.wire import Json


def fields_for_frontends(name: str, args: Json, description: str, allowed: Sequence[str]) -> Json:
    return {
        "action_requests": [{"name": name, "args": args, "description": description}],
        "review_configs": [{"action_name": name, "allowed_decisions": list(allowed)}],
        "action_request": {"action": name, "args": args},
        "config": {
            "allow_accept": "approve" in allowed,
            "allow_edit": "edit" in allowed,
            "allow_ignore": "reject" in allowed,
            "allow_respond": "respond" in allowed,
        },
    }


def decisions_in(answer: Any) -> list[Any] | None:
    """The decisions of an answer that lists them, one for each call. None for any other answer."""
    if isinstance(answer, list):
        return [_from_agent_inbox(one) for one in answer]
    given = answer.get("decisions") if isinstance(answer, dict) else None
    return given if isinstance(given, list) else None


def _from_agent_inbox(response: Any) -> Any:
    match response:
        case {"type": "accept"}:
            return {"type": "approve"}
        case {"type": "ignore"}:
            return {"type": "reject"}
        case {"type": "response", "args": message}:
            return {"type": "respond", "message": message}
        case {"type": "edit", "args": {"action": name, "args": args}}:
            return {"type": "edit", "edited_action": {"name": name, "args": args}}
    return response
