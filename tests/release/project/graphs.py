"""Graphs that need no model."""

import operator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.config import get_config, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from marks import gate, mark
from pydantic import BaseModel

from threadkeep import once


def chain(state, context=None, /, **nodes):
    builder = StateGraph(state, context).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile()


def listen(state):
    if state["messages"][-1].text == "fail":
        raise ValueError("the model is on fire")
    get_stream_writer()({"heard": len(state["messages"])})


def reply(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].text}")]}


chat = chain(MessagesState, listen=listen, inner=chain(MessagesState, reply=reply))


class Line(BaseModel):
    price: Decimal
    due: date


class Order(BaseModel):
    price: str = "0"
    lines: list[Line] = []
    total: str = "0"


def add_line(state):
    # Attributes and Decimal sums, which fail on a line that came back as plain data.
    lines = [*state.lines, Line(price=Decimal(state.price), due=date(2030, 1, 2))]
    return {"lines": lines, "total": str(sum(line.price for line in lines))}


shop = chain(Order, add_line=add_line)


class Log(TypedDict):
    log: Annotated[list, operator.add]


@dataclass
class Tone:
    tone: str = "plain"


async def report(state, runtime: Runtime[Tone]):
    """Logs what the run was given."""
    mark("reported")
    configurable = get_config()["configurable"]
    note = await runtime.store.aget(("notes",), "motto")
    seen = {
        "user": runtime.server_info.user.identity,
        "tone": runtime.context.tone,
        "region": configurable.get("region"),
        # Backwards, so that nothing masks it as a secret.
        "key": configurable.get("api_key", "")[::-1],
        "motto": note and note.value["text"],
    }
    return {"log": [seen]}


mirror = chain(Log, Tone, report=report)


def ask(state):
    receipt = once("email", lambda: {"receipt": mark("emailed")})
    return {"log": [receipt, interrupt({"question": "Go on?"})]}


asker = chain(Log, Tone, ask=ask, report=report)
nested_asker = chain(Log, inner=chain(Log, ask=ask))


def step(name):
    return lambda state: {"log": [mark(name)]}


steps = chain(Log, first=step("first"), second=step("second"))


async def pay(state):
    async def charge():
        return mark("charged")

    charged = await once("charge", charge)
    await gate("crash")
    return {"log": [charged]}


payer = chain(Log, prepare=step("prepared"), pay=pay, finish=step("finished"))
