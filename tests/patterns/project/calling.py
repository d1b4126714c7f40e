"""Graphs that call the server that hosts them. The input's `job` names one of the functions here."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import httpx
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import get_client
from langgraph_sdk.cache import cache_get, cache_set, swr
from pydantic import BaseModel
from typing_extensions import TypedDict

client = get_client()
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


class State(TypedDict, total=False):
    job: str
    given: Any
    result: Any


async def ask_another(_):
    thread = (await client.threads.create())["thread_id"]
    return {"thread": thread, **await client.runs.wait(thread, "shows_settings", input={})}


async def nest(depth):
    if not depth:
        return "bottom"
    return (await get_client().runs.wait(None, "calls", input={"job": "nest", "given": depth - 1}))["result"]


async def poll_a_later_run(_):
    thread = (await client.threads.create())["thread_id"]
    run = await client.runs.create(thread, "echo", input=HELLO, after_seconds=1)
    while (status := (await client.runs.get(thread, run["run_id"]))["status"]) in ("pending", "running"):
        await asyncio.sleep(0.1)
    return status


async def read_thread(thread):
    try:
        return (await client.threads.get(thread))["thread_id"]
    except httpx.HTTPStatusError as error:
        return error.response.status_code


async def read_without_context(thread):
    with ThreadPoolExecutor(1) as pool:
        return await asyncio.wrap_future(pool.submit(asyncio.run, read_thread(thread)))


async def stream_another(key):
    """The other run goes on only once this one has seen its first event."""
    seen = []
    async for part in client.runs.stream(None, "gated", input={"given": key}, stream_mode="custom"):
        if part.event == "custom":
            seen.append(part.data["at"])
            await client.store.put_item(["gates"], key, {})
    return seen


async def wait_on(given):
    await client.runs.wait(given, "gated", input={"given": "never"}, on_disconnect="cancel")


async def time_out(thread):
    # Not `runs.wait`, which would reconnect.
    body = {"assistant_id": "gated", "input": {"given": "never"}, "on_disconnect": "cancel"}
    try:
        await get_client(timeout=2).http.client.post(f"/threads/{thread}/runs/wait", json=body)
    except httpx.ReadTimeout:
        return "timed out"


async def use_remote_graph(_):
    return (await RemoteGraph("echo", client=client).ainvoke(HELLO))["messages"][-1]["content"]


async def use_store(key):
    await client.store.put_item(["notes"], key, {"n": 1})
    return (await client.store.get_item(["notes"], key))["value"]


class Price(BaseModel):
    cents: int


async def use_cache(key):
    loads = []

    async def load():
        loads.append(1)
        return Price(cents=len(loads))

    def price(**options):
        return swr(f"price:{key}", load, model=Price, **options)

    before = await cache_get(key)
    await cache_set(key, {"sizes": (1, 2)}, ttl=timedelta(minutes=1))
    results = [await price(), await price(fresh_for=timedelta(minutes=1)), await price()]
    seen = [[one.status, one.value.cents] for one in results]
    while (latest := await price(fresh_for=timedelta(minutes=1))).value.cents == 1:
        await asyncio.sleep(0.01)
    await latest.mutate(Price(cents=99))
    return [before, await cache_get(key), seen, (await price(fresh_for=timedelta(minutes=1))).value.cents]


async def call(state):
    return {"result": await globals()[state["job"]](state.get("given"))}


def call_from_sync(state):
    return asyncio.run(call(state))


async def gate(state, runtime):
    get_stream_writer()({"at": "start"})
    while not await runtime.store.aget(("gates",), state["given"]):
        await asyncio.sleep(0.05)
    get_stream_writer()({"at": "end"})


calls, calls_from_sync, gated = (
    StateGraph(State).add_node("work", node).add_edge(START, "work").compile()
    for node in (call, call_from_sync, gate)
)
