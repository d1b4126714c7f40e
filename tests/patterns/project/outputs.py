"""Graphs that keep a part of their state to themselves."""

import asyncio
import operator
from typing import Annotated

from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from langgraph.channels import LastValue
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import NodeBuilder, Pregel
from langgraph.types import interrupt
from typing_extensions import TypedDict


class Question(TypedDict, total=False):
    question: str


class Answer(TypedDict, total=False):
    answer: str


class Work(Question, Answer, MessagesState):
    notes: str


def think(state):
    return {"notes": "private", "answer": "draft", "messages": [("ai", "thinking")]}


async def answer(state):
    if state["question"] == "ask":
        interrupt("Sure?")
    if state["question"] == "stall":
        get_stream_writer()("stalled")
        await asyncio.Event().wait()
    return {"answer": "42"}


builder = StateGraph(Work, input_schema=Question, output_schema=Answer)
discreet = builder.add_sequence([think, answer]).add_edge(START, "think").compile()


def discreet_factory():
    return discreet


class Outer(Question, Answer):
    notes: str
    log: Annotated[list, operator.add]


reply = FakeListChatModel(responses=["Hi"]) | RunnableLambda(
    lambda message: {"log": [type(message).__name__]}
)


async def pieces(state):
    yield {"log": ["first"]}
    yield {"log": ["last"]}


def loop(state):
    circle = []
    circle.append(circle)
    get_stream_writer()({"circle": circle})


nesting = (
    StateGraph(Outer)
    .add_sequence(
        [
            ("inner", discreet),
            ("chain", RunnableLambda(lambda state: state["question"]) | reply),
            ("pieces", RunnableLambda(pieces)),
        ]
    )
    .add_edge(START, "inner")
    .compile()
)
looping = StateGraph(Outer).add_node(loop).add_edge(START, "loop").compile()


@task
def double(number):
    return [number, number]


@entrypoint()
def functional(given):
    return double(1).result()


bare = Pregel(
    nodes={
        "echo": NodeBuilder().subscribe_only("question").do(lambda text: {"echo": text}).write_to("reply")
    },
    channels={"question": LastValue(str), "reply": LastValue(dict)},
    input_channels=["question"],
    output_channels="reply",
)
