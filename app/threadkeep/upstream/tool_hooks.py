"""Hooks in LangGraph and LangChain through which every tool call of a graph passes.

They are in the classes, since a graph may make its tools at any time, and share them with other graphs.
They do nothing in a context that has no interceptor.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINT_MAP,
    CONFIG_KEY_READ,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
)
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import _runner
from langgraph.pregel._write import ChannelWrite
from langgraph.runtime import ExecutionInfo

COUNTERS = ("interrupt_counter", "subgraph_counter", "call_counter")
"""By these a task numbers its interrupts, subgraphs and functional tasks, to find each again on a resume."""

_LIBRARIES = ("langgraph", "langchain_core", "threadkeep", "asyncio", "contextlib")
# Those of their coroutines that await a node, a tool or another function of the project's.
_CALLERS = ("RunnableCallable.ainvoke", "RunnableLambda._ainvoke", "StructuredTool._arun", "Tool._arun")


@dataclass(frozen=True)
class NodeCall:
    """A call that a ToolNode is about to execute, after any middleware."""

    request: ToolCallRequest
    is_alone: bool
    """Whether the node was sent this call, rather than a whole reply."""
    execute: Callable[[ToolCallRequest], Any]


@dataclass(frozen=True)
class DirectCall:
    """A call of a tool's `run` or `arun`, through which `invoke` and `ainvoke` go."""

    tool: BaseTool
    given: Any
    call_id: str | None
    config: RunnableConfig | None
    execute: Callable[[Any, RunnableConfig | None], Any]


class Interceptor(Protocol):
    def call(self, made: NodeCall | DirectCall) -> Any: ...

    async def acall(self, made: NodeCall | DirectCall) -> Any: ...

    def around(self, task: "Task") -> AbstractContextManager[None]:
        """Goes around a task of any graph, with all its retries."""

    def before_write(self) -> None:
        """A node has returned, and its result is about to be written."""


interceptor: ContextVar[Interceptor | None] = ContextVar("threadkeep_interceptor", default=None)


@dataclass(frozen=True)
class Task:
    """One task of a running graph, as its config shows it."""

    _configurable: dict[str, Any]

    @classmethod
    def of(cls, config: RunnableConfig | None) -> "Task | None":
        found = (config or {}).get("configurable", {})
        return cls(found) if CONFIG_KEY_SCRATCHPAD in found and CONFIG_KEY_RUNTIME in found else None

    @classmethod
    def current(cls) -> "Task | None":
        return cls.of(var_child_runnable_config.get())

    @property
    def info(self) -> ExecutionInfo:
        info: ExecutionInfo = self._configurable[CONFIG_KEY_RUNTIME].execution_info
        return info

    @property
    def checkpoints(self) -> dict[str, str]:
        """Where its own graph and each one around it stands, by namespace."""
        return dict(self._configurable.get(CONFIG_KEY_CHECKPOINT_MAP, {}))

    def messages(self) -> Any:
        """None if its graph's state has none."""
        try:
            return self._configurable[CONFIG_KEY_READ]("messages", False)
        except KeyError:
            return None

    def counter(self, name: str) -> Callable[[], int]:
        counter: Callable[[], int] = getattr(self._configurable[CONFIG_KEY_SCRATCHPAD], name)
        return counter

    def set_counter(self, name: str, counter: Callable[[], int]) -> None:
        object.__setattr__(self._configurable[CONFIG_KEY_SCRATCHPAD], name, counter)


def may_run_project_code(work: Any) -> bool:
    """Of a coroutine that is about to become a task."""
    frame = getattr(work, "cr_frame", None)
    if frame is None or frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
        return True
    if work.__qualname__ == "ToolNode._arun_one":
        node = frame.f_locals["self"]
        return bool(node._wrap_tool_call or node._awrap_tool_call)
    return work.__qualname__ in _CALLERS and not isinstance(frame.f_locals.get("self"), ToolNode)


