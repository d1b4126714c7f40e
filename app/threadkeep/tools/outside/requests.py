"""Turns an intercepted call into a request that the guard knows, and the guard's result back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from pydantic_core import to_jsonable_python

from threadkeep.tools.results import ToolResult, rewritten
from threadkeep.tools.transcript import ModelReply, messages_of
from threadkeep.upstream.tool_hooks import DirectCall, NodeCall, Task, without_injected
from threadkeep.wire import Json


@dataclass(frozen=True)
class Intercepted:
    made: NodeCall | DirectCall
    tool: BaseTool
    given: Any
    args: Json
    """As people and policies see them: JSON, without what is injected."""
    opaque: list[str]
    """The types of the arguments that have no JSON form."""
    call_id: str | None
    """None if the caller wants the tool's own return value, and no message."""
    messages: Sequence[Any]

    @classmethod
    def of(cls, made: NodeCall | DirectCall, tool: BaseTool, task: Task) -> "Intercepted":
        if isinstance(made, NodeCall):
            call, messages = made.request.tool_call, messages_of(made.request.state)
            given, call_id = call["args"], call["id"]
        else:
            given, call_id, messages = made.given, made.call_id, task.messages()
        named = (
            without_injected(tool, given) if isinstance(given, dict) else {next(iter(tool.args), ""): given}
        )
        opaque: list[str] = []

        def name_of(value: Any) -> str:
            opaque.append(type(value).__name__)
            return f"<{opaque[-1]}>"

        args = to_jsonable_python(_with_sorted_sets(named), bytes_mode="base64", fallback=name_of)
        return cls(made, tool, given, args, opaque, call_id, messages if isinstance(messages, list) else [])

    def candidates(self, reply: ModelReply | None) -> list[ToolCall]:
        """The calls of the model's reply that this one may be."""
        return [
            call
            for call in (reply.message.tool_calls if reply else ())
            if reply and call["name"] == self.tool.name and call["id"] not in reply.answered
            if (call["id"] == self.call_id if self.call_id else call["args"] == self.args)
        ]

    def request(self, call_id: str, task: Task, *, is_the_models: bool) -> ToolCallRequest:
        call = ToolCall(name=self.tool.name, args=self.args, id=call_id, type="tool_call")
        if isinstance(self.made, NodeCall):
            return self.made.request.override(tool_call=call)
        state = {"messages": self.messages if is_the_models else []}
        runtime: Any = ToolRuntime(
            state=state,
            tool_call_id=call_id,
            config=ensure_config(self.made.config),
            context=None,
            store=None,
            stream_writer=lambda _: None,
            execution_info=task.info,
        )
        return ToolCallRequest(tool_call=call, tool=self.tool, state=state, runtime=runtime)

    def execute(self, request: ToolCallRequest) -> Any:
        """Does what the graph's code had asked for, with any edit. Awaitable if that was."""
        given, args = self.given, request.tool_call["args"]
        if args != self.args:
            injected = given.keys() - self.args.keys() if isinstance(given, dict) else ()
            given = {**args, **{name: given[name] for name in injected}}
        if isinstance(self.made, DirectCall):
            return self.made.execute(given, request.runtime.config)
        return self.made.execute(request.override(tool_call={**self.made.request.tool_call, "args": given}))

    @property
    def wants_a_message(self) -> bool:
        return self.call_id is not None or isinstance(self.made, NodeCall)

    def with_its_id(self, result: ToolResult, stored_id: str | None) -> Any:
        if stored_id in (None, self.call_id):
            return result
        # A node that asks its model on every pass gets new ids for the same calls.
        return rewritten(result, stored_id, lambda one: one.model_copy(update={"tool_call_id": self.call_id}))


def _with_sorted_sets(value: Any) -> Any:
    """A set's order changes from one process to the next, and the call must stay the same."""
    if isinstance(value, dict):
        return {key: _with_sorted_sets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_sorted_sets(item) for item in value]
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else value
