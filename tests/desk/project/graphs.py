"""Graphs of a user's own, for the desk."""

import asyncio
import os

from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from till import TOOLS, pay

from threadkeep import guarded_tool_node

FINANCE = {"approval": "amount > 100", "role": os.environ.get("TEST_ROLE", "finance") or None}

tools = guarded_tool_node(TOOLS, {"refund": FINANCE, "confirm": FINANCE})
model = ChatOpenAI(model="scripted", base_url=os.environ["TEST_MODEL_URL"], api_key="unused", max_retries=0)
bound = model.bind_tools(tools.tools)


async def think(state: MessagesState):
    # Only the last message, so that no transcript that an owner makes up is refused by the model.
    last = state["messages"][-1]
    return {"messages": [await bound.ainvoke([last]) if last.type == "human" else AIMessage("Done.")]}


node = (
    StateGraph(MessagesState)
    .add_node("model", think)
    .add_node("tools", tools)
    .add_edge(START, "model")
    .add_conditional_edges("model", tools.route)
    .add_edge("tools", "model")
)


def review(state: MessagesState):
    policy = {"role": "finance"} if "finance" in state["messages"][-1].text else {}
    return {"messages": [AIMessage(f"review: {interrupt({'question': 'Pay?', 'policy': policy})}")]}


def release(state: MessagesState):
    return {"messages": [AIMessage(pay("release", "reviewed", 1))]}


async def linger(state: MessagesState):
    if "linger" in state["messages"][0].text:
        await asyncio.sleep(60)


reviewed = StateGraph(MessagesState).add_sequence([review, release, linger]).add_edge(START, "review")
nested = StateGraph(MessagesState).add_node("inner", reviewed.compile()).add_edge(START, "inner")


def twice(state: MessagesState):
    return {"messages": [AIMessage(f"{interrupt('First?')} {interrupt('Second?')}")]}


asks_twice = StateGraph(MessagesState).add_node(twice).add_edge(START, "twice")
