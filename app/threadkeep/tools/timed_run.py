"""Runs a tool once under its timeout, on a thread of its own if it blocks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.graphs.scope import CONFIG_KEY_IDEMPOTENCY
from threadkeep.pacing import PausableTimeout
from threadkeep.tasks import start_thread
from threadkeep.tools.concurrency import Hold
from threadkeep.tools.effects import idempotency_key
from threadkeep.tools.results import ToolResult
from threadkeep.tools.rules import Rules
from threadkeep.upstream.base_tool import is_blocking

Runner = Callable[[ToolCallRequest, Hold], Awaitable[ToolResult]]


class OutOfTime(Exception):
    """Our own clock ran out, as opposed to a TimeoutError from inside the tool."""


async def run_timed(request: ToolCallRequest, run: Runner, hold: Hold, rules: Rules) -> ToolResult:
    """Raises OutOfTime, or whatever the tool raised."""
    # The tool node hands this very dict to the tool, and makes one for each call.
    config, key = request.runtime.config, idempotency_key()
    told = config["configurable"] = {**config.get("configurable", {}), CONFIG_KEY_IDEMPOTENCY: key}
    if not rules.as_written:
        told["idempotency_key"] = key
    if rules.timeout is None:
        return await run(request, hold)
    timeout = PausableTimeout(rules.timeout)
    told["pause_timeout"] = timeout.paused

    # A task of its own, so that a tool which ignores its cancellation can be left behind.
    work = asyncio.ensure_future(run(request, hold))
    hold.keep_until(work)
    work.add_done_callback(_mark_error_as_seen)
    try:
        async with timeout:
            await asyncio.wait([work])
    except TimeoutError:
        if not work.done():
            raise OutOfTime from None
    finally:
        work.cancel()
    if work.cancelled():
        raise RuntimeError("the tool cancelled itself")
    return work.result()


def _mark_error_as_seen(work: asyncio.Future[Any]) -> None:
    # Otherwise asyncio logs an abandoned tool's exception, arguments and all.
    if not work.cancelled():
        work.exception()


def async_runner(handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Runner:
    def run(request: ToolCallRequest, hold: Hold) -> Awaitable[ToolResult]:
        if request.tool and is_blocking(request.tool):
            request = request.override(tool=_on_its_own_thread(request.tool, hold))
        return handler(request)

    return run


def blocking_runner(handler: Callable[[ToolCallRequest], Any]) -> Runner:
    return lambda request, hold: _in_thread(hold, handler, request)


def _on_its_own_thread(tool: BaseTool, hold: Hold) -> BaseTool:
    """LangChain would use the loop's small shared pool, and never tell us when the thread ends."""

    async def ainvoke(call: Any, config: RunnableConfig | None = None) -> Any:
        return await _in_thread(hold, tool.invoke, call, config)

    # A copy keeps the class and the schema, from which the tool node learns what to inject.
    stand_in = tool.model_copy()
    object.__setattr__(stand_in, "ainvoke", ainvoke)
    return stand_in


def _in_thread(hold: Hold, work: Callable[..., Any], *args: Any) -> Awaitable[Any]:
    thread = start_thread(work, *args)
    hold.keep_until(thread)
    return asyncio.wrap_future(thread)
