"""Graphs that know nothing of Threadkeep. They run on the stock saver first, and are then hosted."""

import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.channels.delta import DeltaChannel
from langgraph.config import get_config, get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send, interrupt
from pydantic import BaseModel, field_validator

EFFECTS = Path(__file__).with_name("effects.log")


class PowerCut(BaseException):
    """Nothing catches it, so no error is stored, as after kill -9."""


def _paid(order):
    with EFFECTS.open("a") as file:
        file.write(f"{order}\n")
    if get_config()["configurable"].get("cut_the_power") is PowerCut:
        raise PowerCut
    return f"refunded {order} for {get_config()['configurable'].get('user_id')}"


@tool
def refund(order: str) -> str:
    """Refund an order."""
    return _paid(order)


@tool
def ask_and_refund(order: str) -> str:
    """Refund an order, if someone agrees."""
    return _paid(order) if interrupt({"refund": order}) == "yes" else "declined"


def model(state):
    last = state["messages"][-1]
    name, _, order = last.text.partition(" ")
    if last.type == "human" and name in ("refund", "ask_and_refund"):
        return {
            "messages": [AIMessage("", tool_calls=[{"id": "c1", "name": name, "args": {"order": order}}])]
        }
    if last.text == "recall":
        namespace = ("memories", get_config()["configurable"]["user_id"])
        return {"messages": [AIMessage(str([one.value for one in get_store().search(namespace)]))]}
    return {"messages": [AIMessage(f"heard {last.text}")]}


support = (
    StateGraph(MessagesState)
    .add_node(model)
    .add_node("tools", ToolNode([refund, ask_and_refund]))
    .add_edge(START, "model")
    .add_conditional_edges("model", tools_condition)
    .add_edge("tools", "model")
    .compile()
)


class Signing(TypedDict):
    names: list
    signed: Annotated[list, operator.add]


def sign(state):
    [name] = state["names"]
    return {"signed": [f"{name}: {interrupt(f'{name}?')}, {interrupt(f'{name}, really?')}"]}


class Signed(TypedDict):
    signed: Annotated[list, operator.add]


one_signature = StateGraph(Signing, output_schema=Signed).add_node(sign).add_edge(START, "sign").compile()
signatures = (
    StateGraph(Signing)
    .add_node("collect", one_signature)
    .add_conditional_edges(START, lambda state: [Send("collect", {"names": [one]}) for one in state["names"]])
    .compile()
)


class Order(BaseModel):
    total: int

    @field_validator("total")
    @classmethod
    def not_negative(cls, total):
        return abs(total)


@dataclass
class Address:
    town: str


class Typed(TypedDict, total=False):
    order: Order
    anything: Any
    seen: list


def fill(state):
    if "order" not in state:
        return {"order": Order(total=5), "anything": [Address("Oslo")]}
    return {"seen": [type(state["order"]).__name__, type(state["anything"][0]).__name__]}


typed = StateGraph(Typed).add_node(fill).add_edge(START, "fill").compile()


def in_batches(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(in_batches, snapshot_frequency=3)]


def count(state):
    return {"messages": [AIMessage(str(len(state["messages"])))]}


deltas = StateGraph(Deltas).add_node(count).add_edge(START, "count").compile()

held = (
    StateGraph(Signed)
    .add_node("send", lambda state: {"signed": ["sent"]})
    .add_edge(START, "send")
    .compile(interrupt_before=["send"])
)
held_after = (
    StateGraph(Signed)
    .add_sequence([(name, lambda state: {"signed": ["done"]}) for name in ("read", "draft", "send")])
    .add_edge(START, "read")
    .compile(interrupt_after=["draft"])
)
