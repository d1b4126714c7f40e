"""Finds which pending approvals an answer is for, and checks that it is a valid one. Nothing is stored."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import jsonschema
from referencing.exceptions import Unresolvable

from threadkeep import json_schema
from threadkeep.approvals import decisions, dialects, records
from threadkeep.approvals.kinds import OUTCOME_UNKNOWN, TOOL_APPROVAL
from threadkeep.approvals.records import Approval
from threadkeep.errors import Conflict, Invalid
from threadkeep.settings.policies import Decision
from threadkeep.threads.locking import Locked
from threadkeep.wire import Json

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_REJECTION = {"type": "reject", "message": "The request for approval expired before anyone decided it."}


@dataclass(frozen=True)
class Answer:
    """What a caller sends to an interrupt, with whatever they said of which one they mean."""

    resume: Any
    interrupt_id: str | None = None
    approval_id: int | None = None
    approval_ids: Mapping[str, int] = field(default_factory=dict)
    """By interrupt id, where several are answered at once."""

    def by_id(self) -> Json | None:
        """None for a bare answer, which doesn't say what it is for."""
        if self.interrupt_id is not None:
            return {self.interrupt_id: self.resume}
        keyed = dialects.keyed_by_copilotkit(self.resume) or self.resume
        if isinstance(keyed, dict) and keyed and all(map(_INTERRUPT_ID.fullmatch, keyed)):
            return keyed
        return None


async def match(locked: Locked, answer: Answer, checkpoint_id: str | None) -> list[tuple[Approval, Any]]:
    """Each approval that the answer is for, with its value. Raises Conflict or Invalid."""
    pending, by_id = await records.pending_on(locked), answer.by_id()
    if by_id is None:
        if not pending:
            raise await _too_late(locked, None)
        by_id = _match_bare(answer.resume, pending)
    open_now = {approval.interrupt_id: approval for approval in pending}
    matched = []
    for interrupt_id, value in by_id.items():
        approval = open_now.get(interrupt_id)
        if approval is None or approval.overdue:
            raise await _too_late(locked, interrupt_id)
        meant = answer.approval_ids.get(interrupt_id, answer.approval_id)
        if meant not in (None, approval.approval_id):
            raise Conflict(f"Approval {meant} is not the pending one, so the answer was not taken.")
        if checkpoint_id is not None and checkpoint_id != locked.thread.checkpoint_id:
            raise Conflict(
                f"Checkpoint {checkpoint_id} is not the thread's current one, so the answer was not taken.",
                checkpoint_id=locked.thread.checkpoint_id,
            )
        matched.append((approval, value))
    return matched


async def _too_late(locked: Locked, interrupt_id: str | None) -> Conflict:
    last = await records.latest(locked.conn, locked.thread.thread_id, interrupt_id)
    if last is None:
        what = f"has no interrupt {interrupt_id}" if interrupt_id else "is not waiting for an answer"
        return Conflict(f"Thread {locked.thread.thread_id} {what}.")
    # Still pending here means overdue: the sweep is about to close it.
    status, when = (
        ("expired", last.expires_at) if last.status == "pending" else (last.status, last.decided_at)
    )
    by = f" by {last.decided_by}" if last.decided_by else ""
    return Conflict(
        f"Interrupt {last.interrupt_id} was already {status}{by} at {when:%Y-%m-%d %H:%M:%S %Z}.",
        interrupt_id=last.interrupt_id,
        status=status,
        decision=last.decision,
        decided_by=last.decided_by,
        decided_at=when,
    )


def _match_bare(resume: Any, pending: Sequence[Approval]) -> Json:
    if len(pending) == 1:
        return {pending[0].interrupt_id: resume}
    given = dialects.decisions_in(resume, {}) or []
    if len(given) == len(pending) and _are_calls_of_one_reply(pending):
        in_order = sorted(pending, key=lambda one: one.place or "")
        # Each stays in a list of one, so that it is read as the frontend meant it.
        alone = (
            [[one] for one in resume] if isinstance(resume, list) else [{"decisions": [one]} for one in given]
        )
        return {one.interrupt_id: decision for one, decision in zip(in_order, alone, strict=True)}
    if len(given) == 1 and all(one.kind == TOOL_APPROVAL for one in pending):
        return {_the_one_meant(resume, pending).interrupt_id: resume}
    raise Conflict(
        f"{len(pending)} interrupts are pending. Name one as `interrupt_id`, or send `resume` as an object "
        "that maps interrupt ids to answers.",
        pending=[one.interrupt_id for one in pending],
    )


