"""Words a notice about an approval, so that nothing a user or a model wrote takes effect in chat or mail.

Each service has its own markup and its own way to escape it. So what could be markup anywhere is replaced by
a character that looks like it.
"""

import re
from datetime import UTC
from typing import Any

from threadkeep.approvals.kinds import OUTCOME_UNKNOWN, TOOL_APPROVAL
from threadkeep.approvals.records import Approval
from threadkeep.db import codec
from threadkeep.secrets import scrubbed, without_secrets
from threadkeep.wire import Json

_LONGEST_NAME, _LONGEST_VALUE, _MOST_FIELDS = 60, 120, 8
# Unicode has a wide form of each, at a fixed distance. Some services take the wide @ for the real one.
_INERT = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>&#*_~`[]{}|\\^=:"} | {
    ord("@"): "(at)",
    ord("\N{FULLWIDTH COMMERCIAL AT}"): "(at)",
    # Any of these could make a bare domain, which most services turn into a link.
    **dict.fromkeys(map(ord, ".\u3002\uff0e\uff61"), "\N{ONE DOT LEADER}"),
}
# What means nothing anywhere stays as it is: an amount, a time, a name with underscores, a sentence's end.
_HARMLESS = re.compile(r"((?<![\w.])\d+[.:]\d+(?!\w|\.\w)|(?<=[^\W_])_(?=[^\W_])|[.:](?= |$))")


def inert(value: Any, longest: int = _LONGEST_VALUE) -> str:
    """On one line, and with no mention, markup or link left in it."""
    text = scrubbed(value if isinstance(value, str) else codec.as_text(value))
    text = " ".join("".join(one if one.isprintable() else " " for one in text[: longest * 4]).split())
    pieces = _HARMLESS.split(text[:longest])
    shown = "".join(piece if index % 2 else piece.translate(_INERT) for index, piece in enumerate(pieces))
    return shown + "…" * (len(text) > longest)


def _arguments_of(calls: list[Json]) -> Json:
    return {
        name if len(calls) == 1 else f"{name} (call {number})": argument
        for number, call in enumerate(calls, 1)
        if isinstance(call.get("args"), dict)
        for name, argument in without_secrets(call["args"]).items()
    }


def worded(approval: Approval, *, is_reminder: bool) -> tuple[str, list[str]]:
    """A title and the body's lines. Every line starts with our own words, so that none can pass for ours."""
    who = inert(approval.requested_by or "Someone", _LONGEST_NAME)
    agent, value = inert(approval.graph_id, _LONGEST_NAME), approval.value
    if approval.kind == TOOL_APPROVAL:
        subject, fields = f"{who} asks to run {inert(value.get('name'), _LONGEST_NAME)}", value.get("args")
    elif approval.kind == OUTCOME_UNKNOWN:
        subject = f"{inert(value.get('name'), _LONGEST_NAME)} for {who} may or may not have run"
        fields = value.get("args")
    elif approval.is_batch:
        # Not by their descriptions, which repeat the arguments with any secrets among them.
        calls = value["action_requests"]
        names = ", ".join(str(one.get("name")) for one in calls)
        subject, fields = f"{who} asks to run {inert(names)}", _arguments_of(calls)
    else:
        subject = f"a request from {who} needs an answer"
        fields = (
            {name: one for name, one in value.items() if name != "policy"} if type(value) is dict else value
        )
    fields = without_secrets(fields if isinstance(fields, dict) else {"question": fields})
    lines = [f"In {agent}, {subject}."]
    lines += [
        f"• {inert(name, _LONGEST_NAME)}: {inert(one)}" for name, one in [*fields.items()][:_MOST_FIELDS]
    ]
    if len(fields) > _MOST_FIELDS:
        lines.append(f"And {len(fields) - _MOST_FIELDS} more.")
    if approval.kind == TOOL_APPROVAL and value.get("problem"):
        lines.append(f"Note: {inert(value['problem'], 2 * _LONGEST_VALUE)}")
    if approval.required_role:
        lines.append(f"Deciding needs the role {inert(approval.required_role, _LONGEST_NAME)}.")
    if approval.expires_at:
        lines.append(f"It expires at {approval.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC.")
    return f"{'Still waiting' if is_reminder else 'Approval needed'}: {subject}", lines
