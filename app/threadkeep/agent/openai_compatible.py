"""The chat model for OpenAI and the servers that imitate it, with their quirks handled."""

import json
from collections.abc import Callable, Mapping
from typing import Literal
from urllib.parse import urlsplit

from langchain_core.messages import BaseMessage
from pydantic import Field

from threadkeep.upstream.chat_openai import HookedChatOpenAI
from threadkeep.wire import Json

REASONING = "reasoning_content"
"""The key of `additional_kwargs` where LangChain and its clients look for reasoning text."""


def is_openai(base_url: str | None) -> bool:
    return base_url is None or (urlsplit(base_url).hostname or "").endswith((".openai.com", ".azure.com"))


class CompatibleModel(HookedChatOpenAI):
    send_reasoning: Literal["never", "turn", "always"] = "never"
    # Headers often hold keys, and callbacks are given the model's repr or its serialized form.
    default_headers: Mapping[str, str] | None = Field(default=None, repr=False)

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return False

    def before_sending(self, payload: Json, messages: Callable[[], list[BaseMessage]]) -> None:
        if "max_completion_tokens" in payload and not is_openai(self.openai_api_base):
            # Servers that don't know the newer name ignore it, and write without limit.
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        if self.send_reasoning != "never":
            for message, sent in zip(messages(), payload["messages"], strict=True):
                if reasoning := message.additional_kwargs.get(REASONING):
                    sent[REASONING] = reasoning

    def before_parsing(self, reply: Json) -> None:
        for call in reply.get("tool_calls") or []:
            call["function"]["name"] = call["function"].get("name") or ""
            call["function"]["arguments"] = _object_or_unparsable(call["function"].get("arguments"))

    def after_parsing(self, reply: Json, message: BaseMessage) -> None:
        text = reply.get(REASONING) or reply.get("reasoning")
        if text and isinstance(text, str):
            message.additional_kwargs[REASONING] = text


def _object_or_unparsable(arguments: object) -> str:
    """ChatOpenAI reports unparsable arguments as an invalid call, but raises on JSON that is no object."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return text if not text.strip() or text.lstrip().startswith("{") else f"arguments: {text}"