def _the_one_meant(resume: Any, pending: Sequence[Approval]) -> Approval:
    """Of several tool approvals, the one that a frontend's single decision is for. Raises Conflict."""
    if dialects.is_for_the_first(resume):
        return pending[0]
    fitting = [one for one in pending if dialects.may_be_for(resume, one.value)]
    if len(fitting) != 1:
        # Agent Chat UI shows a tab for each call, and doesn't say which is open. A guess could run another.
        raise Conflict(
            f"{len(pending)} calls wait for approval, and this answer doesn't say which it is for. "
            "Decide them in the console, or name one as `interrupt_id`.",
            pending=[one.interrupt_id for one in pending],
        )
    return fitting[0]


def _are_calls_of_one_reply(pending: Sequence[Approval]) -> bool:
    """Only those have an order that the caller can know."""
    namespaces = {(one.place or "").partition("\t")[0] for one in pending}
    return len(namespaces) == 1 and all(one.kind == TOOL_APPROVAL and one.place for one in pending)


def checked(approval: Approval, value: Any) -> Any:
    """The value in the form that the graph expects. Raises Conflict or Invalid."""
    if approval.guards_a_tool and dialects.is_dismissal(value):
        value = _refusal(approval, {"type": "reject"})
    elif approval.kind == TOOL_APPROVAL:
        value = _one_decision(approval, value)
    if approval.is_batch:
        given = dialects.decisions_in(value, approval.value)
        _check_batch(approval, given)
        value = value if isinstance(value, dict) else {"decisions": given}
    if approval.response_schema is not None:
        _check(approval, value, approval.response_schema)
    return value


def _one_decision(approval: Approval, value: Any) -> Any:
    given = dialects.decisions_in(value, approval.value)
    if given is None:
        return value
    if len(given) != 1:
        raise Invalid(f"Interrupt {approval.interrupt_id} takes one decision, not {len(given)}.")
    match given[0], approval.value:
        case {"type": "approve"}, question if not dialects.may_be_for(value, question):
            raise Conflict("That accepts another call than the one that is waiting. Reload, and read it.")
        case {"type": "edit", "edited_action": {"args": dict(edited)} as action}, {"args": dict(asked)}:
            errors = _errors(given[0], approval.response_schema or {})
            args = dialects.with_types(edited, asked, set(_arguments_of_the_wrong_type(errors)))
            return {**given[0], "edited_action": {**action, "args": args}}
    return given[0]


def _arguments_of_the_wrong_type(errors: Iterable[jsonschema.ValidationError]) -> Iterator[str]:
    for error in errors:
        match list(error.absolute_path):
            case ["edited_action", "args", str(name)]:
                if _is_of_the_wrong_type(error):
                    yield name
            case _:
                yield from _arguments_of_the_wrong_type(error.context)


def _is_of_the_wrong_type(error: jsonschema.ValidationError) -> bool:
    return error.validator in ("type", "enum", "const") or any(map(_is_of_the_wrong_type, error.context))


def on_expiry(approval: Approval) -> Json:
    """The answer that a tool's approval gets when nobody has decided it in time."""
    return _refusal(approval, _REJECTION)


def _refusal(approval: Approval, rejection: Json) -> Json:
    if approval.is_batch:
        return {"decisions": [rejection] * len(approval.value["action_requests"])}
    return {"type": "skip"} if approval.kind == OUTCOME_UNKNOWN else rejection


def _check_batch(approval: Approval, given: list[Any] | None) -> None:
    actions, reviews = approval.value["action_requests"], approval.value["review_configs"]
    if given is None or len(given) != len(actions):
        raise Invalid(f'Answer with {{"decisions": […]}}, one for each of the {len(actions)} actions.')
    for decision, action, review in zip(given, actions, reviews, strict=True):
        allowed = review.get("allowed_decisions") or get_args(Decision)
        _check(approval, decision, decisions.schema(allowed, action.get("name")))
        if decision["type"] == "edit" and isinstance(review.get("args_schema"), dict):
            _check(approval, decision["edited_action"]["args"], review["args_schema"])


def _errors(value: Any, schema: Json) -> list[jsonschema.ValidationError]:
    try:
        return list(json_schema.validator(json_schema.checked_schema(schema)).iter_errors(value))
    except (ValueError, re.error, Unresolvable):
        return []  # Refusing would leave the thread with no possible answer.


def _check(approval: Approval, value: Any, schema: Json) -> None:
    if errors := _errors(value, schema):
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
