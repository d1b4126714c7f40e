"""Graphs for the tests of the LangGraph server API."""

import asyncio
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import interrupt


def chain(state, *nodes, **options):
    builder = StateGraph(state, **options).add_sequence(nodes)
    return builder.add_edge(
        START, nodes[0][0] if isinstance(nodes[0], tuple) else nodes[0].__name__
    ).compile()


@dataclass
class Voice:
    greeting: str = "Hello"
    api_key: str = ""


async def greet(state, runtime):
    voice, text = runtime.context, state["messages"][-1].text
    if text == "fail":
        raise ValueError("asked to fail")
    if text == "forget":
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][1:]]}
    while text.startswith("wait for ") and not Path(text.removeprefix("wait for ")).exists():
        await asyncio.sleep(0.02)
    return {"messages": [AIMessage(f"{voice.greeting}, {text}{voice.api_key}")]}


echo = chain(MessagesState, greet, context_schema=Voice)


class Trail(TypedDict):
    trail: Annotated[list[str], operator.add]


steps = chain(Trail, *[(name, lambda state, name=name: {"trail": [name]}) for name in "abc"])


def draft(state):
    return {"messages": [AIMessage("draft")]}


def ask(state):
    return {"messages": [AIMessage(f"answer: {interrupt('send it?')}")]}


review = chain(MessagesState, draft, ask)
nested = chain(MessagesState, ("inner", review))


def fold(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(fold, snapshot_frequency=7)]
    never_written: Annotated[list, DeltaChannel(fold)]


def count(state):
    assert isinstance(state["messages"][-1], HumanMessage)
    return {"messages": [AIMessage(str(len(state["messages"])))]}


deltas = chain(Deltas, count)


class Memory(TypedDict):
    namespace: list[str]
    put: dict[str, Any]
    found: list[Any]


def remember(state, *, store):
    if "put" in state:
        store.put(tuple(state["namespace"]), "note", state["put"])


async def recall(state, *, store):
    return {"found": [item.value for item in await store.asearch(tuple(state["namespace"]))]}


memory = chain(Memory, remember, recall)


def pay(amount: int) -> str:
    """Pay an amount."""
    with Path("payments").open("a") as file:
        file.write(f"{amount}\n")
    return "paid"
