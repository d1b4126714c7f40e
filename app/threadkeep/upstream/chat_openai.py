"""ChatOpenAI, with hooks on what it sends and receives."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


class IncompleteStreamError(Exception):
    def __init__(self) -> None:
        super().__init__(
            "The stream ended without a finish signal, so the reply may be incomplete. "
            "If this model sends no finish reason, set `require_finish_signal` to false."
        )


class _RequiringFinish(ChatOpenAI):
    """Supplies `require_finish_signal`, which langchain-core has only since 1.9.3."""

    require_finish_signal: bool | None = None

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        whole = not self.require_finish_signal
        for chunk in super()._stream(*args, **kwargs):
            whole = whole or _is_finish(chunk)
            yield chunk
        if not whole:
            raise IncompleteStreamError

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        whole = not self.require_finish_signal
        async for chunk in super()._astream(*args, **kwargs):
            whole = whole or _is_finish(chunk)
            yield chunk
        if not whole:
            raise IncompleteStreamError


def _is_finish(chunk: ChatGenerationChunk) -> bool:
    # The Responses API ends with a status in place of a reason.
    return bool(
        (chunk.generation_info or {}).get("finish_reason") or chunk.message.response_metadata.get("status")
    )


if TYPE_CHECKING or "require_finish_signal" in ChatOpenAI.model_fields:
    _Base = ChatOpenAI
else:
    _Base = _RequiringFinish


if TYPE_CHECKING:
    _AnyChatOpenAI = ChatOpenAI
else:
    # As a pydantic model, the mixin would put its own fields in place of the other base's.
    _AnyChatOpenAI = object


class ChatHooks(_AnyChatOpenAI):
    """A mixin for any class that derives from BaseChatOpenAI."""

    def before_sending(self, payload: dict[str, Any], messages: Callable[[], list[BaseMessage]]) -> None:
        """May change a Chat Completions request. `messages` gives what it was made of."""

    def before_parsing(self, reply: dict[str, Any]) -> None:
        """May change a message of a whole response."""

    def after_parsing(self, reply: dict[str, Any], message: BaseMessage) -> None:
        """May add to a message, or a chunk of one, what ChatOpenAI left out."""

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        if "messages" in payload:
            self.before_sending(payload, lambda: self._convert_input(input_).to_messages())
        return payload

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if converted and chunk.get("choices"):
            self.after_parsing(chunk["choices"][0].get("delta") or {}, converted.message)
        return converted

    def _create_chat_result(
        self, response: dict[str, Any] | BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        body = response.model_dump(warnings=False) if isinstance(response, BaseModel) else response
        choices = (body.get("choices") or []) if isinstance(body, dict) else []
        for choice in choices:
            self.before_parsing(choice["message"])
        result = super()._create_chat_result(body, generation_info)
        for choice, generation in zip(choices, result.generations, strict=True):
            self.after_parsing(choice["message"], generation.message)
        return result


class WholeStreamChatOpenAI(_Base):
    """ChatOpenAI, with `require_finish_signal` in every version."""
