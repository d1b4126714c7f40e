"""Proves at start that the guard can stop a call on the installed libraries, whose insides it hooks."""

import asyncio
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langsmith import tracing_context

from threadkeep.errors import StartupError
from threadkeep.secrets import described
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.outside import crossing
from threadkeep.tools.outside.interception import Interception
from threadkeep.upstream import tool_hooks

_LIBRARIES = ("langgraph", "langgraph-prebuilt", "langchain-core")


async def install_and_prove() -> None:
    """Raises StartupError."""
    try:
        tool_hooks.install()
        crossing.open_portals(asyncio.get_running_loop(), tool_hooks.interceptor)
        with tracing_context(enabled=False):
            missed = await _ways_past_the_guard()
    # A library that has changed may fail in any way.
    except Exception as error:
        missed = [f"the check failed with {described(error)}"]
    if missed:
        versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
        raise StartupError(
            f"Policies can't be enforced on graphs with {versions}: {'; '.join(missed)}. "
            "Install a newer Threadkeep, or the versions in its constraints.txt."
        )


async def _ways_past_the_guard() -> list[str]:
    ran: list[None] = []

    async def aprobe() -> None:
        ran.append(None)

    probe = StructuredTool.from_function(lambda: ran.append(None), aprobe, "probe", "Proves the guard.")
    node = ToolNode([probe])

    async def ainvoke(state: MessagesState) -> None:
        await probe.ainvoke({})

    async def invoke_on_the_loop(state: MessagesState) -> None:
        probe.invoke({})

    def catch(state: MessagesState) -> None:
        with suppress(Exception):
            probe.invoke({})

    ways: dict[str, Any] = {
        "an async ToolNode": node,
        "a sync ToolNode": lambda state: node.invoke(state),
        "ainvoke": ainvoke,
        "invoke in an async node": invoke_on_the_loop,
        "invoke in a node that catches errors": catch,
    }
    builder = StateGraph(MessagesState)
    for name, way in ways.items():
        builder.add_node(name, way).add_edge(START, name)
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "probe"}}
    reply = AIMessage("", tool_calls=[{"name": "probe", "args": {}, "id": "probe"}])
    with Interception(ToolGuard({"probe": {"approval": "always"}})).active():
        await graph.ainvoke({"messages": [reply]}, config)  # type: ignore[call-overload]
    asked = {task.name for task in (await graph.aget_state(config)).tasks if task.interrupts}  # type: ignore[arg-type]
    missed = [f"a call through {name} was not stopped" for name in ways if name not in asked]
    return missed or (["a call ran before it was approved"] if ran else [])
