"""Builds the ToolMessage that answers a call, whether it ran, failed or was refused."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import orjson
from langchain_core.messages import InvalidToolCall, ToolCall, ToolMessage, convert_to_messages
from langgraph.types import Command
from pydantic import TypeAdapter

from threadkeep import json_schema
from threadkeep.db import codec
from threadkeep.settings.policies import Policy
from threadkeep.tools import paging
from threadkeep.tools.transcript import messages_of

T = TypeVar("T")

ToolResult = ToolMessage | Command[Any] | Sequence[ToolMessage | Command[Any]]
R = TypeVar("R", bound=ToolResult)

CallOutcome = Literal[
    "ok",
    "responded",
    "unknown_tool",
    "refused",
    "withdrawn",
    "rejected",
    "not_run",
    "failed",
    "timed_out",
    "bad_output",
    "unknown",
]

STRUCTURED = "structured_content"
MAY_HAVE_HAPPENED = "It may have happened all the same. Check, or ask the user, before calling it again."
_REASON = "Reason: "


def answer(call: ToolCall | InvalidToolCall, outcome: CallOutcome, text: str, **details: Any) -> ToolMessage:
    return ToolMessage(
        text,
        name=call["name"],
        tool_call_id=call["id"],
        status="success" if outcome in ("ok", "responded") else "error",
        response_metadata={"outcome": outcome, "duration_ms": 0, **details},
    )


def refusal(call: ToolCall, reason: object) -> ToolMessage:
    text = f"Not run: {str(reason).rstrip('.')}. Correct the call and try again, or tell the user."
    return answer(call, "refused", text)


def rejection(call: ToolCall, reason: object) -> ToolMessage:
    why = f"{_REASON}{reason}" if reason else "No reason was given."
    return answer(call, "rejected", f"Rejected, so not run. Don't try again unless asked to. {why}")


def reason_for_rejection(message: ToolMessage) -> str:
    """The one that `rejection` was given, or an empty text."""
    return message.text.partition(_REASON)[2]


def unreported(call: ToolCall | InvalidToolCall) -> ToolMessage:
    text = f"The call started but never reported back. {MAY_HAVE_HAPPENED}"
    return answer(call, "unknown", text, may_have_happened=True)


def message_in(result: ToolResult, call_id: str | None) -> ToolMessage | None:
    found: list[ToolMessage] = []

    def keep(message: ToolMessage) -> ToolMessage:
        found.append(message)
        return message

    rewritten(result, call_id, keep)
    return found[0] if found else None


def outcome_in(message: ToolMessage | None) -> str:
    failed = message is not None and message.status == "error"
    return str((message.response_metadata if message else {}).get("outcome", "failed" if failed else "ok"))


def rewritten(result: Any, call_id: str | None, change: Callable[[ToolMessage], ToolMessage]) -> Any:
    """`result` with `change` applied to the call's message, which a tool may have put inside a Command."""
    if isinstance(result, ToolMessage):
        return change(result) if result.tool_call_id == call_id else result
    if isinstance(result, list):
        return [rewritten(item, call_id, change) for item in result]
    if isinstance(result, Command) and isinstance(result.update, dict) and "messages" in result.update:
        given = result.update["messages"]
        messages = convert_to_messages(given if isinstance(given, list) else [given])
        return replace(result, update={**result.update, "messages": rewritten(messages, call_id, change)})
    return result


def with_edit_note(result: R, call_id: str | None, args: dict[str, Any] | None) -> R:
    """The model's own message still shows the arguments that it wrote."""
    if args is None:
        return result
    shown = json.dumps(args, ensure_ascii=False)
    note = f"[A reviewer changed the arguments to {shown}. That was intended: don't repeat your own version.]"

    def add(message: ToolMessage) -> ToolMessage:
        details = {**message.response_metadata, "edited_args": args}
        return message.model_copy(update={"content": f"{note}\n{message.text}", "response_metadata": details})

    noted: R = rewritten(result, call_id, add)
    return noted


