"""All of an agent's guards as one middleware.

LangChain wraps each middleware's hooks for tracing, at two hops to a thread per call even with tracing off.
Those hops cost more than the guards' own work.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from threadkeep.agent.model_calls import Handler
from threadkeep.agent.step import GuardedState, ModelGuard
from threadkeep.tools.guard import ToolGuard

if TYPE_CHECKING:
    # `guards()` has no use for the MCP libraries, which are slow to import.
    from threadkeep.agent.toolbox import McpToolbox


class Guards(AgentMiddleware[GuardedState, Any, Any]):
    """The model's guard is innermost, because it has to measure the request as it is finally sent."""

    state_schema = GuardedState

    def __init__(
        self, tool_guard: ToolGuard, model_guard: ModelGuard, toolbox: "McpToolbox | None" = None
    ) -> None:
        self._toolbox = toolbox
        self._tool_guard = tool_guard
        self._model_guard = model_guard

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        update: dict[str, Any] = {}
        step = partial(self._model_guard.call_blocking, handler=handler, update=update)
        return _with_update(self._tool_guard.wrap_model_call(self._offer(request), step), update)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Handler
    ) -> ExtendedModelResponse[Any]:
        update: dict[str, Any] = {}
        step = partial(self._model_guard.call, handler=handler, update=update)
        return _with_update(await self._tool_guard.awrap_model_call(self._offer(request), step), update)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
    ) -> Any:
        return self._tool_guard.wrap_tool_call(self._resolve(request), handler)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> Any:
        return await self._tool_guard.awrap_tool_call(self._resolve(request), handler)

    def _offer(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        return self._toolbox.offer(request) if self._toolbox else request

    def _resolve(self, request: ToolCallRequest) -> ToolCallRequest:
        return self._toolbox.resolve(request) if self._toolbox else request


def _with_update(response: ModelResponse[Any], update: dict[str, Any]) -> ExtendedModelResponse[Any]:
    return ExtendedModelResponse(response, Command(update=update) if update else None)
