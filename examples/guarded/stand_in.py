"""Two rules in place of a language model, so that the agent runs without a key."""

import re
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class StandIn(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *more: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=_reply_to(messages[-1]))])


def _reply_to(message: BaseMessage) -> AIMessage:
    if isinstance(message, ToolMessage):
        return AIMessage(message.text)
    if match := re.search(r"refund (\d+) for (\w+)", message.text, re.IGNORECASE):
        return _call("refund", order=match[2].upper(), amount=int(match[1]))
    if match := re.search(r"search (.+)", message.text, re.IGNORECASE):
        return _call("search", text=match[1].strip())
    return AIMessage('I stand in for a model. Try "search sofa" or "refund 40 for A1".')


def _call(name: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call_{uuid4().hex}"}])
