"""Puts the calls that a subagent made to today's guard, though the tool that started it doesn't run."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from threadkeep.replay.record import Call

CALL_ID = "made_again_"
"""How the ids of these calls begin."""


def calls_made_by(host: Call, calls: Sequence[Call], tools: Mapping[str, BaseTool]) -> list[Call]:
    """Those of the graph that this call's tool ran, as far as they can be made again."""
    if host.entry and not host.entry.runs_a_graph:
        return []
    return [
        call
        for call in calls
        if host in call.within and call.namespace != host.namespace and (host.task_id or "") in call.namespace
        # Those of a subagent's own subagent come with its call.
        if not any(host in other.within for other in call.within)
        if call.name in tools and call.args is not None
        # A middleware that asked about a call is a part of the subagent, and would be missed.
        if call.review is None or (call.entry and call.entry.questions)
    ]


async def make_again(calls: Sequence[Call], tools: Mapping[str, BaseTool], config: RunnableConfig) -> None:
    """In a subgraph, so that each can pause for approval as it could in the subagent."""
    rounds = [
        [ToolCall(name=call.name, args=call.args or {}, id=f"{CALL_ID}{id(call):x}") for call in together]
        for _, together in groupby(calls, key=lambda call: call.round)
    ]

    async def next_round(state: MessagesState) -> Any:
        done = sum(isinstance(message, AIMessage) for message in state["messages"])
        return {"messages": [AIMessage("", tool_calls=rounds[done] if done < len(rounds) else [])]}

    builder = StateGraph(MessagesState).add_node("subagent", next_round)
    builder.add_node("tools", ToolNode(list(tools.values()), handle_tool_errors=True))
    builder.add_edge(START, "subagent").add_conditional_edges("subagent", tools_condition)
    await builder.add_edge("tools", "subagent").compile().ainvoke({"messages": []}, config)
