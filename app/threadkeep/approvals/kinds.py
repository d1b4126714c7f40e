"""Tells from an interrupt's value what kind of question it is.

It imports nothing of LangGraph, so that the pytest plugin can use it in pytest's own process.
"""

from typing import Any

TOOL_APPROVAL = "tool_approval"
OUTCOME_UNKNOWN = "outcome_unknown"


def kind_of(value: Any) -> Any:
    return value.get("type") if isinstance(value, dict) else None


def is_about_one_call(value: Any) -> bool:
    return kind_of(value) in (TOOL_APPROVAL, OUTCOME_UNKNOWN)


def is_batch(value: Any) -> bool:
    """Whether HumanInTheLoopMiddleware asked in its older way, about several calls at once."""
    # A tool approval has the same fields, for the frontends' sake.
    if not isinstance(value, dict) or kind_of(value) == TOOL_APPROVAL:
        return False
    actions, reviews = value.get("action_requests"), value.get("review_configs")
    if not (isinstance(actions, list) and isinstance(reviews, list) and len(actions) == len(reviews)):
        return False
    return all(isinstance(one, dict) for one in [*actions, *reviews])
