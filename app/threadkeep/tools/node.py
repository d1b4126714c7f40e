"""`guarded_tool_node`: a stand-in for LangGraph's ToolNode that puts each call through the guard."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import patch_config
from langchain_core.tools import BaseTool
from langgraph.constants import END, START, TAG_HIDDEN
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send

from threadkeep.telemetry.observer import guard_tripped
from threadkeep.tools import paging
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.results import refusal
from threadkeep.tools.rules import Policies
from threadkeep.tools.transcript import ModelReply, messages_of, with_usable_calls
from threadkeep.upstream.pregel import one_call_input

# Passed beside the fan-out's own state, which would otherwise store the whole transcript a second time.
_STATE = "__threadkeep_state"


class _Call(TypedDict):
    call: ToolCall


class _FanOut(TypedDict):
    calls: list[ToolCall]
    outputs: Annotated[list[Any], operator.add]


class GuardedToolNode(Runnable[Any, Any]):
    """Answers every call of the last AI message in the state's `messages`."""

    name = "tools"

    def __init__(self, tools: Sequence[BaseTool | Callable[..., Any]], policies: Policies | None) -> None:
        guard = ToolGuard(policies)
        self._node = ToolNode(
            tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call
        )
        guard.verify(self._node.tools_by_name.values())
        self.tools = list(({paging.read_result.name: paging.read_result} | self._node.tools_by_name).values())
        """For `model.bind_tools`: the tools given, and the one that pages through long results."""

        # Interrupts are told apart by task, so parallel calls each need a task of their own.
        fan_out = StateGraph(_FanOut)
        fan_out.add_node("call", RunnableLambda(self._one, self._aone), input_schema=_Call)
        fan_out.add_conditional_edges(START, _one_task_each, ["call"])
        self._fan_out = fan_out.compile(name="tools").with_config(tags=[TAG_HIDDEN])

    @staticmethod
    def route(state: Any) -> str:
        """Like `tools_condition`, except that a malformed call goes to "tools" too."""
        last = next(reversed(messages_of(state)), None)
        return (
            "tools" if isinstance(last, AIMessage) and (last.tool_calls or last.invalid_tool_calls) else END
        )

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        work = _Work(input, config)
        if len(work.calls) > 1:
            return work.update(self._fan_out.invoke({"calls": work.calls, "outputs": []}, work.config))
        return work.update(self._one({"call": work.calls[0]}, work.config) if work.calls else {"outputs": []})

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        work = _Work(input, config)
        if len(work.calls) > 1:
            return work.update(await self._fan_out.ainvoke({"calls": work.calls, "outputs": []}, work.config))
        return work.update(
            await self._aone({"call": work.calls[0]}, work.config) if work.calls else {"outputs": []}
        )

    def _one(self, task: _Call, config: RunnableConfig) -> dict[str, list[Any]]:
        return _outputs(task, self._node.invoke(_with_state(task, config), config))

    async def _aone(self, task: _Call, config: RunnableConfig) -> dict[str, list[Any]]:
        return _outputs(task, await self._node.ainvoke(_with_state(task, config), config))


def guarded_tool_node(
    tools: Sequence[BaseTool | Callable[..., Any]], policies: Policies | None = None
) -> GuardedToolNode:
    """A stand-in for LangGraph's `ToolNode`. `policies` is keyed by tool name or glob."""
    return GuardedToolNode(tools, policies)


class _Work:
    """One visit to the node: the calls to run, and the update that their outputs make."""

    def __init__(self, state: Any, config: RunnableConfig | None) -> None:
        messages = list(messages_of(state))
        if (reply := ModelReply.latest(messages)) is None:
            raise ValueError(
                'The tool node found no AI message in the state\'s "messages". Put it after the model.'
            )
        message = with_usable_calls(reply.message)
        # Under the same id, so that `add_messages` replaces the original.
        self._mended = [] if message is reply.message else [message]
        if self._mended:
            messages[reply.position] = message
            state = _with_messages(state, messages)
        self._bare_list = isinstance(state, list)
        self._open = [call for call in message.tool_calls if call["id"] not in reply.answered]
        whole = len(reply.message.tool_calls)
        self._malformed = {
            call["id"]: [refusal(call, "the arguments are not a complete JSON object")]
            for call in message.tool_calls[whole:]
        }
        if self._malformed:
            guard_tripped("malformed_call")
            # So that a call which comes `after` one of these sees that it failed.
            state = _with_messages(state, [*messages, *(found[0] for found in self._malformed.values())])
        self.calls = [call for call in self._open if call["id"] not in self._malformed]
        self.config = patch_config(config, configurable={_STATE: state})

    def update(self, done: dict[str, Any]) -> Any:
        by_id = self._malformed | dict(done["outputs"])
        outputs = [
            *self._mended,
            *(item for call in self._open for item in by_id.get(call["id"], _swapped(call))),
        ]
        if not any(isinstance(item, Command) for item in outputs):
            return outputs if self._bare_list else {"messages": outputs}
        return [
            item if isinstance(item, Command) else Command(update={"messages": [item]}) for item in outputs
        ]


def _swapped(call: ToolCall) -> list[ToolMessage]:
    return [refusal(call, "the call was added while others of the same reply were paused")]


def _with_messages(state: Any, messages: list[Any]) -> Any:
    if isinstance(state, list):
        return messages
    if isinstance(state, dict):
        return {**state, "messages": messages}
    changed = copy.copy(state)
    object.__setattr__(changed, "messages", messages)
    return changed


def _one_task_each(state: _FanOut) -> list[Send]:
    return [Send("call", {"call": call}) for call in state["calls"]]


def _with_state(task: _Call, config: RunnableConfig) -> dict[str, Any]:
    return one_call_input(task["call"], config["configurable"][_STATE])


def _outputs(task: _Call, output: Any) -> dict[str, list[Any]]:
    """ToolNode gives one update, or a list of updates and Commands."""
    items: list[Any] = []
    for update in output if isinstance(output, list) else [output]:
        items += [update] if isinstance(update, Command) else update["messages"]
    return {"outputs": [[task["call"]["id"], items]]}