def without_injected(tool: BaseTool, args: dict[str, Any]) -> dict[str, Any]:
    return tool._filter_injected_args(args)


@cache
def install() -> None:
    """Raises AttributeError if a library has moved what is hooked."""
    execute, aexecute = ToolNode._execute_tool_sync, ToolNode._execute_tool_async
    run, arun, do_write, submit = (
        BaseTool.run,
        BaseTool.arun,
        ChannelWrite.do_write,
        ThreadPoolExecutor.submit,
    )

    @wraps(execute)
    def hooked_execute(self: ToolNode, request: ToolCallRequest, *more: Any) -> Any:
        if (hook := interceptor.get()) is None:
            return execute(self, request, *more)
        return hook.call(_node_call(execute, self, request, *more))

    @wraps(aexecute)
    async def hooked_aexecute(self: ToolNode, request: ToolCallRequest, *more: Any) -> Any:
        if (hook := interceptor.get()) is None:
            return await aexecute(self, request, *more)
        return await hook.acall(_node_call(aexecute, self, request, *more))

    @wraps(run)
    def hooked_run(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        if (hook := interceptor.get()) is None:
            return run(self, tool_input, *more, **options)
        return hook.call(_direct_call(run, self, tool_input, more, options))

    @wraps(arun)
    async def hooked_arun(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        if (hook := interceptor.get()) is None:
            return await arun(self, tool_input, *more, **options)
        return await hook.acall(_direct_call(arun, self, tool_input, more, options))

    run_task, arun_task = _runner.run_with_retry, _runner.arun_with_retry  # type: ignore[attr-defined]

    @wraps(run_task)
    def hooked_run_task(task: Any, *more: Any, **options: Any) -> Any:
        with _around(task.config):
            return run_task(task, *more, **options)

    @wraps(arun_task)
    async def hooked_arun_task(task: Any, *more: Any, **options: Any) -> Any:
        with _around(task.config):
            return await arun_task(task, *more, **options)

    @wraps(do_write)
    def hooked_write(config: RunnableConfig, *more: Any, **options: Any) -> None:
        if hook := interceptor.get():
            hook.before_write()
        do_write(config, *more, **options)

    def hooked_submit(self: ThreadPoolExecutor, work: Any, /, *more: Any, **options: Any) -> Any:
        # A plain pool, and `loop.run_in_executor`, would carry a call out of the guard's sight.
        return submit(
            self, partial(copy_context().run, work) if interceptor.get() else work, *more, **options
        )

    for owner, name, hooked in [
        (ToolNode, "_execute_tool_sync", hooked_execute),
        (ToolNode, "_execute_tool_async", hooked_aexecute),
        (BaseTool, "run", hooked_run),
        (BaseTool, "arun", hooked_arun),
        (_runner, "run_with_retry", hooked_run_task),
        (_runner, "arun_with_retry", hooked_arun_task),
        (ChannelWrite, "do_write", staticmethod(hooked_write)),
        (ThreadPoolExecutor, "submit", hooked_submit),
    ]:
        setattr(owner, name, hooked)


def _around(config: RunnableConfig) -> AbstractContextManager[None]:
    hook = interceptor.get()
    return hook.around(task) if hook and (task := Task.of(config)) else nullcontext()


def _node_call(stock: Callable[..., Any], node: ToolNode, request: ToolCallRequest, *more: Any) -> NodeCall:
    return NodeCall(request, more[0] == "tool_calls", lambda changed: stock(node, changed, *more))


def _direct_call(
    stock: Callable[..., Any], tool: BaseTool, given: Any, more: tuple[Any, ...], options: dict[str, Any]
) -> DirectCall:
    def execute(changed: Any, config: RunnableConfig | None) -> Any:
        return stock(tool, changed, *more, **{**options, "config": config})

    return DirectCall(tool, given, options.get("tool_call_id"), options.get("config"), execute)
