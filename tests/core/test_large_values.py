"""Large values on a running server: stored once, and the same by every way of reading them."""

import random

import psutil
import pytest

from support.server import until

GRAPH = """
import asyncio, random
from langchain_core.language_models import GenericFakeChatModel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

class State(MessagesState, total=False):
    files: dict
    brief: str
    until: int
    then: str

def write(state):
    files = state.get("files", {})
    file = {"content": random.Random(len(files)).randbytes(5000).hex(), "draft": True}
    return {"files": {**files, f"/{len(files)}": file}}

async def finish(state):
    if state.get("then") == "ask":
        interrupt("Go on?")
    if state.get("then") == "hang":
        await asyncio.sleep(600)

builder = StateGraph(State).add_node(write).add_node(finish).add_edge(START, "write")
builder.add_conditional_edges("write", lambda s: "write" if len(s["files"]) < s["until"] else "finish")
files = builder.compile()
nested = StateGraph(State).add_node("inner", files).add_edge(START, "inner").compile()

async def talk(state):
    return {"messages": [await GenericFakeChatModel(messages=iter(["word " * 50])).ainvoke("")]}

talker = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile()
"""
TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_messages", "checkpoint_parts")
TABLES += ("events", "runs", "threads")


@pytest.fixture(scope="module")
def server(serve_module):
    project = "graphs:\n  files: ./graph.py:files\n  nested: ./graph.py:nested\n  talker: ./graph.py:talker\n"
    return serve_module({"graph.py": GRAPH, "threadkeep.yaml": project})


def files(count):
    return {f"/{n}": {"content": random.Random(n).randbytes(5000).hex(), "draft": True} for n in range(count)}


def stored_bytes(server, thread, tables=TABLES):
    query = "SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {} t WHERE thread_id::text = %s"
    return sum(server.sql(query.format(table), [thread])[0][0] for table in tables)


def history(server, thread):
    return [state["values"] for state in server.post(f"/threads/{thread}/history", {"limit": 100})]


@pytest.mark.parametrize("graph", ["files", "nested"])
def test_files_are_stored_once_and_streams_replay_as_they_were_sent(server, graph):
    thread, brief = server.thread(), random.Random(-1).randbytes(25_000).hex()
    modes = {"stream_mode": ["values", "updates"], "stream_subgraphs": True}
    live = server.stream(thread, graph, {"until": 20, "brief": brief}, **modes)

    final = [event.data for event in live if event.name == "values"][-1]
    assert final == {"messages": [], "files": files(20), "brief": brief, "until": 20}
    run = f"/threads/{thread}/runs/{live[0].data['run_id']}"
    assert server.replay(run) == live
    assert server.get(f"{run}/join") == server.get(f"/threads/{thread}")["values"] == final
    assert history(server, thread)[0] == final
    assert stored_bytes(server, thread) < 2 * (200_000 + 2 * len(brief))


def test_an_image_is_stored_with_its_run_and_once_more(server):
    thread, image = server.thread(), random.Random(0).randbytes(200_000).hex()
    message = {"role": "user", "content": [{"type": "image", "base64": image, "mime_type": "image/png"}]}
    server.stream(thread, "files", {"messages": [message], "until": 1}, stream_mode=["values", "updates"])
    assert server.messages(thread)[0]["content"] == message["content"]
    assert stored_bytes(server, thread) < 2.2 * len(image)


def test_a_search_by_values_looks_into_large_ones(server):
    thread, brief = server.thread(metadata={"searched": True}), "b" * 300
    server.wait(thread, "files", {"until": 2, "brief": brief})

    def finds(values):
        return server.post("/threads/search", {"metadata": {"searched": True}, "values": values}) != []

    assert finds({"files": {"/1": {"draft": True}}, "until": 2})
    assert finds({"files": files(1), "brief": brief})
    assert not finds({"files": {"/1": {"content": files(1)["/0"]["content"]}}})
    assert not finds({"files": None}) and not finds({"files": files(1), "until": 3})


