"""Graphs with which one caller can take much."""

import asyncio
import operator
import time
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from threadkeep import guards


class Model(BaseChatModel):
    _llm_type = "slow"

    def _generate(self, messages, *_, **__):
        time.sleep(float(messages[-1].text))
        return ChatResult(generations=[ChatGeneration(message=AIMessage("done"))])


agent = create_agent(Model(), [], middleware=guards(), checkpointer=False)


class Fan(TypedDict, total=False):
    node: str
    width: int
    given: Any
    done: Annotated[int, operator.add]


def ask_agent(seconds):
    agent.invoke({"messages": [("user", str(seconds))]})
    return {"done": 1}


def hold(name):
    """Keeps its thread until the test makes the file."""
    with Path(f"{name}.held").open("a") as file:
        file.write("x")
    while not Path(name).exists():
        time.sleep(0.5)
    return {"done": 1}


def nest(loop_depth):
    """Waits for the server's loop, which needs a thread for it."""
    if loop_depth:
        time.sleep(0.2)
        asyncio.run_coroutine_threadsafe(asyncio.to_thread(nest, loop_depth - 1), loops[0]).result()
    return {"done": 1}


loops = []


async def spread(state):
    loops.append(asyncio.get_running_loop())
    return [Send(state["node"], state["given"]) for _ in range(state["width"])]


_fan = StateGraph(Fan).add_node(ask_agent).add_node(hold).add_node(nest)
fan = _fan.add_conditional_edges(START, spread).compile()


def answer(state):
    return {"messages": [AIMessage("here")]}


plain = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()


@tool
async def look_up(number: int) -> str:
    """Takes a while."""
    await asyncio.sleep(0.3)
    return "found"


async def look_thrice(state):
    await asyncio.gather(*(look_up.ainvoke({"number": number}) for number in range(3)))


narrow = StateGraph(Fan).add_node(look_thrice).add_edge(START, "look_thrice").compile()
