"""Graphs of the shapes that AG-UI has to carry, and a tool that pays."""

import operator
import os
from pathlib import Path
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.config import get_config, get_stream_writer
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt


@tool
def refund(order: str, amount: float) -> str:
    """Pay a customer."""
    with Path(__file__).with_name("paid.txt").open("a") as paid:
        paid.write(f"{order}\n")
    return f"paid {order}"


def of_one_node(state, node, **options):
    return StateGraph(state).add_node("work", node).add_edge(START, "work").compile(**options)


class Board(MessagesState):
    title: str
    notes: Annotated[list[str], operator.add]


def note(state):
    get_stream_writer()({"type": "progress", "done": 1})
    told = get_config()["configurable"].get("ag_ui", {}).get("forwarded_props")
    return {"notes": ["seen"], "messages": [{"role": "assistant", "content": f"{state.get('title')} {told}"}]}


def confirm(state):
    return {"messages": [AIMessage("yes" if interrupt("Sure?") else "no")]}


def forget(state):
    old = [RemoveMessage(message.id) for message in state["messages"][:-1]]
    return {"messages": [*old, AIMessage(f"got {state['messages'][-1].text} after {len(old)}")]}


def fail_at_first(state):
    if get_config()["configurable"]["thread_id"] not in FAILED:
        FAILED.add(get_config()["configurable"]["thread_id"])
        raise KeyError("no luck")
    return {"messages": [AIMessage("lucky")]}


class Question(TypedDict):
    question: str
    length: int


class Sum(TypedDict):
    number: int
    parts: Annotated[list[int], operator.add]


class Whole(TypedDict):
    messages: list
    number: int


class Loose(TypedDict):
    messages: Annotated[list, operator.add]


@entrypoint()
def shout(text: str) -> str:
    return text.upper()


FAILED = set()
model = ChatOpenAI(model="scripted", base_url=os.environ["TEST_MODEL_URL"], api_key="unused")
board = of_one_node(Board, note)
asks = of_one_node(MessagesState, confirm)
forgets = of_one_node(MessagesState, forget)
flaky = of_one_node(MessagesState, fail_at_first)
stops = of_one_node(MessagesState, forget, interrupt_before=["work"])
nested = of_one_node(MessagesState, create_agent(model, [refund]))
measures = of_one_node(Question, lambda state: {"length": len(state["question"])})
loose = of_one_node(Loose, lambda state: {"messages": [("ai", f"{len(state['messages'])} so far"), 7]})
whole = of_one_node(
    Whole,
    lambda state: {
        "messages": [*state["messages"], AIMessage(str(state.get("number")))],
        "number": 2**60 + 1,
    },
)
spreads = (
    StateGraph(Sum)
    .add_node("work", lambda part: {"parts": [part]})
    .add_conditional_edges(START, lambda state: [Send("work", part) for part in range(state["number"])])
    .compile()
)
