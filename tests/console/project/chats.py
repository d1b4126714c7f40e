"""Graphs with messages, in the shapes that people write them."""

import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import interrupt
from pydantic import BaseModel

from threadkeep.agent.openai_compatible import CompatibleModel

llm = CompatibleModel(model="scripted")


def chain(state, *nodes):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)


async def chatbot(state):
    return {"messages": [await llm.ainvoke(state["messages"])]}


async def draft(state):
    reply = await llm.ainvoke(state["messages"])
    interrupt("Publish it?")
    return {"messages": [reply]}


def publish(state):
    return {"messages": [("assistant", "Published.")]}


plain = chain(MessagesState, chatbot)
pipeline = chain(MessagesState, draft, publish)


def count_stock(item: str) -> str:
    """How many are left."""
    return "7"


nested = (
    StateGraph(MessagesState).add_node("clerk", create_agent(llm, [count_stock])).add_edge(START, "clerk")
)


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


async def as_pair(state):
    return {"messages": [("assistant", (await llm.ainvoke(state["messages"])).text)]}


pairs = chain(Appended, as_pair, publish)


class Replaced(TypedDict):
    messages: list


async def rewrite(state):
    return {"messages": [*state["messages"], await llm.ainvoke(state["messages"])]}


unreduced = chain(Replaced, rewrite)


class Ticket(BaseModel):
    messages: Annotated[list, add_messages]
    customer: str
    priority: int = 1


def greet(state):
    return {"messages": [("assistant", f"Hello {state.customer}, priority {state.priority}.")]}


ticket = chain(Ticket, greet)
