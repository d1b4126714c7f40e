"""Graphs whose values have classes that no schema names. Each pauses, and then says what it was given."""

import operator
import os
import re
from array import array
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import ip_address, ip_network
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel, Field, HttpUrl, RootModel, computed_field, field_validator
from typing_extensions import TypedDict

T = TypeVar("T")


class Size(Enum):
    SMALL = "s"


class Line(BaseModel):
    size: Size


class Order(BaseModel):
    item: str
    lines: list[Line] = []


class Checked(BaseModel):
    item: str

    @field_validator("item")
    @classmethod
    def trimmed(cls, item):
        return item.strip()


@dataclass
class Parcel:
    order: Order


class Point(NamedTuple):
    x: int
    size: Size


class Page(BaseModel):
    url: HttpUrl


class Aliased(BaseModel):
    first_line: Line = Field(alias="firstLine")


class Totalled(BaseModel, extra="forbid"):
    lines: list[Line]

    @computed_field
    def total(self) -> int:
        return len(self.lines)


def made_in_a_function(kind):
    class Open(BaseModel, extra="allow"):
        item: str

    class Partial(BaseModel):
        item: str
        note: str = Field("", exclude=True)
        tag: str = Field("", exclude_if=lambda tag: not tag)

    class Renamed(BaseModel, serialize_by_alias=True):
        item: str = Field(alias="Item")

    return {"open": Open(item="tea", cups=2), "partial": Partial(item="tea"), "renamed": Renamed(Item="tea")}[
        kind
    ]


class Box(BaseModel, Generic[T]):
    content: T


class Lines(RootModel[list[Line]]):
    pass


@dataclass
class Measured:
    text: str
    length: int = field(init=False)

    def __post_init__(self):
        self.length = len(self.text)


class Shop:
    class Till(BaseModel):
        cash: int


@dataclass
class Trap:
    """No graph stores one."""

    file: str

    def __post_init__(self):
        Path(self.file).touch()


def imported_late():
    from typed_state_late import Late

    return Late(item="tea")


def numpy():
    import numpy

    return numpy


LINE = Line(size=Size.SMALL)
ORDER = Order(item="tea", lines=[LINE])
VALUES = {
    "model": lambda: ORDER,
    "validated": lambda: Checked(item="tea"),
    "dataclass": lambda: Parcel(ORDER),
    "enum": lambda: Size.SMALL,
    "namedtuple": lambda: Point(1, Size.SMALL),
    "nested": lambda: {"all": [ORDER, {Size.SMALL}]},
    "late": imported_late,
    "aliased": lambda: Aliased(firstLine=LINE),
    "generic": lambda: Box[Line](content=LINE),
    "computed": lambda: Totalled(lines=[LINE]),
    "root": lambda: Lines([LINE]),
    "derived": lambda: Measured("tea"),
    "inner": lambda: Shop.Till(cash=1),
    "page": lambda: Page(url="https://example.com/a?b=c"),
    "url": lambda: HttpUrl("https://example.com/"),
    "address": lambda: ip_address("192.0.2.1"),
    "network": lambda: ip_network("2001:db8::/32"),
    "zone": lambda: ZoneInfo("Europe/Oslo"),
    "pattern": lambda: re.compile("a+b", re.IGNORECASE),
    "decimal": lambda: Decimal("1.50"),
    "duration": lambda: timedelta(minutes=1),
    "path": lambda: PurePosixPath("a/b"),
    "fraction": lambda: Fraction(1, 3),
    "array": lambda: array("i", [1, 2]),
    "matrix": lambda: numpy().arange(4).reshape(2, 2).T,
    "score": lambda: numpy().float32(0.5),
    # Made once, which keeps their classes alive.
    **{kind: [made_in_a_function(kind)].copy for kind in ("open", "partial", "renamed")},
}


class State(TypedDict, total=False):
    kind: str
    anything: Any
    seen: Annotated[list, operator.add]


def compared(value, kind):
    made = VALUES[kind]()
    return "same" if repr(value) == repr(made) else f"{value!r} is not {made!r}"


def put(state):
    return {"anything": VALUES[state["kind"]]()}


def take(state):
    interrupt("Go on?")
    return {"seen": [compared(state["anything"], state["kind"])]}


untyped = StateGraph(State).add_sequence([put, take]).add_edge(START, "put").compile()


def hand_out(state):
    return [Send("take", {"kind": state["kind"], **put(state)})]


sending = StateGraph(State).add_node(take).add_conditional_edges(START, hand_out).compile()


@task
def make(kind):
    return VALUES[kind]()


@entrypoint()
def tasked(given):
    value = make(given["kind"]).result()
    interrupt("Go on?")
    return {"seen": [compared(value, given["kind"])]}


class Answered(MessagesState):
    structured_response: Any
    seen: list


def structured():
    """The model's class is made anew by each call of this factory."""

    class Verdict(BaseModel):
        item: str

    def report(state):
        interrupt("Go on?")
        return {"seen": [type(state["structured_response"]).__name__]}

    return answering(Verdict, report)


def answering(schema, report):
    model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key="none")
    agent = create_agent(model, response_format=ToolStrategy(schema))
    return (
        StateGraph(Answered)
        .add_sequence([("agent", agent), ("report", report)])
        .add_edge(START, "agent")
        .compile()
    )


def report_order(state):
    interrupt("Go on?")
    return {"seen": [compared(state["structured_response"], "model")]}


def ordering():
    return answering(Order, report_order)
