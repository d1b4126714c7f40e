"""Guarded tools, and an agent for each way in which the Python API guards them."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from marks import gate, mark

from threadkeep import guarded_tool_node, guards, idempotency_key, skill


@skill(approval="amount > 100", recheck=lambda args: {"balance": 1000})
def refund(amount: int) -> str:
    """Refund an amount."""
    return mark(f"refunded {amount}")


@skill
def write_off() -> str:
    """Write a debt off."""
    return mark(f"written off for {get_config()['configurable']['langgraph_auth_user'].identity}")


@skill
async def send() -> str:
    """Send a parcel."""
    mark("sent")
    await gate("crash")
    return "It is on its way."


@skill
async def upsert() -> str:
    """Write a record."""
    mark(idempotency_key())
    await gate("crash")
    return "It is written."


@skill(effect="none")
def list_notes() -> str:
    """List the notes."""
    return "groceries"


model = ChatOpenAI(model="scripted", base_url=os.environ["TEST_MODEL_URL"], api_key="unused")

with_guards = create_agent(model, [refund], middleware=guards(max_steps=10))

tools = guarded_tool_node([refund])


async def think(state):
    return {"messages": [await model.bind_tools(tools.tools).ainvoke(state["messages"])]}


with_tool_node = StateGraph(MessagesState).add_node(think).add_node("tools", tools)
with_tool_node.add_edge(START, "think").add_conditional_edges("think", tools.route).add_edge("tools", "think")
