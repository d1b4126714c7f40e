"""What a graph's author may rely on, in graphs that have never heard of Threadkeep."""

import asyncio
import threading
import time
import uuid
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolArg, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel
from shapes import BY_NAME, around, model
from till import TOOLS, pay


@tool(response_format="content_and_artifact")
def picture(order: str, amount: float):
    """Return blocks, far too many characters, and an artifact."""
    return [{"type": "text", "text": "x" * 9000}, {"type": "text", "text": order}], {"size": amount}


@tool
def count(order: str, amount: float, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> Command:
    """Read the state, and answer through a Command."""
    seen = f"{len(state['messages'])} {sorted(runtime.config['configurable'].keys() & {'idempotency_key'})}"
    return Command(update={"messages": [ToolMessage(seen, tool_call_id=runtime.tool_call_id)]})


@tool(return_direct=True)
def last_word(order: str, amount: float) -> str:
    """End the turn."""
    return "That is all."


@tool
def question(order: str, amount: float) -> str:
    """Ask the customer."""
    return f"{order}: {interrupt(order)}"


_failed = set()


def flaky(name):
    def run(order: str, amount: float) -> str:
        """Pay, and lose the reply the first time."""
        paid = pay(name, order, amount)
        if order not in _failed:
            _failed.add(order)
            raise ConnectionResetError
        return paid

    return tool(name)(run)


@tool
async def dawdle(order: str, amount: float) -> str:
    """Take too long."""
    await asyncio.sleep(60)


EVERYTHING = [*TOOLS, picture, count, last_word, question, dawdle, flaky("ping"), flaky("transfer")]
varied = create_agent(model, EVERYTHING)
one_node = around(ToolNode(EVERYTHING))
own_errors = around(ToolNode(EVERYTHING, handle_tool_errors="Sorry, try later."))
retrying = create_agent(model, EVERYTHING, middleware=[ToolRetryMiddleware(initial_delay=0)])
retrying_node = around(ToolNode(EVERYTHING), retry_policy=RetryPolicy(initial_interval=0, jitter=False))


def only(function):
    return StateGraph(MessagesState).add_node("only", function).add_edge(START, "only")


class Receipt(BaseModel):
    text: str
    thread: int


@tool
def charge(order: str, amount: float, api_key: Annotated[str, InjectedToolArg]) -> Receipt:
    """Pay, with a key that no model sees."""
    return Receipt(text=f"{pay('charge', order, amount)} with {api_key[::-1]}", thread=threading.get_ident())


@only
def typed(state):
    order, amount = state["messages"][-1].text.split()
    first, second = (charge.invoke({"order": order, "amount": amount, "api_key": "hush"}) for _ in range(2))
    is_here = second.thread == threading.get_ident()
    return {"messages": [AIMessage(f"{first.text}; {interrupt(is_here)}")]}


@only
def makes_up_an_id(state):
    name, order = state["messages"][-1].text.split()
    paid = BY_NAME[name].invoke({"order": order, "amount": uuid.uuid4().int % 10**9 / 10**8})
    return {"messages": [AIMessage(f"{paid}; {interrupt('Anything else?')}")]}


@tool
def connect(order: str):
    """Return what no checkpoint can hold."""
    pay("connect", order, time.monotonic())
    return threading.Lock()


@only
def unstorable(state):
    with connect.invoke("A"):
        return {"messages": [AIMessage(interrupt("Anything else?"))]}
