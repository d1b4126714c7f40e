"""One database that the stock saver and store have written, adopted once and then served."""

import json
import pickle
from contextlib import suppress
from datetime import datetime
from types import SimpleNamespace
from uuid import uuid4

import ormsgpack
import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.types import Command
from langgraph_sdk import get_sync_client

from support.adopting import EVERY_GRAPH, Move, at, contents, new_id, sql
from threadkeep import wire

KEPT, TWIN, SHOUTED = str(uuid4()), "ab" + str(uuid4())[2:], ("cd" + str(uuid4())[2:]).upper()
KEY = "sk-" + "a1B2" * 10
PROJECT = EVERY_GRAPH.replace(
    "  support: ./old_shop.py:support\n",
    """  support:
    path: ./old_shop.py:support
    policies: {refund: {effect: once}, ask_and_refund: {effect: once}}
""",
)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def write_conversations(move):
    for thread in (KEPT, TWIN, TWIN.upper(), SHOUTED, "1", "chat-1", "\x1b[2J[b]'; --"):
        move.say(thread, f"I am {thread}", user_id="ann", openai_api_key=KEY)
    move.say(KEPT, "a\0b " + "long " * 3000)
    with move.stock() as graph:
        first_end = [one for one in graph.get_state_history(at(KEPT)) if not one.next][-1]
        graph.invoke({"messages": [("user", "another way")]}, first_end.config)
    for thread in ("asks", "asks-old"):
        move.say(thread, f"ask_and_refund {thread}", user_id="ann")
    for thread in ("cut", "cut-too"):
        with suppress(move.shop.PowerCut):
            move.say(thread, f"refund {thread}", cut_the_power=move.shop.PowerCut)
    move.say("answered", "ask_and_refund answered")
    with move.stock() as graph, suppress(move.shop.PowerCut):
        graph.invoke(Command(resume="yes"), at("answered", cut_the_power=move.shop.PowerCut))


def write_other_graphs(move):
    with move.stock("signatures") as graph:
        config = at("signing", graph_id="signatures")
        asked = graph.invoke({"names": ["ann", "bob"]}, config)["__interrupt__"]
        graph.invoke(Command(resume={one.id: "yes" for one in asked if one.value == "ann?"}), config)
        graph.invoke({"names": ["cy"]}, at("old-sends", graph_id="signatures"))
    with move.stock("typed") as graph:
        for thread in ("typed", "names-a-function", "pickled", "encrypted"):
            graph.invoke({}, at(thread, graph_id="typed"))
        graph.invoke({}, at("unknown", graph_id="retired"))
        graph.invoke({}, at("unnamed"))
    with move.stock("deltas") as graph:
        for _ in range(4):
            graph.invoke({"messages": [HumanMessage("again")]}, at("deltas", graph_id="deltas"))
    with move.stock("held") as graph:
        graph.invoke({"signed": []}, at("held", graph_id="held"))
    with move.stock("held_after") as graph:
        graph.invoke({"signed": []}, at("held-after", graph_id="held_after"))
        graph.invoke({"signed": []}, at("not-held-yet", graph_id="held_after"), interrupt_after=["read"])
    move.say("node-is-gone", "ask_and_refund 1", graph_id="deltas")
    # The node has stored its reply, with no id as older releases did, but the step has no checkpoint.
    move.say("half-stored", "hello")
    sql(move.source, "DELETE FROM checkpoints WHERE thread_id = 'half-stored' AND metadata->>'step' = '1'")
    sql(
        move.source,
        "UPDATE checkpoint_writes SET blob = %s WHERE thread_id = 'half-stored' AND channel = 'messages'",
        [graph.checkpointer.serde.dumps_typed([AIMessage("yes"), AIMessage("yes")])[1]],
    )


def rewrite_some_rows(move):
    def put(thread, channel, kind, blob):
        query = "UPDATE checkpoint_blobs SET type = %s, blob = %s WHERE thread_id = %s AND channel = %s"
        sql(move.source, query, [kind, blob, thread, channel])

    trap = move.folder / "trap"
    call = ormsgpack.Ext(1, ormsgpack.packb(["builtins", "open", [str(trap), "w"]]))
    put("names-a-function", "anything", "msgpack", ormsgpack.packb([call]))
    put("pickled", "anything", "pickle", pickle.dumps(Touch(trap)))
    put("encrypted", "anything", "msgpack+aes", b"0" * 40)
    put("1", "messages", "json", json.dumps([dumpd(HumanMessage("from 2024", id="h"))]).encode())
    # Before format 4, a step's Sends were only among its parent's writes.
    sql(
        move.source,
        """UPDATE checkpoints SET checkpoint = jsonb_set(checkpoint, '{v}', '3')
            #- '{channel_versions,__pregel_tasks}' WHERE thread_id IN ('old-sends', 'asks-old')""",
    )


