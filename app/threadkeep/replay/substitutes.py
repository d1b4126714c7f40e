"""Connects every tool of this process, and if asked every chat model, to the turn that is being replayed."""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.replay import subagents, tool_results
from threadkeep.replay.playback import Playback
from threadkeep.secrets import described
from threadkeep.tools import substitute
from threadkeep.tools.failures import Handled
from threadkeep.tools.guard import ToolGuard, outer_guard
from threadkeep.tools.paging import read_result
from threadkeep.tools.rules import Rules
from threadkeep.tools.transcript import messages_of
from threadkeep.upstream.chat_models import replace_chat_models
from threadkeep.upstream.stored_steps import nodes_in
from threadkeep.upstream.tool_hooks import without_injected
from threadkeep.upstream.tool_runs import replace_tools
from threadkeep.wire import Json, as_plain

_SUMMARY = "(A summary of the earlier messages stood here.)"


class ModelWatch(BaseCallbackHandler):
    """Sees a model fail even where the graph catches that, and goes on with an excuse or another model."""

    run_inline = True

    def __init__(self) -> None:
        self._calls: dict[UUID, str] = {}
        self.failures: dict[str, str] = {}
        """By the name of each model whose latest call has failed."""

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **more: Any) -> None:
        self._calls[run_id] = str((more.get("metadata") or {}).get("ls_model_name") or "the model")

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        self.failures.pop(self._calls.pop(run_id, ""), None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        name = self._calls.pop(run_id, None)
        if name and isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self.failures[name] = described(error)


class Substitutes:
    """Only one run goes on at a time, so whatever asks belongs to `playback`."""

    def __init__(self) -> None:
        self.playback: Playback | None = None
        self.models = ModelWatch()
        self.guarded_tools: dict[ToolGuard | None, dict[str, BaseTool]] = {}
        """By the guard that is put around each graph: those that only its policies apply to."""

    def install(self, *, recorded_model: bool) -> None:
        """Before the project is imported. There is no way back."""
        substitute.install(self)
        replace_tools(self._outside_the_guard, read_result)
        register_configure_hook(ContextVar("threadkeep_model_watch", default=self.models), inheritable=False)
        if recorded_model:
            replace_chat_models(self._reply)

    def expect(self, rules: Rules) -> None:
        if self.playback:
            self.playback.rules[rules.tool.name] = rules

    async def result_of(self, request: ToolCallRequest, *, by_a_node: bool, wants_a_message: bool) -> Any:
        assert request.tool is not None
        call = request.tool_call
        tools = self.guarded_tools.get(outer_guard.get(), {})
        if inside := self._playing(call["name"]).subagents_calls(call, tools):
            await subagents.make_again(inside, tools, request.runtime.config)
        transcript = None if by_a_node else list(messages_of(request.state))
        call_id = (call["id"] or "") if wants_a_message else None
        return self._answer(request.tool, call["args"], call_id, transcript)

    def value_of(self, key: str) -> Any:
        return tool_results.as_value(self._playing(key).take_call(key, {}, by_a_node=True))

    def _outside_the_guard(self, tool: BaseTool, given: Any, call_id: str | None) -> Any:
        """As on a thread of the graph's own making, or beside a guard that only covers one node."""
        args = (
            without_injected(tool, given) if isinstance(given, dict) else {next(iter(tool.args), ""): given}
        )
        try:
            return self._answer(tool, as_plain(args), call_id, None)
        except Handled as failure:
            return failure.result

    def _answer(self, tool: BaseTool, args: Json, call_id: str | None, transcript: list[Any] | None) -> Any:
        playback = self._playing(tool.name)
        call = playback.take_call(tool.name, args, by_a_node=transcript is None)
        playback.has_raised |= bool(call.entry and call.entry.error and not call.entry.finished)
        if call_id is None:
            return tool_results.as_value(call)
        if call_id.startswith(subagents.CALL_ID) and call.message:
            # Its Command would be for a graph that isn't there.
            call = replace(call, writes=None, entry=call.entry and replace(call.entry, result=call.message))
        return tool_results.as_result(call, tool, call_id, transcript)

    def _reply(self, messages: list[BaseMessage], metadata: Json, options: Json) -> AIMessage:
        # No recorded reply depends on what it says.
        if metadata.get("lc_source") == "summarization":
            return AIMessage(_SUMMARY)
        return self._playing("A model").take_reply(
            nodes_in(metadata.get("langgraph_checkpoint_ns", "")),
            messages[-1].text if messages else None,
            takes_any_text=not options.keys() & {"tools", "response_format"},
        )

    def _playing(self, name: str) -> Playback:
        if self.playback is None:
            raise ToolException(f"{name} was not run: in a replay, nothing answers outside a turn.")
        return self.playback
