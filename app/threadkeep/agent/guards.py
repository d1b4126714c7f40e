"""An agent's guards as one middleware, for a declared agent or a `create_agent` of your own.

One, because LangChain wraps each middleware's hooks for tracing, at two hops to a thread per call even
with tracing off. Those hops cost more than the guards' own work.
"""

from asyncio import to_thread
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.agent.dynamic import DynamicPart
from threadkeep.agent.frontend import Frontend, end_if_waiting
from threadkeep.agent.openai_compatible import MOST_TOOLS_AT_OPENAI, is_at_openai
from threadkeep.agent.step import GuardedState, ModelGuard
from threadkeep.settings.agents import Limits
from threadkeep.tools.blocking import block_on
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.paging import cut_results, read_result
from threadkeep.tools.rules import Policies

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

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> ExtendedModelResponse[Any]:
        return block_on(self._call(request, lambda sent: to_thread(handler, sent), blocking=True))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> ExtendedModelResponse[Any]:
        return await self._call(request, handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        return self._tool_guard.wrap_tool_call(self._resolve(request), handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        return await self._tool_guard.awrap_tool_call(self._resolve(request), handler)

    async def _call(
        self, request: ModelRequest[Any], handler: Any, *, blocking: bool = False
    ) -> ExtendedModelResponse[Any]:
        outages: list[str] = []
        frontend = Frontend()
        if self._toolbox:  # Only a declared agent has one, and takes tools from its client.
            if end := end_if_waiting(request.state["messages"]):
                return end
            request, outages = self._toolbox.offer(request)
            frontend = Frontend.of(request, self._toolbox.reserves)
        notes = self._tool_guard.new_withdrawals(request)
        request = _with_paging(frontend.offer(request))
        step = await self._model_guard.call(
            request, handler, notes, outages, context=frontend.context, blocking=blocking
        )
        return frontend.set_aside(step)

    def _resolve(self, request: ToolCallRequest) -> ToolCallRequest:
        return self._toolbox.resolve(request) if self._toolbox else request


def _with_paging(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """`read_result` is there before any result is cut, because a change of tools loses the prompt cache."""
    names = [tool.name for tool in request.tools if isinstance(tool, BaseTool)]
    is_full = len(request.tools) == MOST_TOOLS_AT_OPENAI
    if read_result.name in names or (is_full and is_at_openai(request.model)):
        return request
    # A full list may be on its way to OpenAI through a proxy, so it grows only when it must.
    if (is_full or not names) and not cut_results(request.state["messages"]):
        return request
    return request.override(tools=[*request.tools, read_result])


_DEFAULT = Limits()


def guards(
    policies: Policies | None = None,
    *,
    max_steps: int = _DEFAULT.max_steps,
    token_budget: int | None = None,
    usd_budget: float | None = None,
    time_budget: float | str | None = None,
    max_repeats: int = _DEFAULT.max_repeats,
    context_tokens: int = _DEFAULT.context_tokens,
    model_retries: int = _DEFAULT.model_retries,
    retry_delay: float | str = _DEFAULT.retry_delay,
    fallback_answer: str = _DEFAULT.fallback_answer,
    show_prompt: bool = False,
    prompt_cache: bool = True,
    fallback_model: BaseChatModel | None = None,
    dynamic_prompt: Callable[..., Any] | None = None,
    output_schema: dict[str, Any] | None = None,
) -> list[AgentMiddleware[Any, Any, Any]]:
    """Middleware that checks and records tool calls, bounds the loop and fits each request to the model.

        create_agent(model, tools, middleware=[*yours, *guards({"refund": {"approval": "always"}})])

    Put it last, so that it measures the request after your own middleware has changed it. The arguments
    mean what they do in the project file.
    """
    given = locals()
    limits = Limits.model_validate({name: given[name] for name in Limits.model_fields})
    dynamic = DynamicPart(dynamic_prompt) if dynamic_prompt else None
    model_guard = ModelGuard(
        limits, fallback_model=fallback_model, dynamic=dynamic, output_schema=output_schema
    )
    return [Guards(ToolGuard(policies), model_guard)]