@pytest.fixture(scope="module")
def moved(new_database, tmp_path_factory, serve_module):
    move = Move(tmp_path_factory.mktemp("shop"), new_database(migrated=False), new_database(), PROJECT)
    write_conversations(move)
    write_other_graphs(move)
    rewrite_some_rows(move)
    with move.store() as store:
        store.put(("memories", "ann"), "tea", {"likes": "tea", "id": 2**62})
        store.put(("memories", "ann"), "brief", {"likes": "rain"}, ttl=60)
        store.put(("memories", "ann"), "gone", {"likes": "snow"}, ttl=-1)
    before = contents(move.source)
    # The server runs meanwhile.
    server = move.serve(serve_module)
    output = move.adopt("--graph", "support", code=3)
    return SimpleNamespace(move=move, server=server, output=output, source_before=before)


def test_the_summary_counts_all_and_the_source_is_unchanged(moved):
    assert "Threads: 21 copied, 5 skipped." in moved.output
    assert "Compared with the source: 21 the same." in moved.output
    assert "Store items: 2 copied, 1 expired." in moved.output
    assert contents(moved.move.source) == moved.source_before


@pytest.mark.parametrize(
    ("thread", "cause"),
    [
        ("pickled", "it holds a pickled value"),
        ("node-is-gone", 'it waits for an answer in a node that "deltas" doesn\'t have'),
        ("encrypted", "it is encrypted (aes)"),
        ("unknown", 'it ran on "retired", which this project doesn\'t host'),
        ("unnamed", 'it has run the nodes fill, so it isn\'t a thread of "support"'),
    ],
)
def test_a_skipped_thread_is_named_with_its_cause(moved, thread, cause):
    assert f"Skipped thread '{thread}': {cause}" in moved.output
    assert moved.server.post("/threads/search", {"metadata": {"adopted_from": thread}}) == []


def test_no_row_gets_to_run_what_it_names(moved):
    state = moved.server.get(f"/threads/{new_id(moved.server, 'names-a-function')}/state")
    assert state["values"]["anything"] == [[str(moved.move.folder / "trap"), "w"]]
    assert not (moved.move.folder / "trap").exists()
    assert "Objects of builtins.open come back as plain data" in moved.output


@pytest.mark.parametrize(
    ("graph", "old"),
    [pytest.param("support", KEPT, id="support"), ("deltas", "deltas"), ("signatures", "old-sends")],
)
def test_every_state_of_the_history_is_the_stock_savers(moved, graph, old):
    with moved.move.stock(graph) as stock:
        expected = [
            [one.config["configurable"]["checkpoint_id"], one.values, one.next]
            for one in stock.get_state_history(at(old))
        ]
    history = moved.server.post(f"/threads/{new_id(moved.server, old)}/history", {"limit": 100})
    found = [[one["checkpoint"]["checkpoint_id"], one["values"], one["next"]] for one in history]
    assert found == json.loads(wire.dumps(expected))


def test_a_thread_keeps_its_uuid_and_times_and_stores_each_message_once(moved):
    with moved.move.stock() as stock:
        times = [datetime.fromisoformat(one.created_at) for one in stock.get_state_history(at(KEPT))]
    thread = moved.server.get(f"/threads/{KEPT}")
    assert datetime.fromisoformat(thread["created_at"]) == times[-1]
    assert datetime.fromisoformat(thread["updated_at"]) == times[0]
    assert [one["content"] for one in thread["values"]["messages"]][2:] == [
        "another way",
        "heard another way",
    ]
    assert moved.server.sql("SELECT count(*) FROM checkpoint_messages WHERE thread_id = %s", [KEPT]) == [(6,)]


def test_other_ids_are_found_by_the_official_client_and_by_ag_ui(moved):
    with get_sync_client(url=moved.server.url) as client:
        [found] = client.threads.search(metadata={"adopted_from": "chat-1"})
        assert client.threads.get(SHOUTED)["values"]["messages"][0]["content"] == f"I am {SHOUTED}"
    assert found["metadata"]["user_id"] == "ann"
    assert new_id(moved.server, TWIN) == TWIN != new_id(moved.server, TWIN.upper())
    assert moved.server.messages(new_id(moved.server, "1"))[0]["content"] == "from 2024"
    body = {"threadId": "chat-1", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "back"}]}
    assert moved.server.http.post("/ag-ui/support", json=body).status_code == 200
    said = [one["content"] for one in moved.server.messages(found["thread_id"])]
    assert said == ["I am chat-1", "heard I am chat-1", "back", "heard back"]


