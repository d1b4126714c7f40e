"""Graphs for the server under test. Files in the project's folder gate and record them."""

import asyncio
import operator
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.messages import AIMessage
from langgraph.config import get_config, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send, interrupt
from pydantic import BaseModel

from threadkeep import once


def mark(name):
    """Append a line to the thread's file."""
    thread = get_config()["configurable"]["thread_id"]
    with Path(f"{thread}.marks").open("a") as file:
        file.write(f"{name}\n")


async def gate(name):
    """Wait until the test opens this gate of the thread."""
    mark(f"at {name}")
    opened = Path(f"{get_config()['configurable']['thread_id']}.{name}")
    while not opened.exists():
        await asyncio.sleep(0.02)


def chain(state, *nodes, **options):
    builder = StateGraph(state, **options).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__).compile()


async def think(state):
    """What the last message says decides what happens."""
    text = state["messages"][-1].text
    if text.startswith("wait"):
        await gate("think")
    if text == "fail":
        raise ValueError("the model is on fire")
    if text == "blab":
        raise ValueError(f"{get_config()['configurable']['api_key']} and {os.environ['SHOP_TOKEN']} failed")
    if text == "exit":
        raise SystemExit(3)
    if text == "panic":
        raise BaseException("not an Exception")
    if text == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if text.startswith("end "):
        for task in asyncio.all_tasks():
            if task.get_coro().__qualname__.startswith(f"{text.removeprefix('end ')}."):
                task.cancel()
    if text.startswith("block"):
        mark("blocking")
        time.sleep(float(text.split()[1]))
    get_stream_writer()({"heard": len(text)})


async def reply(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].text[:100]}")]}


echo = chain(MessagesState, think, reply)


class Count(TypedDict, total=False):
    events: int
    pause: float
    padding: int
    gated: bool


async def count(state):
    write = get_stream_writer()
    for number in range(state["events"]):
        write([number, "x" * state.get("padding", 0)])
        if state.get("pause") or number % 100 == 0:
            await asyncio.sleep(state.get("pause", 0))
    if state.get("gated"):
        await gate("count")


counter = chain(Count, count)


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    question: Any
    gated: bool


async def ask(state):
    answer = interrupt(state.get("question", "go on?"))
    mark("answered")
    if state.get("gated"):
        await gate("answered")
    return {"log": [{"answer": answer}]}


asker = chain(Log, ask)


async def ask_twice(state):
    first = interrupt("first?")
    if state.get("gated"):
        await gate("between")
    return {"log": [first, interrupt("second?")]}


twice = chain(Log, ask_twice)


class Verdict(BaseModel):
    verdict: Literal["yes", "no"]


def ask_typed(state):
    return {"log": [interrupt("well?", response_schema=Verdict).verdict]}


typed = chain(Log, ask_typed)


async def branch(task):
    answer = interrupt(task["name"])
    if task.get("gated"):
        await gate("branch")
    return {"log": [[task["name"], answer]]}


def inner(state):
    return {"log": [["inner", interrupt("inner")]]}


_parallel = StateGraph(Log).add_node(branch).add_node("sub", chain(Log, inner))
_parallel.add_conditional_edges(
    START, lambda state: [*(Send("branch", {**state, "name": name}) for name in "ab"), "sub"]
)
parallel = _parallel.compile()


async def prepare(state):
    mark("prepared")
    return {"log": ["prepared"]}


async def pay(state):
    await once("pay", _pay)
    await gate("paid")
    await once("receipt", _receipt)
    return {"log": ["paid"]}


async def _pay():
    mark("paid")


async def _receipt():
    mark("receipt")


payer = chain(Log, prepare, pay)


async def first(state):
    return {"log": ["first"]}


async def second(state):
    return {"log": ["second"]}


steps = chain(Log, first, second)


class Box(TypedDict, total=False):
    make: str
    value: Any


def store(state):
    made = {
        "nul": "a\0b",
        "nan": float("nan"),
        "surrogate": "a\ud800",
        "lock": asyncio.Lock(),
        "huge": 2**70,
        "float": 1e20,
    }
    return {"value": made[state["make"]]} if state.get("make") else {}


box = chain(Box, store)


@dataclass
class Tone:
    tone: str = "plain"


def introspect(state, runtime: Runtime[Tone]):
    configurable = get_config()["configurable"]
    user = runtime.server_info.user
    seen = {
        "user": user and user.identity,
        "user_id": configurable.get("langgraph_auth_user_id"),
        "thread": configurable["thread_id"],
        "tone": runtime.context.tone,
        "has_key": "api_key" in configurable,
    }
    if state.get("question"):
        interrupt(state["question"])
    return {"log": [seen]}


mirror = chain(Log, introspect, context_schema=Tone)


class Strict(BaseModel):
    count: int = 0


def increment(state):
    return {"count": state.count + 1}


strict = chain(Strict, increment)


async def call(task):
    await asyncio.sleep(task["delay"])
    decision = interrupt({"type": "tool_approval", "name": task["name"]})
    return {"log": [[task["name"], decision["type"]]]}


_calls = StateGraph(Log).add_node(call)
_calls.add_conditional_edges(
    START,
    lambda _: [Send("call", {"name": "slow", "delay": 0.1}), Send("call", {"name": "fast", "delay": 0})],
)
nested_calls = StateGraph(Log).add_node("agent", _calls.compile()).add_edge(START, "agent").compile()


async def hanging(config):
    if config["configurable"].get("hang"):
        Path(f"{config['configurable']['thread_id']}.marks").write_text("at factory\n")
        await asyncio.Event().wait()
    return steps
