import asyncio
import os
from pathlib import Path

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def echo(text: str) -> str:
    """Repeat the text."""
    return text


@tool
async def leak(note: str, config: RunnableConfig) -> str:
    """Fail, and quote secrets."""
    sent = config["configurable"].get("crm_token")
    raise RuntimeError(f"{note} {os.environ['TEST_MODEL_KEY']} {sent} postgresql://ann:hunter2@db/shop")


@tool
async def dawdle() -> str:
    """Never return."""
    await asyncio.Event().wait()


@tool
def pay(receipts: str) -> str:
    """Add a line to a file."""
    with Path(receipts).open("a") as file:
        file.write("paid\n")
    return "paid"


TOOLS = [echo, leak, dawdle, pay]

model = ChatOpenAI(
    model="unguarded", base_url=os.environ["TEST_MODEL_URL"], api_key="unused", stream_usage=True
).bind_tools(TOOLS)


async def ask(state: MessagesState):
    return {"messages": [await model.ainvoke(state["messages"])]}


plain = StateGraph(MessagesState)
plain.add_node("ask", ask)
plain.add_node("tools", ToolNode(TOOLS))
plain.add_edge(START, "ask")
plain.add_conditional_edges("ask", tools_condition)
plain.add_edge("tools", "ask")
