"""Makes from a recorded call what its tool would have returned, or raises what it raised."""

import builtins
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.types import Command

from threadkeep.replay.record import Call
from threadkeep.replay.writes import messages_in
from threadkeep.tools import paging
from threadkeep.tools.failures import Handled
from threadkeep.tools.results import ToolResult, rewritten


def as_value(call: Call) -> Any:
    """For code that has called the tool with plain arguments, and gets no message."""
    entry = call.entry
    if entry and call.is_effect:
        if error := entry.result.get("error"):
            raise _exception(error)
        return entry.result["value"]
    if entry and entry.returned:
        return entry.returned[0]
    if entry and entry.error and not entry.finished:
        raise _exception(entry.error)
    assert call.message is not None
    # Only the text that the node made of the value is left.
    text = _as_returned(call.message).text
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text) if text.startswith(("{", "[")) else text
    return text


def as_result(call: Call, tool: BaseTool, call_id: str, transcript: list[Any] | None) -> ToolResult:
    """`transcript` is that of a ToolNode which is making the call. Raises Handled for a tool that failed."""
    entry, message = call.entry, call.message
    if entry and entry.error and not entry.finished and (transcript is None or message is None):
        raise _exception(entry.error)

    def renewed(one: ToolMessage) -> ToolMessage:
        return _as_returned(one).model_copy(update={"tool_call_id": call_id, "id": None})

    result: Any = message
    if entry and entry.finished and not isinstance(entry.result, ToolMessage):
        result = entry.result
    elif message is None:
        return ToolMessage(str(as_value(call)), name=call.name, tool_call_id=call_id)
    elif transcript is not None and entry is None:
        result = _as_command(call, message, tool) or message
    if isinstance(result, Command) and transcript is not None:
        result = _with_todays_transcript(result, call, transcript)
    made: ToolResult = rewritten(result, message.tool_call_id if message else call.call_id, renewed)
    # Totals and `unique` go on counting a failure that may have had its effect.
    if isinstance(made, ToolMessage) and call.outcome == "failed" and entry and entry.fingerprints:
        raise Handled(RuntimeError(made.text), made)
    return made


def _as_returned(message: ToolMessage) -> ToolMessage:
    """Without what the guard did to it, which today's guard does again by today's policy."""
    details, content = dict(message.response_metadata), message.content
    if details.pop("edited_args", None) is not None:
        content = message.text.partition("\n")[2]
    details.pop(paging.PAGE_CHARS, None)
    content = details.pop(paging.WHOLE, content)
    return message.model_copy(update={"content": content, "response_metadata": details})


def _exception(described: str) -> Exception:
    """Of a built-in class if it was one, so that the graph's `except` sees it as it did."""
    name, _, text = described.partition(": ")
    kind = getattr(builtins, name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(TypeError):
            return kind(text)
    return ToolException(described)


def _as_command(call: Call, message: ToolMessage, tool: BaseTool) -> Command[Any] | None:
    """Where no ledger has kept the Command, the writes of its task show what it did."""
    if (writes := call.writes) is None:
        return None
    others = {key: value for key, value in writes.update.items() if not any(messages_in(value))}
    if writes.is_the_parents:
        return Command(graph=Command.PARENT, update=writes.update, goto=writes.goto)
    # A `goto` is stored just like an edge, so only the tool's code can tell which it was.
    function = getattr(tool, "coroutine", None) or getattr(tool, "func", None)
    makes_commands = "Command" in getattr(getattr(function, "__code__", None), "co_names", ())
    if not (others or makes_commands):
        return None
    key = next((key for key in writes.update if key not in others), "messages")
    return Command(update={**others, key: [message]}, goto=writes.goto if makes_commands else ())


def _with_todays_transcript(command: Command[Any], call: Call, transcript: list[Any]) -> Command[Any]:
    """A handoff passes the whole transcript on, with the reply that made the call."""
    given = command.update.get("messages") if isinstance(command.update, dict) else None
    for position, message in reversed(list(enumerate(given if isinstance(given, list) else []))):
        if isinstance(message, AIMessage) and any(one["id"] == call.call_id for one in message.tool_calls):
            assert isinstance(command.update, dict) and given is not None
            return replace(command, update={**command.update, "messages": transcript + given[position + 1 :]})
    return command
