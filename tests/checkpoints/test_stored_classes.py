"""Which class a stored value comes back as, and what a row from elsewhere can't make the server do."""

import dataclasses
import enum
import sys
from array import array
from collections import deque
from datetime import UTC, datetime, time
from fractions import Fraction
from pathlib import PureWindowsPath
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import numpy
import orjson
import ormsgpack
import pydantic
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command, Interrupt, Overwrite, Send
from pydantic import BaseModel, Field, HttpUrl, ImportString, PostgresDsn, SecretStr, create_model, v1
from pydantic_core import TzInfo

from threadkeep import wire
from threadkeep.db import codec, seals
from threadkeep.upstream.msgpack import StockSerializer

OURS = codec.serializer()
RELEASED = StockSerializer(allowed_msgpack_modules=None)
CALLS = []


class Size(enum.StrEnum):
    SMALL = "s"


class Line(BaseModel):
    size: Size
    id: UUID = Field(default_factory=uuid4)
    at: datetime = Field(default_factory=datetime.now)
    url: HttpUrl | None = None


class Order(BaseModel):
    lines: list[Line] = Field(default_factory=list)
    type: str = "a field with the name of a schema's key"


@dataclasses.dataclass(frozen=True)
class Parcel:
    order: Order
    tags: list = dataclasses.field(default_factory=list)


@pydantic.dataclasses.dataclass
class Label:
    size: Size


class Point(NamedTuple):
    x: int


class Old(v1.BaseModel):
    x: int


@dataclasses.dataclass
class Job:
    x: str

    def __post_init__(self):
        CALLS.append(self.x)


class Validated(BaseModel):
    x: str

    @pydantic.field_validator("x")
    @classmethod
    def noted(cls, x):
        return CALLS.append(x) or x


class Initialized(BaseModel):
    x: str

    def __init__(self, **fields):
        CALLS.append(fields)
        super().__init__(**fields)


class Holder(BaseModel):
    inner: Initialized = Field(default={"x": "1"}, validate_default=True)


class Plugin(BaseModel):
    x: ImportString


@dataclasses.dataclass
class Connected:
    x: str
    client: object = dataclasses.field(default_factory=lambda: CALLS.append("connected"))


class Lenient(enum.Enum):
    A = 1

    @classmethod
    def _missing_(cls, value):
        CALLS.append(value)


def function(x):
    CALLS.append(x)


ORDER = Order(lines=[Line(size="s")])
INERT = [ORDER, Parcel(ORDER), Size.SMALL, Point(1), Label(Size.SMALL), Send("node", ORDER)]


def again(value, writer=OURS, reader=OURS):
    return reader.loads_typed(writer.dumps_typed(value))


