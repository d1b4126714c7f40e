"""Hooks for the pytest plugin's server: all chat models ask one address, and tools say when they run."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import SecretStr

Watcher = Callable[[str, Any], AbstractContextManager[None]]
"""Is given a tool's name and arguments, and goes around its run."""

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


def watch_tools(watcher: Watcher) -> None:
    """Call it before `tool_hooks.install`, so that it sees only the calls that the guard lets through."""
    run, arun = BaseTool.run, BaseTool.arun

    def around(tool: BaseTool, given: Any, options: dict[str, Any]) -> AbstractContextManager[None]:
        is_mapping = isinstance(given, dict)
        try:
            tool._to_args_and_kwargs(dict(given) if is_mapping else given, options.get("tool_call_id"))
        # A project's validator may raise anything. The tool's own code won't run.
        except Exception:
            return nullcontext()
        return watcher(tool.name, tool._filter_injected_args(given) if is_mapping else given)

    @wraps(run)
    def watched_run(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        with around(self, tool_input, options):
            return run(self, tool_input, *more, **options)

    @wraps(arun)
    async def watched_arun(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        with around(self, tool_input, options):
            return await arun(self, tool_input, *more, **options)

    for name, method in [("run", watched_run), ("arun", watched_arun)]:
        setattr(BaseTool, name, method)
