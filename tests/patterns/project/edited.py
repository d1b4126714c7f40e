"""Each way in which a step can lead to the next: a Command, parallel nodes, Sends, a join and a router."""

import operator
from datetime import date
from typing import Annotated

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send
from pydantic import BaseModel, Field


class Parcel(BaseModel):
    due: date


class State(MessagesState, total=False):
    log: Annotated[list[str], operator.add]
    items: list[str]
    amount: int
    parcel: Parcel


def logs(name):
    return name, lambda state: {"log": [name]}


builder = StateGraph(State)
builder.add_node("jump", lambda state: Command(update={"log": ["jump"]}, goto=["left", "right"]))
builder.add_node("each", lambda item: {"log": [item]})
builder.add_node("large", lambda state: {"log": [f"large {state['parcel'].due.year}"]})
for name in ("left", "right", "joined", "small"):
    builder.add_node(*logs(name))
builder.add_edge(START, "jump")
builder.add_edge(["left", "right"], "joined")
builder.add_conditional_edges("joined", lambda state: [Send("each", item) for item in state["items"]])
builder.add_conditional_edges("each", lambda state: state["amount"] > 9, {True: "large", False: "small"})
graph = builder.compile()


class Count(BaseModel):
    total: int = Field(ge=0)


counting = StateGraph(Count).add_node("add", lambda state: {"total": state.total + 1})
with_model = counting.add_edge(START, "add").add_edge("add", END).compile()

pausing = counting.compile(interrupt_before=["add"])
with_subgraph = StateGraph(Count).add_node("inner", pausing).add_edge(START, "inner").compile()
