"""A graph that has never heard of Threadkeep."""

import os

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tools import refund


@tool("notes__list_notes")
def list_notes() -> str:
    """List the notes."""
    return "There are none."


TOOLS = [list_notes, refund]
model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key="unused").bind_tools(TOOLS)


async def think(state: MessagesState):
    return {"messages": [await model.ainvoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(TOOLS)).add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition).add_edge("tools", "think")
