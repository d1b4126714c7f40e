"""What the tests of A2A host, beside the graphs of support/graphs.py."""

from pathlib import Path
from typing import TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from threadkeep.graphs.scope import current_scope


@tool
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    with Path("refunds.txt").open("a") as paid:
        print(order, file=paid)
    return "refunded"


def one_step(state, node, **options):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile(**options)


class Noted(MessagesState):
    language: str


class Topic(TypedDict):
    topic: str
    length: int


async def ask_while_running(state):
    """As an MCP server's tool does."""
    return {"messages": [AIMessage(await current_scope.get().ask("colour?", None, 60))]}


parrot = one_step(Noted, lambda state: {"messages": [AIMessage(state["messages"][-1].content)]})
measure = one_step(Topic, lambda state: {"length": len(state["topic"])})
stepwise = one_step(Topic, lambda state: {"length": 1}, interrupt_before=["only"])
live = one_step(MessagesState, ask_while_running)
