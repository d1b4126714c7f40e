"""Which interrupts an answer is for, and whether it is a valid one. Nothing here stores anything."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jsonschema
from referencing.exceptions import Unresolvable

from threadkeep import json_schema
from threadkeep.errors import Conflict, Invalid
from threadkeep.threads.interrupts import TOOL_APPROVAL, Approval

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")

_BATCH_DECISIONS: dict[str, dict[str, Any]] = {
    "approve": {},
    "reject": {"properties": {"message": {"type": ["string", "null"]}}},
    "respond": {"required": ["message"], "properties": {"message": {"type": "string"}}},
    "edit": {
        "required": ["edited_action"],
        "properties": {
            "edited_action": {
                "type": "object",
                "required": ["name", "args"],
                "properties": {"name": {"type": "string"}, "args": {"type": "object"}},
            }
        },
    },
}


@dataclass(frozen=True)
class Answer:
    resume: Any
    interrupt_id: str | None = None
    approval_id: int | None = None

    def by_id(self) -> dict[str, Any] | None:
        """None for a bare answer, which doesn't say what it is for."""
        if self.interrupt_id is not None:
            return {self.interrupt_id: self.resume}
        if isinstance(self.resume, dict) and self.resume and all(map(_INTERRUPT_ID.fullmatch, self.resume)):
            return self.resume
        return None


def match_bare(resume: Any, pending: Sequence[Approval]) -> dict[str, Any]:
    if len(pending) == 1:
        return {pending[0].interrupt_id: resume}
    decisions = _decisions_in(resume)
    if decisions and len(decisions) == len(pending) and _are_calls_of_one_reply(pending):
        in_order = sorted(pending, key=lambda one: one.place or "")
        return {one.interrupt_id: decision for one, decision in zip(in_order, decisions, strict=True)}
    raise Conflict(
        f"{len(pending)} interrupts are pending. Name one as `interrupt_id`, or send `resume` as an object "
        "that maps interrupt ids to answers.",
        pending=[one.interrupt_id for one in pending],
    )


def _are_calls_of_one_reply(pending: Sequence[Approval]) -> bool:
    """Only those have an order that the caller can know."""
    namespaces = {(one.place or "").partition("\t")[0] for one in pending}
    return len(namespaces) == 1 and all(one.kind == TOOL_APPROVAL and one.place for one in pending)


def checked(approval: Approval, value: Any) -> Any:
    """The value in the form that the graph expects. Raises Invalid."""
    decisions = _decisions_in(value)
    if approval.kind == TOOL_APPROVAL and decisions is not None:
        if len(decisions) != 1:
            raise Invalid(f"Interrupt {approval.interrupt_id} takes one decision, not {len(decisions)}.")
        value = decisions[0]
    if approval.is_batch:
        _check_batch(approval, decisions)
    if approval.response_schema is not None:
        _check(approval, value, approval.response_schema)
    return value


def _decisions_in(value: Any) -> list[Any] | None:
    decisions = value.get("decisions") if isinstance(value, dict) else None
    return decisions if isinstance(decisions, list) else None


def _check_batch(approval: Approval, decisions: list[Any] | None) -> None:
    actions, reviews = approval.value["action_requests"], approval.value["review_configs"]
    if decisions is None or len(decisions) != len(actions):
        raise Invalid(f'Answer with {{"decisions": […]}}, one for each of the {len(actions)} actions.')
    for decision, action, review in zip(decisions, actions, reviews, strict=True):
        kind = {"type": {"enum": review.get("allowed_decisions") or list(_BATCH_DECISIONS)}}
        _check(approval, decision, {"type": "object", "required": ["type"], "properties": kind})
        _check(approval, decision, _BATCH_DECISIONS.get(str(decision["type"]), {}))
        if decision["type"] == "edit":
            _check(
                approval, decision["edited_action"], {"properties": {"name": {"const": action.get("name")}}}
            )
            if isinstance(review.get("args_schema"), dict):
                _check(approval, decision["edited_action"]["args"], review["args_schema"])


def _check(approval: Approval, value: Any, schema: dict[str, Any]) -> None:
    try:
        errors = list(json_schema.validator(json_schema.checked_schema(schema)).iter_errors(value))
    except (ValueError, re.error, Unresolvable):
        return  # Refusing would leave the thread with no possible answer.
    if errors:
        raise Invalid(
            f"That is not a valid answer to interrupt {approval.interrupt_id}, which is still pending: "
            f"{_explain(errors[0])}",
            response_schema=approval.response_schema,
        )


def _explain(error: jsonschema.ValidationError) -> str:
    """Of a choice between decisions, blame the branch that the answer's `type` picked."""
    mistyped = {
        cause.relative_schema_path[0]: cause.validator_value
        for cause in error.context
        if list(cause.relative_path) == ["type"] and cause.validator in ("const", "enum")
    }
    picked = [cause for cause in error.context if cause.relative_schema_path[0] not in mistyped]
    if mistyped and not picked:
        types = [
            one
            for allowed in mistyped.values()
            for one in (allowed if isinstance(allowed, list) else [allowed])
        ]
        return f"`type` must be one of {', '.join(map(str, types))}."
    error = jsonschema.exceptions.best_match(picked or [error])
    return json_schema.located(error.absolute_path, error.message)
