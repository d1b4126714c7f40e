import os
import time
from pathlib import Path
from typing import Any, TypedDict

import httpx
import openai
from dotenv import load_dotenv
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

from threadkeep import once

load_dotenv(override=True)


@tool
def refund(order: str, amount: int) -> str:
    """Pay an amount back."""
    return f"Refunded {amount}."


@tool
def slow_wire(receipt: str) -> str:
    """Send money, and wait for the bank."""
    Path(receipt).touch()
    time.sleep(60)
    return "Sent."


shop = create_agent(ChatOpenAI(model="gpt-4.1-mini"), [refund, slow_wire])


class OwnModel(BaseChatModel):
    _llm_type = "own"

    def _generate(self, *more, **options):
        raise AssertionError("a paid provider was called")


class Verdict(BaseModel):
    fair: bool


judge = create_agent(ChatOpenAI(model="gpt-5", use_responses_api=True), [refund], response_format=Verdict)


def raw_stream():
    chunks = openai.OpenAI().chat.completions.create(model="m", messages=HELLO, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def swallowing(work):
    try:
        return work()
    except Exception as error:
        return type(error).__name__


HELLO = [{"role": "user", "content": "Hello"}]
cached = OwnModel(cache=InMemoryCache())
PROBES = {
    "init_chat_model": lambda: init_chat_model("openai:gpt-4.1").invoke("Hello").text,
    "responses": lambda: ChatOpenAI(use_responses_api=True).bind_tools([refund]).invoke("Hello").text,
    "own address": lambda: ChatOpenAI(base_url="http://provider.invalid", api_key="k").invoke("Hello").text,
    "stream": lambda: "".join(chunk.text for chunk in ChatOpenAI().stream("Hello")),
    "own class": lambda: OwnModel().invoke("Hello").text,
    "cached": lambda: cached.invoke("Hello").text,
    "raw": lambda: (
        openai.OpenAI().chat.completions.create(model="m", messages=HELLO).choices[0].message.content
    ),
    "raw stream": raw_stream,
    "structured": lambda: ChatOpenAI(model="gpt-4.1").with_structured_output(Verdict).invoke("Hello").fair,
    "raw responses": lambda: swallowing(lambda: openai.OpenAI().responses.create(model="m", input="Hello")),
    "outside": lambda: httpx.get("https://provider.invalid").text,
    "outside, caught": lambda: swallowing(lambda: httpx.get("https://provider.invalid")),
    "environment": lambda: dict(os.environ),
    "once": lambda: once("mail", lambda: "sent"),
    "pid": os.getpid,
}


class Probe(TypedDict):
    what: str
    found: Any


probe = StateGraph(Probe).add_node("look", lambda state: {"found": PROBES[state["what"]]()})
probe.add_edge(START, "look")