def test_a_key_that_the_stock_saver_had_stored_is_left_behind(moved):
    assert KEY in str(moved.source_before)
    assert KEY not in str(contents(moved.move.target))


@pytest.mark.parametrize("old", ["asks", "asks-old"])
def test_a_waiting_interrupt_is_in_the_inbox_and_its_answer_goes_on_under_policies(moved, old):
    server, thread = moved.server, new_id(moved.server, old)
    [waiting] = server.get("/approvals", thread_id=thread, status="pending")
    assert waiting["value"] == {"refund": old}
    assert waiting["created_at"] == server.get(f"/threads/{thread}")["updated_at"]
    values = server.resume(thread, "yes", interrupt_id=waiting["interrupt_id"]).json()
    assert values["messages"][-1]["content"] == f"heard refunded {old} for ann"
    assert moved.move.effects.count(old) == 1
    assert server.resume(thread, "yes", interrupt_id=waiting["interrupt_id"]).status_code == 409


def test_parallel_subgraphs_go_on_from_the_question_that_each_had_reached(moved):
    server, thread = moved.server, new_id(moved.server, "signing")
    for expected in (["ann, really?", "bob?"], ["bob, really?"]):
        waiting = server.get("/approvals", thread_id=thread, status="pending", order="oldest")
        assert [one["value"] for one in waiting] == expected
        values = server.resume(thread, {one["interrupt_id"]: one["value"] for one in waiting}).json()
    assert values["signed"] == ["ann: yes, ann, really?", "bob: bob?, bob, really?"]


def test_an_object_comes_back_as_its_class(moved):
    assert "Address" in moved.server.wait(new_id(moved.server, "typed"), "typed", {})["seen"]


def test_a_delta_channel_and_a_breakpoint_go_on(moved):
    server = moved.server
    assert server.wait(new_id(server, "deltas"), "deltas", "more")["messages"][-1]["content"] == "9"
    assert server.get(f"/threads/{new_id(server, 'held')}")["status"] == "interrupted"
    assert server.wait(new_id(server, "held"), "held")["signed"] == ["sent"]
    statuses = [
        server.get(f"/threads/{new_id(server, old)}")["status"] for old in ("held-after", "not-held-yet")
    ]
    assert statuses == ["interrupted", "error"]


@pytest.mark.parametrize("old", ["cut", "answered"])
def test_a_tool_that_was_cut_off_is_not_run_again_without_a_decision(moved, old):
    server, thread = moved.server, new_id(moved.server, old)
    assert f"Unfinished thread '{old}': it was in tools" in moved.output
    assert server.get(f"/threads/{thread}")["status"] == "error"
    assert server.get(f"/threads/{thread}/runs") == server.get("/approvals", thread_id=thread) == []
    [asked] = server.wait(thread, "support")["__interrupt__"]
    assert asked["value"]["type"] == "outcome_unknown"
    assert server.resume(thread, {"type": "skip"}).json()["messages"][-1]["type"] == "ai"
    assert moved.move.effects.count(old) == 1


def test_a_step_that_was_stored_by_half_is_unfinished_and_keeps_its_equal_messages(moved):
    assert "Unfinished thread 'half-stored': it was in model" in moved.output
    messages = moved.server.messages(new_id(moved.server, "half-stored"))
    assert [one["content"] for one in messages] == ["hello", "yes", "yes"]


def test_the_model_is_not_told_that_a_call_which_was_cut_off_never_ran(moved):
    messages = moved.server.wait(new_id(moved.server, "cut-too"), "support", "hello")["messages"]
    assert messages[2]["response_metadata"]["outcome"] == "unknown"
    assert moved.move.effects.count("cut-too") == 1


def test_store_items_keep_their_values_times_and_expiry(moved):
    query = "SELECT prefix, key, value, created_at, updated_at, expires_at, ttl_minutes FROM store"
    kept = f"{query} WHERE key <> 'gone' ORDER BY key"
    assert moved.server.sql(f"{query} ORDER BY key") == sql(moved.move.source, kept)
    assert moved.server.get("/store/items", namespace="memories.ann", key="tea")["value"]["id"] == 2**62
