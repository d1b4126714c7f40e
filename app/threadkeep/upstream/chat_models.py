"""Takes all LangChain chat models away from their providers, for the rest of a process's life.

A test redirects them to its scripted server, so that streams and errors are real. A replay has whole recorded
messages, and gives those in place of any call.
"""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import SecretStr

_Messages = list[BaseMessage]


class _StockClient(BaseChatOpenAI):
    """Keeps the methods that its base is about to lose."""

    _generate = BaseChatOpenAI._generate
    _agenerate = BaseChatOpenAI._agenerate
    _stream = BaseChatOpenAI._stream
    _astream = BaseChatOpenAI._astream


def redirect_chat_models(url: str, name_of: Callable[[BaseChatModel], str]) -> None:
    """Make every chat model's class, present or future, ask the Chat Completions API at `url`."""

    @cache
    def client() -> _StockClient:
        return _StockClient(
            base_url=url, api_key=SecretStr("none"), max_retries=0, stream_usage=True, use_responses_api=False
        )

    def asked(model: BaseChatModel, options: dict[str, Any]) -> dict[str, Any]:
        """The rest of the options are one provider's own."""
        tools, schema = _tools_in(options), options.get("response_format")
        # Only with a class does the client parse the reply, and then it insists on strict tools.
        parsing = {"response_format": schema} if isinstance(schema, type) else {}
        for tool in tools if parsing else ():
            tool["function"]["strict"] = True
        return {"model": name_of(model), **({"tools": tools} if tools else {}), **parsing}

    def generate(self: BaseChatModel, messages: _Messages, *_: Any, **options: Any) -> ChatResult:
        return client()._generate(messages, **asked(self, options))

    async def agenerate(self: BaseChatModel, messages: _Messages, *_: Any, **options: Any) -> ChatResult:
        return await client()._agenerate(messages, **asked(self, options))

    def stream(
        self: BaseChatModel, messages: _Messages, *_: Any, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        return client()._stream(messages, **asked(self, options))

    def astream(
        self: BaseChatModel, messages: _Messages, *_: Any, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return client()._astream(messages, **asked(self, options))

    replaced = {"_generate": generate, "_agenerate": agenerate, "_stream": stream, "_astream": astream}
    # A class that has these is asked through them instead.
    unused = dict.fromkeys(["_stream_chat_model_events", "_astream_chat_model_events"])

    def redirect(kind: type[BaseChatModel]) -> None:
        for name, method in (replaced | unused).items():
            type.__setattr__(kind, name, method)

    def redirect_below(kind: type[Any]) -> None:
        for one in set(kind.__subclasses__()) - {_StockClient}:
            redirect(one)
            redirect_below(one)

    redirect_below(BaseChatModel)
    type.__setattr__(
        BaseChatModel, "__pydantic_init_subclass__", classmethod(lambda kind, **_: redirect(kind))
    )
    for name in ("_generate_with_cache", "_agenerate_with_cache"):
        setattr(BaseChatModel, name, _without_cache(getattr(BaseChatModel, name)))


def _without_cache(stock: Callable[..., Any]) -> Callable[..., Any]:
    """A project's cache would answer in the script's place, and keep scripted replies for real users."""

    def generate(self: BaseChatModel, *more: Any, **options: Any) -> Any:
        vars(self)["cache"] = False
        return stock(self, *more, **options)

    return generate


def _tools_in(options: dict[str, Any]) -> list[dict[str, Any]]:
    """In OpenAI's format, from whichever their class bound them in. A provider's own tools are left out."""
    found = []
    for tool in options.get("tools") or []:
        is_gemini = isinstance(tool, dict) and "function_declarations" in tool
        for one in tool["function_declarations"] if is_gemini else [tool]:
            try:
                found.append(json.loads(json.dumps(convert_to_openai_tool(one), default=str)))
            except (ValueError, TypeError):
                continue
    return [tool for tool in found if "function" in tool]


def replace_chat_models(
    reply: Callable[[list[BaseMessage], dict[str, Any], dict[str, Any]], AIMessage],
) -> None:
    """`reply` gets the messages, the call's metadata, and its options, such as `tools`."""

    def generate(
        self: BaseChatModel, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        message = reply(messages, run_manager.metadata if run_manager else {}, options)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def agenerate(self: BaseChatModel, *given: Any, **options: Any) -> ChatResult:
        return generate(self, *given, **options)

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("a model's stream_events() can't be given recorded replies")

    for name, replaced in [
        ("_generate_with_cache", generate),
        ("_agenerate_with_cache", agenerate),
        # With this, stream() goes the way of invoke().
        ("_should_stream", lambda *_, **__: False),
        ("_iter_v2_events", refuse),
        ("_aiter_v2_events", refuse),
    ]:
        setattr(BaseChatModel, name, replaced)
