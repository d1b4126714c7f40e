"""Graphs of a user's own, with the guards that the library offers them."""

import asyncio
import os

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from toolbox import TOOLS, note, pass_gate

from threadkeep import EffectFailed, guarded_tool_node, guards, idempotency_key, mcp_tools, once

POLICIES = {"pay": {"approval": "amount > 100"}}

model = ChatOpenAI(model="scripted", base_url=os.environ["TEST_MODEL_URL"], api_key="unused")
tools = guarded_tool_node(TOOLS, POLICIES)
bound = model.bind_tools(tools.tools)


async def think(state: MessagesState):
    *earlier, last = state["messages"]
    # The scripted model, like the strictest chat templates, takes no user message straight after a result.
    if earlier and (earlier[-1].type, last.type) == ("tool", "human"):
        earlier.append(AIMessage("(stopped)"))
    return {"messages": [await bound.ainvoke([*earlier, last])]}


node = (
    StateGraph(MessagesState)
    .add_node("think", think)
    .add_node("tools", tools)
    .add_edge(START, "think")
    .add_conditional_edges("think", tools.route)
    .add_edge("tools", "think")
)


def only(function):
    return StateGraph(MessagesState).add_node("only", function).add_edge(START, "only")


def charge(state: MessagesState) -> str:
    at = state["messages"][-1].content
    note(at, idempotency_key())
    pass_gate(at)
    return "receipt"


@only
def once_sync(state: MessagesState):
    receipt = once("charge", lambda: charge(state))
    return {"messages": [AIMessage(f"{receipt} {interrupt('Anything else?')}")]}


@only
async def once_async(state: MessagesState):
    receipt = await once("charge", lambda: asyncio.to_thread(charge, state))
    return {"messages": [AIMessage(f"{receipt} {interrupt('Anything else?')}")]}


@only
def once_failing(state: MessagesState):
    try:
        once("charge", lambda: int(charge(state)))
    except EffectFailed as error:
        return {"messages": [AIMessage(f"{error} {interrupt('Anything else?')}")]}


agent = create_agent(model, TOOLS, middleware=guards(POLICIES))


@only
def nested_sync(state: MessagesState):
    return agent.invoke(state)


@only
async def unguarded(state: MessagesState, config):
    [meta] = [one for one in mcp_tools("shop") if one.name == "shop__meta"]
    return {"messages": [AIMessage(await meta.ainvoke({}, config))]}


@only
def chatter(state: MessagesState):
    at = state["messages"][-1].content
    try:
        for _ in FakeListChatModel(responses=["three"]).stream("Talk."):
            note(at, "token")
            pass_gate(at)
    finally:
        note(at, "over")
