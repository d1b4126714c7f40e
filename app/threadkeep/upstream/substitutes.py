"""Takes the work out of all LangChain tools, or all chat models, for the rest of a process's life."""

from collections.abc import Callable
from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool


def replace_tools(answer: Callable[[BaseTool, Any, str | None], Any], spared: BaseTool) -> None:
    """`answer` gets the tool, its input and the call's id. Call this before `tool_hooks.install`."""
    run, arun = BaseTool.run, BaseTool.arun

    def is_spared(tool: BaseTool) -> bool:
        # By its function, since the guard runs a copy.
        return getattr(tool, "func", None) is getattr(spared, "func", spared)

    def replaced_run(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        if is_spared(self):
            return run(self, tool_input, *more, **options)
        return answer(self, tool_input, options.get("tool_call_id"))

    async def replaced_arun(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        if is_spared(self):
            return await arun(self, tool_input, *more, **options)
        return answer(self, tool_input, options.get("tool_call_id"))

    for name, replaced in [("run", replaced_run), ("arun", replaced_arun)]:
        setattr(BaseTool, name, replaced)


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
