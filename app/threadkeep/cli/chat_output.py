"""A thread's messages and a run's events, as lines in the terminal."""

import json
import textwrap
from typing import Any

from threadkeep.cli.terminal import Terminal

_RESULT_CHARACTERS = 300


class ChatOutput:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._streamed: set[str | None] = set()
        self._shown: set[str] = set()

    def show_history(self, values: Any) -> None:
        for message in _messages(values):
            if message.get("type") == "human":
                self._terminal.line(f"> {_text(message)}", "bold")
            self._show_message(message)

    def show_event(self, event: str, data: Any) -> None:
        if event == "messages" and data[0].get("type") == "AIMessageChunk":
            if data[0].get("id") in self._shown:
                return
            if data[0].get("id") not in self._streamed:
                self._terminal.end_line()
            self._streamed.add(data[0].get("id"))
            self._terminal.write(_text(data[0]))
        elif event == "values":
            for message in _messages(data):
                self._show_message(message)
        elif event == "error":
            self._terminal.line(f"The run failed: {data.get('error')}: {data.get('message')}", "red")

    def _show_message(self, message: dict[str, Any]) -> None:
        identity = message.get("id") or json.dumps(message)
        if identity in self._shown:
            return
        self._shown.add(identity)
        text = _text(message)
        if message.get("type") == "tool":
            outcome = "failed" if message.get("status") == "error" else "returned"
            excerpt = text if len(text) <= _RESULT_CHARACTERS else f"{text[:_RESULT_CHARACTERS]}..."
            self._terminal.line(textwrap.indent(f"{message.get('name')} {outcome}: {excerpt}", "  "), "dim")
        elif "ai" in (message.get("type"), message.get("role")) or message.get("role") == "assistant":
            if text and identity not in self._streamed:
                self._terminal.line(text)
            for call in message.get("tool_calls") or []:
                self._terminal.line(f"  {call.get('name')} {as_json(call.get('args'))}", "cyan")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _messages(values: Any) -> list[dict[str, Any]]:
    messages = values.get("messages") if isinstance(values, dict) else None
    return (
        [message for message in messages if isinstance(message, dict)] if isinstance(messages, list) else []
    )


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(
        block if isinstance(block, str) else block.get("text", "")
        for block in content
        if isinstance(block, str) or block.get("type") == "text"
    )
