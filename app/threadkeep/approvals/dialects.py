"""A tool approval, and the answers to it, in the forms that ready-made frontends know.

Agent Chat UI follows HumanInTheLoopMiddleware, Agent Inbox has an older form of its own, and CopilotKit's
adapter wraps the answers of AG-UI.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

import orjson
import pydantic_core

from threadkeep.wire import Json


def fields_for_frontends(name: str, args: Json, description: str, allowed: Sequence[str]) -> Json:
    # Agent Inbox reads `arguments` in place of `args`, and its page breaks on a null among them.
    shown = {key: "null" if value is None else value for key, value in args.items()}
    return {
        "action_requests": [{"name": name, "args": args, "arguments": shown, "description": description}],
        "review_configs": [{"action_name": name, "allowed_decisions": list(allowed)}],
        "action_request": {"action": name, "args": args},
        "config": {
            "allow_accept": "approve" in allowed,
            "allow_edit": "edit" in allowed,
            "allow_ignore": "reject" in allowed,
            "allow_respond": "respond" in allowed,
        },
    }


def decisions_in(answer: Any, question: Json) -> list[Any] | None:
    """The decisions of an answer that lists them, one for each call. None for any other answer."""
    match answer:
        case [*responses]:
            return [_from_agent_inbox(one, question) for one in responses]
        case {"decisions": [*given]}:
            return given
    return None


def _from_agent_inbox(response: Any, question: Json) -> Any:
    match response:
        case {"type": "accept"}:
            return {"type": "approve"}
        case {"type": "ignore"}:
            return {"type": "reject"}
        case {"type": "response", "args": message}:
            # It has no button to reject with, and shows this box wherever rejecting is allowed.
            return {"type": "respond" if _allows(question, "respond") else "reject", "message": message}
        case {"type": "edit", "args": {"action": name, "args": args}}:
            return {"type": "edit", "edited_action": {"name": name, "args": args}}
    return response


def _allows(question: Json, decision: str) -> bool:
    match question:
        case {"review_configs": [{"allowed_decisions": [_, *_] as allowed}, *_]}:
            return decision in allowed
    return True


def may_be_for(answer: Any, question: Json) -> bool:
    """False if the answer tells of another call than the one that this tool approval asks about."""
    match answer:
        case [{"type": "accept", "args": {"action": name, "args": dict(seen)}}]:
            asked = question.get("args")
            return name == question.get("name") and all(
                isinstance(asked, dict) and key in asked and _is_shown_as(asked[key], value)
                for key, value in seen.items()
            )
    match decisions_in(answer, question):
        case [{"type": "edit", "edited_action": {"name": name}}]:
            return bool(name == question.get("name"))
    return True


def _is_shown_as(value: Any, shown: Any) -> bool:
    return in_javascript(value) in (in_javascript(shown), in_javascript(_parsed(shown)))


def in_javascript(value: Any) -> Any:
    """There every number is a float, so a long integer comes back rounded."""
    return json.loads(json.dumps(value), parse_int=float)


def is_for_the_first(answer: Any) -> bool:
    """Whether it is from Agent Inbox, which shows only the first of a thread's interrupts."""
    match answer:
        case [{"type": "accept", "args": {"action": _, "args": dict()}}]:
            return True
        case [{"type": "edit", "args": dict()} | {"type": "response" | "ignore"}]:
            return True
    return False


def with_types(edited: Json, asked: Json, take_no_text: Collection[str]) -> Json:
    """The arguments of an edit that was typed into text boxes, as the values that they spell.

    Text stays text unless the argument takes none, or the text spells the kind of value that the box showed.
    """

    def typed(name: str, given: Any) -> Any:
        value = _parsed(given)
        is_like_before = name in asked and type(in_javascript(asked[name])) is type(in_javascript(value))
        return value if not isinstance(value, str) and (name in take_no_text or is_like_before) else given

    return {name: typed(name, given) for name, given in edited.items()}


def _parsed(given: Any) -> Any:
    """The value that a text spells in JSON. Anything else is left as it is."""
    if not isinstance(given, str):
        return given
    try:
        # The first refuses NaN and infinity, and the second keeps every digit and limits the depth.
        orjson.loads(given)
        return pydantic_core.from_json(given)
    except ValueError:
        return given


def keyed_by_copilotkit(resume: Any) -> Json | None:
    """By interrupt id, the answers that `@ag-ui/langgraph` has wrapped. None for any other answer."""
    match resume:
        case {"__agui_cancelled__": True, "interrupt_id": str(interrupt_id)}:
            return {interrupt_id: resume}
        case {"__agui_resume_map__": dict(entries)} if all(isinstance(one, dict) for one in entries.values()):
            # Each as the adapter would have sent it alone.
            return {
                interrupt_id: entry.get("payload")
                if entry.get("status") == "resolved"
                else {"__agui_cancelled__": True, "interrupt_id": interrupt_id}
                for interrupt_id, entry in entries.items()
            }
    return None


def is_dismissal(answer: Any) -> bool:
    """Whether the person closed the question without answering it, in CopilotKit or Agent Inbox."""
    match answer:
        case {"__agui_cancelled__": True} | [{"type": "ignore"}]:
            return True
    return False


def is_placeholder_result(message: Any) -> bool:
    """Agent Chat UI sends this for each call that it sees unanswered, a refund that never ran included."""
    match message:
        case {"type": "tool", "id": str(message_id), "content": "Successfully handled tool call."}:
            return message_id.startswith("do-not-render-")
    return False
