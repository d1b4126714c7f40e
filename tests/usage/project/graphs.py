"""Graphs that have never heard of Threadkeep, and tools for the agents."""

import os
from contextlib import suppress

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph


def chat(name="house", **more):
    return ChatOpenAI(model=name, base_url=os.environ["MODEL_URL"], api_key="k", max_retries=0, **more)


MODEL = chat(stream_usage=True)


def of(*nodes):
    return StateGraph(MessagesState).add_sequence(nodes).set_entry_point(nodes[0][0]).compile()


def in_a_thread(state):
    MODEL.invoke(state["messages"])


async def with_its_own_callbacks(state):
    await MODEL.ainvoke(state["messages"], {"callbacks": []})


async def blocking_the_loop(state):
    return {"messages": MODEL.invoke(state["messages"])}


async def stubborn(state):
    for _ in range(20):
        with suppress(Exception):
            await MODEL.ainvoke(state["messages"])


async def named(state, config: RunnableConfig):
    return {"messages": await chat(config["configurable"]["model"]).ainvoke(state["messages"])}


everywhere = of(("sub", of(("a", in_a_thread))), ("b", with_its_own_callbacks), ("c", blocking_the_loop))
catching = of(("a", stubborn))
choosing = of(("a", named))


@tool
async def consult(question: str) -> str:
    """Ask another model."""
    return (await MODEL.ainvoke(question)).text


@tool
def pay() -> str:
    """Pay."""
    return "paid"