@pytest.mark.parametrize(
    "value",
    [
        *INERT,
        Old(x=1),
        Job("a"),
        Validated(x="a"),
        Line(size="s", url="https://example.com"),
        Interrupt(ORDER, "id"),
        Command(update={"a": ORDER}, goto=Send("node", Job("a"))),
        Overwrite([ORDER]),
        deque([frozenset([Size.SMALL])]),
        ToolMessage("", tool_call_id="1", artifact={"url": HttpUrl("https://example.com")}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_a_graph_stored_comes_back_as_it_was(value):
    assert repr(again(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (PostgresDsn("postgresql://a,b/shop"), "postgresql://a,b/shop"),
        (pydantic.NameEmail("Ann", "ann@example.com"), "Ann <ann@example.com>"),
        (PureWindowsPath("C:/a"), "C:\\a"),
        (Fraction(2**70, 3), f"{2**70}/3"),
        (1 + 2j, "(1+2j)"),
        (range(1, 6, 2), [1, 3, 5]),
        (range(10**18), "<range>"),
        (array("d", [0.5]), [0.5]),
        (SimpleNamespace(zone=ZoneInfo("UTC")), {"zone": "UTC"}),
        (time(1, 2, tzinfo=UTC), "01:02:00+00:00"),
        (SecretStr("hunter2"), "<SecretStr>"),
        (numpy.int64(3), 3),
        (numpy.float64(0.5), 0.5),
        (numpy.bool_(True), True),
        (numpy.array(["a", "b"]), ["a", "b"]),
        (numpy.array([{"a": 1}, None]), [{"a": 1}, None]),
        (numpy.arange(6)[::2], [0, 2, 4]),
        (numpy.array(["2030-01-02"], "datetime64[D]"), ["2030-01-02T00:00:00"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_everyday_type_is_stored_and_shown(value, shown):
    for reader in (OURS, codec.STRICT):
        assert repr(again([value], reader=reader)) == repr([value])
    assert wire.dumps(value) == wire.dumps(shown)


def test_a_view_of_plain_data_is_stored_as_that_data():
    views = [MappingProxyType({"a": 1}), {"a": 1}.keys(), time(1, tzinfo=TzInfo(0))]
    assert again(views) == [{"a": 1}, ["a"], time(1, tzinfo=UTC)]


def test_an_object_that_is_no_data_is_refused_and_shown_by_its_type_alone():
    with pytest.raises(TypeError):
        OURS.dumps_typed([object()])
    circle = [object()]
    circle.append(circle)
    assert orjson.loads(wire.dumps([circle, 10**5000])) == [["<object>", "<list>"], "<int>"]


def test_a_web_of_references_is_shown_with_each_part_once():
    people = [{"name": number} for number in range(40)]
    for person in people:
        person["knows"] = list(people)
    assert wire.dumps(people).count(b'"name"') == 40


def test_of_two_classes_that_were_made_under_one_name_the_one_with_the_fields_is_taken():
    kinds = create_model("Reply", a=int), create_model("Reply", b=int)
    assert [type(one) for one in again([kinds[0](a=1), kinds[1](b=2)])] == list(kinds)


@pytest.mark.parametrize("value", INERT, ids=lambda value: type(value).__name__)
def test_plain_data_classes_come_back_from_what_the_release_stored(value):
    assert repr(again(value, writer=RELEASED)) == repr(value)


def test_langgraphs_own_serializer_reads_ours_as_plain_data():
    assert again([Point(1), HttpUrl("https://example.com")], reader=RELEASED) == [
        {"x": 1},
        "https://example.com/",
    ]
    message = AIMessage("Hi", usage_metadata={"input_tokens": 1, "output_tokens": 1, "total_tokens": 2})
    assert OURS.dumps_typed(message) == RELEASED.dumps_typed(message)


def test_the_effect_ledger_still_gives_a_projects_classes_as_plain_data():
    assert codec.decode(codec.encode(Point(1))) == {"x": 1}


def forged(code, module, name, payload, *more):
    return "msgpack", ormsgpack.packb(ormsgpack.Ext(code, ormsgpack.packb([module, name, payload, *more])))


@pytest.mark.parametrize("code", range(6))
@pytest.mark.parametrize(
    "name", ["Job", "Validated", "Initialized", "Holder", "Plugin", "Connected", "Lenient", "function"]
)
def test_a_row_without_the_seal_runs_none_of_the_projects_code(code, name):
    CALLS.clear()
    borrowed = seals.seal(Point)
    for mark in ("fromisoformat", borrowed, borrowed.replace("Point", name), f"{name}#é", ["a"]):
        for payload in ({"x": "this"}, ["this"]):
            assert OURS.loads_typed(forged(code, __name__, name, payload, mark)) == payload
    assert CALLS == [] and "this" not in sys.modules


@pytest.mark.parametrize(
    ("module", "name"),
    [("this", "Anything"), ("threadkeep.settings.env", "Settings"), ("langgraph.types", "RetryPolicy")],
)
def test_a_row_without_the_seal_imports_nothing_and_makes_no_librarys_class(module, name):
    for code in range(6):
        assert OURS.loads_typed(forged(code, module, name, {}, seals.seal(Point))) == {}
    assert "this" not in sys.modules


def test_another_databases_seal_is_worth_nothing(monkeypatch):
    stored = OURS.dumps_typed([Job("a"), Point(1)])
    monkeypatch.setattr(seals, "_key", b"another")
    assert OURS.loads_typed(stored) == [{"x": "a"}, Point(1)]
    assert codec.serializer([[__name__, "Job"]]).loads_typed(stored)[0] == Job("a")
