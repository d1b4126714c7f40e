"""Graphs of many shapes, to be called as MCP tools."""

import asyncio
import operator
from typing import Annotated, Literal

from graphs import model
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import AIMessage
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from till import TOOLS
from typing_extensions import TypedDict


def alone(node, state=MessagesState, **schemas):
    return StateGraph(state, **schemas).add_node("work", node).add_edge(START, "work")


class Line(BaseModel):
    price: float


class Order(TypedDict):
    lines: list[Line]
    thread_id: str


class Total(TypedDict):
    total: float


class Pricing(Order, Total):
    approved: bool


def add_up(state):
    return {"total": sum(line["price"] for line in state["lines"]) or "nothing"}


class Log(TypedDict):
    seen: Annotated[list, operator.add]


async def dawdle(state):
    get_stream_writer()({"message": "Dawdling"})
    await asyncio.sleep(float(state["messages"][-1].text))
    return {"messages": [AIMessage("Rested.")]}


class Address(BaseModel):
    city: str
    floor: int | None = None
    kind: Literal["home", "work"] = "home"


def where(state):
    return {"messages": [AIMessage(interrupt("Where to?", response_schema=Address).city)]}


def fail(state):
    raise ValueError("out of paper")


def draw(state):
    picture = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    return {"messages": [AIMessage([{"type": "text", "text": "Here."}, picture])]}


@entrypoint()
def double(number: int) -> int:
    return 2 * number


def per_thread(config):
    thread_id = config["configurable"]["thread_id"]
    return alone(lambda state: {"messages": [AIMessage(thread_id)]})


@wrap_model_call
async def only_this_turn(request, handler):
    # The scripted model refuses a user's message that follows a tool's result.
    start = max(place for place, one in enumerate(request.messages) if one.type == "human")
    return await handler(request.override(messages=request.messages[start:]))


def reviewing(**options):
    review = HumanInTheLoopMiddleware({"refund": True}, **options)
    return create_agent(model, TOOLS, middleware=[review, only_this_turn])


echo = alone(lambda state: {"messages": [AIMessage(f"heard {len(state['messages'])}")]})
pricing = alone(add_up, Pricing, input_schema=Order, output_schema=Total)
log = alone(lambda state: {}, Log)
slow, address, failing, drawing = map(alone, (dawdle, where, fail, draw))
stopping = alone(lambda state: {"messages": [AIMessage("Went on.")]}).compile(interrupt_before=["work"])
batched, per_call = reviewing(), reviewing(interrupt_mode="per_call")
