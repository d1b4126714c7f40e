"""A stand-in for a language model: a few patterns that call the notes tools."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

LABEL = "(offline demo model)"
HELP = (
    'I follow a few fixed rules. Try "list my notes", "read the welcome note", '
    '"add a note trip: pack the charger" or "delete the groceries note".'
)

_VERBS = {
    "delete_note": "delete|remove|erase|forget",
    "add_note": "add|create|write|save|remember",
    "read_note": "read|open|show|what(?:'s| is) (?:in|on)",
    "list_notes": "list|notes",
}
_FILLER_BEFORE = re.compile(
    r"^(?:(?:me|the|my|a|new|that|to)\s+)*(?:note(?:[\s:]+|$)(?:(?:called|named|titled|about)\s+)?)?",
    re.IGNORECASE,
)
_FILLER_AFTER = re.compile(r"(?:(?:\b(?:note|please|for me)|[\s,.!?]){1,20})$", re.IGNORECASE)


def choose_call(request: str) -> tuple[str, dict[str, str]] | None:
    """The tool that the request's first verb names, and its arguments."""
    verbs = "|".join(rf"\b(?P<{tool}>{words})\b" for tool, words in _VERBS.items())
    match = re.search(verbs, request, re.IGNORECASE)
    if match is None or match.lastgroup is None:
        return None
    tool, rest = match.lastgroup, _FILLER_BEFORE.sub("", request[match.end() :].strip())
    if tool == "add_note":
        title, colon, text = rest.partition(": ")
        if not colon:
            title, text = " ".join(rest.split()[:3]), rest
        return (tool, {"title": _bare(title), "text": text.strip()}) if _bare(title) else None
    title = _bare(rest)
    if tool == "list_notes" or not title or title.lower().split()[-1] == "notes":
        return "list_notes", {}
    return tool, {"title": title}


def _bare(title: str) -> str:
    return _FILLER_AFTER.sub("", title).strip("\"'` ")


class OfflineModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "threadkeep-offline-demo"

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: str | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        names = [convert_to_openai_tool(tool)["function"]["name"] for tool in tools]
        return self.bind(tool_names=[] if tool_choice == "none" else names)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        last = messages[-1]
        call = choose_call(last.text) if isinstance(last, HumanMessage) else None
        # The model sees a tool as server__tool, whatever the project calls the server.
        bound = {name.rpartition("__")[2]: name for name in kwargs.get("tool_names", ())}
        if call and call[0] in bound:
            chunk = tool_call_chunk(
                name=bound[call[0]], args=json.dumps(call[1]), id=f"call_{uuid4().hex}", index=0
            )
            yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[chunk]))
            return
        reply = last.text if isinstance(last, ToolMessage) else HELP
        for word in re.findall(r"\S+\s*", f"{LABEL} {reply}"):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))


model = OfflineModel()
