"""Routing on a tool's typed artifact: code, not the model's reading of a result, picks the next node."""

from itertools import takewhile
from typing import Annotated, Literal

from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic import BaseModel, Field

import outbox
from chat import chat_model
from threadkeep import guarded_tool_node, latest_result, once, skill

PROMPT = SystemMessage("Help customers with their parcels. Track a parcel before you say where it is.")


class Parcel(BaseModel):
    number: str
    status: Literal["on_its_way", "delivered", "lost"]


PARCELS = [Parcel(number="P1", status="on_its_way"), Parcel(number="P2", status="lost")]


@skill(args={"number": {"pattern": "^P[0-9]+$"}}, effect="none", timeout="local")
def track(number: Annotated[str, Field(description="Such as P1")]) -> Parcel:
    """Find out where a parcel is."""
    for parcel in PARCELS:
        if parcel.number == number:
            return parcel
    raise ValueError(f"there is no parcel {number}")


def lost_parcels(state: MessagesState) -> list[str]:
    # `latest_result` on the whole state would miss a parallel call, so it gets this step's results,
    # one at a time.
    results = takewhile(lambda message: isinstance(message, ToolMessage), reversed(state["messages"]))
    parcels = (latest_result([result], "track", Parcel) for result in results)
    return sorted({parcel.number for parcel in parcels if parcel and parcel.status == "lost"})


def after_tools(state: MessagesState) -> Literal["escalate", "model"]:
    return "escalate" if lost_parcels(state) else "model"


def escalate(state: MessagesState) -> MessagesState:
    numbers = lost_parcels(state)
    once("ticket", lambda: outbox.send("ticket", parcels=numbers))
    return {"messages": [AIMessage(f"We have lost {' and '.join(numbers)}. A colleague will write to you.")]}


def make_graph() -> StateGraph[MessagesState]:
    tools = guarded_tool_node([track])
    model = chat_model().bind_tools(tools.tools)

    async def think(state: MessagesState) -> MessagesState:
        return {"messages": [await model.ainvoke([PROMPT, *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node("model", think)
    builder.add_node("tools", tools)
    builder.add_node(escalate)
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools.route, ["tools", END])
    builder.add_conditional_edges("tools", after_tools)
    return builder
