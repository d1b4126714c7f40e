from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel


class Count(BaseModel):
    total: int


counter = StateGraph(Count).add_sequence(
    [
        ("add_one", lambda state: {"total": state.total + 1}),
        ("double", lambda state: {"total": state.total * 2}),
        ("negate", lambda state: {"total": -state.total}),
    ]
)
counter.add_edge(START, "add_one")


class Asking(TypedDict, total=False):
    question: Any
    schema: dict[str, Any]
    answer: Any


def ask(state: Asking) -> Asking:
    return {"answer": interrupt(state["question"], response_schema=state.get("schema"))}


asker = StateGraph(Asking).add_node(ask).add_edge(START, "ask")
