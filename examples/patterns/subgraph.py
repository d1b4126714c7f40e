"""A subgraph that interrupts: its question reaches the client, and the answer finds its way back in."""

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

import outbox
from threadkeep import once


class Order(BaseModel):
    item: str
    paid: bool = False
    status: str = "new"


class Payment(BaseModel):
    """The subgraph's state. It shares these two keys with its parent."""

    item: str
    paid: bool = False


class Consent(BaseModel):
    pay: bool


def confirm(state: Payment) -> dict[str, bool]:
    # The resume runs this node again from its start. Without `once`, the item would be held twice.
    once("hold", lambda: outbox.send("hold", item=state.item))
    consent = interrupt({"question": f"Pay for {state.item}?"}, response_schema=Consent)
    return {"paid": consent.pay}


def settle(state: Payment) -> None:
    once("settle", lambda: outbox.send("charge" if state.paid else "release", item=state.item))


def close(state: Order) -> dict[str, str]:
    return {"status": "ordered" if state.paid else "cancelled"}


def make_graph() -> StateGraph[Order]:
    payment = StateGraph(Payment).add_sequence([confirm, settle]).add_edge(START, "confirm")

    builder = StateGraph(Order)
    # Compiled without a checkpointer of its own, the subgraph uses the server's.
    builder.add_node("payment", payment.compile())
    builder.add_node(close)
    builder.add_edge(START, "payment")
    builder.add_edge("payment", "close")
    return builder