def shaped(message: ToolMessage, policy: Policy, limit: int, duration_ms: int) -> ToolMessage:
    """A tool's own message as the model should see it: plain text, checked, and no longer than allowed."""
    text, artifact = _text_of(message), _storable(message.artifact)
    data = artifact.get(STRUCTURED) if isinstance(artifact, dict) else None
    if data is None:
        data = _parsed(text)
    if artifact is None and data is not None:
        artifact = {STRUCTURED: data}
    elif artifact is None and not isinstance(message.content, str):
        artifact = {"content": message.content}

    outcome: CallOutcome = "failed" if message.status == "error" else "ok"
    shown = text
    if outcome == "ok" and (found := _output_problems(policy, text, data)):
        outcome = "bad_output"
        shown = f"The tool ran, but its result is withheld: it doesn't fit the output schema ({found})."
    elif outcome == "ok" and policy.result_fields and data is not None:
        shown = json.dumps(_picked(data, policy.result_fields), ensure_ascii=False)

    details = {**message.response_metadata, "outcome": outcome, "duration_ms": duration_ms}
    if outcome != "bad_output" and (shown != text or len(text) > limit):
        shown = paging.excerpt(shown, text, message.tool_call_id, limit)
        details |= {paging.WHOLE: text, paging.PAGE_CHARS: min(limit, 2**31)}
    return message.model_copy(
        update={
            # Some providers refuse an empty result.
            "content": shown or "(no output)",
            "artifact": artifact,
            "status": "success" if outcome == "ok" else "error",
            "response_metadata": details,
        }
    )


def latest_result(state: Any, tool: str, as_type: type[T]) -> T | None:
    """The structured result of the latest call of `tool` in a graph's state, as `as_type`.

    None if that call failed or gave none: an earlier result answers some other question.
    """
    for message in reversed(messages_of(state)):
        if isinstance(message, ToolMessage) and message.name == tool:
            data = message.artifact if message.status == "success" else None
            if isinstance(data, dict):
                data = data.get(STRUCTURED, data)
            return None if data is None else TypeAdapter(as_type).validate_python(data)
    return None


def _text_of(message: ToolMessage) -> str:
    if isinstance(message.content, str):
        text = message.content
    else:
        text = "\n".join(map(_block_text, message.content)) if message.content else "[]"
    # A lone surrogate, as from an undecodable file name, can't be sent to any model.
    return text if text.isascii() else text.encode(errors="replace").decode()


def _block_text(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    if block.get("type") == "json":
        return json.dumps(block, ensure_ascii=False, default=str)
    return str(block.get("text", f"[{block.get('type')} not shown]"))


def _storable(artifact: Any) -> Any:
    """An artifact that no checkpoint can hold would fail the run and leave the call unanswered."""
    try:
        codec.encode(artifact)
    except TypeError:
        return {"unstorable": type(artifact).__name__}
    return artifact


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text) if text.startswith(("{", "[")) else None
    except orjson.JSONDecodeError:
        return None


def _output_problems(policy: Policy, text: str, data: Any) -> str:
    if policy.output_schema is None:
        return ""
    checker = json_schema.validator(policy.output_schema)
    # By now the number 7 and the string "7" are the same text, so either reading will do.
    readings = [data] if data is not None else [text, *(_parsed(f"[{text}]") or [])[:1]]
    if any(map(checker.is_valid, readings)):
        return ""
    # The rule that was broken, not the value that broke it: the result is withheld.
    broken = (
        json_schema.located(error.absolute_path, f"{error.validator} {json.dumps(error.validator_value)}")
        for error in checker.iter_errors(readings[0])
    )
    return json_schema.summary(list(dict.fromkeys(broken)))


def _picked(data: Any, paths: list[str]) -> Any:
    if isinstance(data, list):
        return [_picked(item, paths) for item in data]
    if not isinstance(data, dict):
        return data
    picked = {}
    for key, value in data.items():
        if key in paths:
            picked[key] = value
        elif below := [path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")]:
            picked[key] = _picked(value, below)
    return picked
