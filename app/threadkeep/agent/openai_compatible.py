"""ChatOpenAI, taught the ways of the servers that imitate OpenAI."""

import json
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field

REASONING = "reasoning_content"
"""The key of `additional_kwargs` where LangChain and its clients look for reasoning text."""


def is_openai(base_url: str | None) -> bool:
    return base_url is None or (urlsplit(base_url).hostname or "").endswith((".openai.com", ".azure.com"))


class CompatibleModel(ChatOpenAI):
    send_reasoning: Literal["never", "turn", "always"] = "never"
    # Headers often hold keys, and callbacks are given the model's repr or its serialized form.
    default_headers: Mapping[str, str] | None = Field(default=None, repr=False)

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return False

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        if "messages" not in payload:
            return payload
        if "max_completion_tokens" in payload and not is_openai(self.openai_api_base):
            # Servers that don't know the newer name ignore it, and write without limit.
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        if self.send_reasoning != "never":
            messages = self._convert_input(input_).to_messages()
            for message, sent in zip(messages, payload["messages"], strict=True):
                if reasoning := message.additional_kwargs.get(REASONING):
                    sent[REASONING] = reasoning
        return payload

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if converted and chunk.get("choices"):
            _keep_reasoning(chunk["choices"][0]["delta"], converted.message)
        return converted

    def _create_chat_result(
        self, response: dict[str, Any] | BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        body = response.model_dump(warnings=False) if isinstance(response, BaseModel) else response
        choices = (body.get("choices") or []) if isinstance(body, dict) else []
        for choice in choices:
            for call in choice["message"].get("tool_calls") or []:
                call["function"]["name"] = call["function"].get("name") or ""
                call["function"]["arguments"] = _object_or_unparsable(call["function"].get("arguments"))
        result = super()._create_chat_result(body, generation_info)
        for choice, generation in zip(choices, result.generations, strict=True):
            _keep_reasoning(choice["message"], generation.message)
        return result


def _keep_reasoning(fields: dict[str, Any], message: BaseMessage) -> None:
    text = fields.get(REASONING) or fields.get("reasoning")
    if text and isinstance(text, str):
        message.additional_kwargs[REASONING] = text


def _object_or_unparsable(arguments: object) -> str:
    """ChatOpenAI reports unparsable arguments as an invalid call, but raises on JSON that is no object."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return text if not text.strip() or text.lstrip().startswith("{") else f"arguments: {text}"