def test_a_paused_thread_goes_on_after_a_copy_a_pruning_and_an_import(server):
    source = server.thread()
    paused = server.stream(source, "files", {"until": 3, "then": "ask"}, stream_mode="values")[-2].data
    assert paused["files"] == files(3) and paused["__interrupt__"]
    before, copy = history(server, source), server.post(f"/threads/{source}/copy")["thread_id"]
    server.http.delete(f"/threads/{source}").raise_for_status()
    assert stored_bytes(server, source) == 0
    assert history(server, copy) == before

    server.post("/threads/prune", {"thread_ids": [copy], "strategy": "keep_latest"})
    imported = server.post("/threads/import", server.get(f"/threads/{copy}/export"))
    assert imported["values"]["files"] == files(3)
    assert server.resume(imported["thread_id"], "yes").json()["files"] == files(3)


def test_a_thread_whose_last_message_was_pruned_can_be_imported(server):
    thread = server.thread()
    server.wait(thread, "files", {"messages": [{"role": "user", "content": "hi", "id": "m"}], "until": 1})
    removal = {"messages": [{"role": "remove", "content": "", "id": "m"}]}
    server.post(f"/threads/{thread}/state", {"values": removal, "as_node": "finish"})
    server.post("/threads/prune", {"thread_ids": [thread], "strategy": "keep_latest"})
    assert server.post("/threads/import", server.get(f"/threads/{thread}/export"))["values"]["messages"] == []


def test_rollback_and_pruning_free_the_parts_that_nothing_refers_to(server):
    thread = server.thread()
    first = server.stream(thread, "files", {"until": 4}, stream_mode="values")
    size = stored_bytes(server, thread, ["checkpoint_parts"])

    run = server.create_run(thread, "files", {"until": 8, "then": "hang"})
    until(lambda: len(server.get(f"/threads/{thread}/state")["values"]["files"]) == 8)
    server.post(f"{run}/cancel?action=rollback&wait=1")
    assert stored_bytes(server, thread, ["checkpoint_parts"]) == size
    assert server.replay(f"/threads/{thread}/runs/{first[0].data['run_id']}") == first
    assert server.wait(thread, "files", {"until": 6})["files"] == files(6)

    server.wait(thread, "files", {"files": {}, "until": 1})
    server.post("/threads/prune", {"thread_ids": [thread], "strategy": "keep_latest"})
    assert stored_bytes(server, thread, ["checkpoint_parts"]) < 11_000
    assert server.get(f"/threads/{thread}")["values"]["files"] == files(1)
    assert server.wait(thread, "files", {"until": 3})["files"] == files(3)


def test_a_history_is_the_same_in_pages_of_any_size(server):
    thread = server.thread()
    server.wait(thread, "files", {"until": 22})
    whole = server.post(f"/threads/{thread}/history", {"limit": 1000})
    assert [state["metadata"]["step"] for state in whole] == list(range(23, -2, -1))
    for limit in (10, 11, 25):
        assert server.post(f"/threads/{thread}/history", {"limit": limit}) == whole[:limit]
    wanted = {"limit": 12, "before": whole[0]["checkpoint_id"], "metadata": {"source": "loop"}}
    assert server.post(f"/threads/{thread}/history", wanted) == whole[1:13]


def test_a_history_with_images_is_never_in_memory_as_a_whole(server):
    thread, image = server.thread(), "i" * 4_000_000
    server.wait(thread, "files", {"messages": [{"role": "user", "content": image}], "until": 22})
    for _ in range(6):
        server.wait(thread, "files", {"files": {}, "until": 2})
    process, sent, taken = psutil.Process(server.process.pid), 0, 0
    before = process.memory_info().rss
    with server.http.stream("POST", f"/threads/{thread}/history", json={"limit": 100}) as response:
        for chunk in response.iter_bytes(2**23):
            sent, taken = sent + len(chunk), max(taken, process.memory_info().rss - before)
    assert sent > 200e6 and taken < sent / 2


def test_large_metadata_comes_only_with_the_first_and_last_tokens(server):
    metadata, modes = {"blob": "m" * 200_000, "ticket": 7}, ["messages-tuple", "events"]
    events = server.stream(server.thread(), "talker", "hi", metadata=metadata, stream_mode=modes)
    first, *between, last = [event.data[1] for event in events if event.name == "messages"]
    assert first == last and first.items() >= metadata.items()
    assert len(between) > 90 and all({**one, "blob": metadata["blob"]} == first for one in between)
    traced = [one.data for one in events if one.name == "events"]
    between += [one["metadata"] for one in traced if one["event"] == "on_chat_model_stream"]
    assert len(between) > 180 and all("blob" not in one and one["ticket"] == 7 for one in between)
