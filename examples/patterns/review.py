"""A human review node: the model drafts, and a person publishes the draft, sends it back or drops it."""

from typing import Literal

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import outbox
from chat import chat_model
from threadkeep import once

PROMPT = SystemMessage("Write the announcement that the user asks for, and nothing else.")


class Verdict(BaseModel):
    action: Literal["publish", "revise", "drop"]
    feedback: str = "Try again."


async def draft(state: MessagesState) -> MessagesState:
    return {"messages": [await chat_model().ainvoke([PROMPT, *state["messages"]])]}


def review(state: MessagesState) -> Command[Literal["draft", "publish", "__end__"]]:
    # A resume runs this node again from its start, so the draft is made in a node of its own.
    verdict = interrupt({"draft": state["messages"][-1].text}, response_schema=Verdict)
    if verdict.action == "revise":
        return Command(goto="draft", update={"messages": [HumanMessage(verdict.feedback)]})
    return Command(goto="publish" if verdict.action == "publish" else "__end__")


def publish(state: MessagesState) -> MessagesState:
    # After a crash this node runs again too, and `once` keeps it from publishing twice.
    once("publish", lambda: outbox.send("announcement", text=state["messages"][-1].text))
    return {"messages": [AIMessage("Published.")]}


def make_graph() -> StateGraph[MessagesState]:
    builder = StateGraph(MessagesState)
    builder.add_node(draft)
    builder.add_node(review)
    builder.add_node(publish)
    builder.add_edge(START, "draft")
    builder.add_edge("draft", "review")
    return builder
