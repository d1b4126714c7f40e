"""Threads that were part of the way through their questions when they were adopted."""

import runpy
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
from langgraph.types import Command

from support.adopting import GRAPHS, Move, at, new_id

pytestmark = pytest.mark.long

IN_TURN = ("one_node", "nested", "twice_nested", "out_of_sight", "functional")
AT_ONCE = ("parallel", "parallel_subgraphs")
WAYS = ("plain", "by-id", "at-exit")
APPROVE = {"decisions": [{"type": "approve"}]}
PROJECT = (
    "graphs:\n"
    + "".join(f"  {name}: ./old_desk.py:{name}\n" for name in (*IN_TURN, *AT_ONCE))
    + "".join(
        f"  {name}: {{path: './old_desk.py:{name}', policies: {{'*refund': {{effect: once}}}}}}\n"
        for name in ("batch", "agent", "reviewed", "team", "boss")
    )
)


def answer_the_first(move, name, way):
    config, durability = at(f"{name} {way}", graph_id=name), "exit" if way == "at-exit" else "sync"
    with move.stock(name) as graph:
        asked = graph.invoke({"signed": []}, config, durability=durability)["__interrupt__"]
        answer = {one.id: "there" for one in asked if one.value == "a?"} if way == "by-id" else "there"
        graph.invoke(Command(resume=answer), config, durability=durability)


def start(move, name, thread, text, *, then_killed=False):
    with move.stock(name) as graph, suppress(move.shop.PowerCut):
        [asked] = graph.invoke({"messages": [("user", text)]}, at(thread, graph_id=name))["__interrupt__"]
        if then_killed:
            config = at(thread, graph_id=name, cut_the_power=move.shop.PowerCut)
            graph.invoke(Command(resume={asked.id: APPROVE}), config, durability="sync")


@pytest.fixture(scope="module")
def moved(new_database, tmp_path_factory, serve_module):
    move = Move(tmp_path_factory.mktemp("desk"), new_database(migrated=False), new_database(), PROJECT)
    shutil.copy(GRAPHS.with_name("old_desk.py"), move.folder)
    vars(move.shop).update(runpy.run_path(str(move.folder / "old_desk.py"), run_name="old_desk"))
    for name in IN_TURN:
        for way in WAYS:
            answer_the_first(move, name, way)
    for name in AT_ONCE:
        answer_the_first(move, name, "by-id")
    for name in ("batch", "agent"):
        start(move, name, name, f"refund {name}-1, ask_and_refund {name}-2")
    for name, text in (("reviewed", "refund"), ("team", "refund"), ("boss", "delegate refund")):
        start(move, name, name, f"{text} {name}")
        start(move, name, f"{name}-killed", f"{text} {name}-killed", then_killed=True)
    output = move.adopt()
    return SimpleNamespace(move=move, server=move.serve(serve_module), output=output)


def inbox(server, thread):
    return server.get("/approvals", thread_id=thread, status="pending", order="oldest")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", IN_TURN)
def test_each_further_question_is_asked_and_gets_its_own_answer(moved, name, way):
    server, thread = moved.server, new_id(moved.server, f"{name} {way}")
    for question in ("b?", "c?"):
        assert [one["value"] for one in inbox(server, thread)] == [question]
        values = server.resume(thread, question[0]).json()
    assert values["signed"] == ["a? there", "b? b", "c? c"]


@pytest.mark.parametrize("name", AT_ONCE)
def test_a_parallel_question_that_was_answered_at_the_source_is_not_in_the_inbox(moved, name):
    server, thread = moved.server, new_id(moved.server, f"{name} by-id")
    waiting = inbox(server, thread)
    assert sorted(one["value"] for one in waiting) == ["b?", "c?"]
    values = server.resume(thread, {one["interrupt_id"]: one["value"][0] for one in waiting}).json()
    assert sorted(values["signed"]) == ["a? there", "b? b", "c? c"]


@pytest.mark.parametrize("name", ["batch", "agent"])
def test_a_call_that_ran_beside_the_one_that_asks_does_not_run_again(moved, name):
    server, thread = moved.server, new_id(moved.server, name)
    assert moved.move.effects.count(f"{name}-1") == 1
    for _ in range(4):
        for one in inbox(server, thread)[:1]:
            answer = "yes"
            if one["value"].get("type") == "outcome_unknown":
                answer = {"type": "retry" if "ask_and_refund" in str(one["value"]) else "skip"}
            server.resume(thread, answer, interrupt_id=one["interrupt_id"]).raise_for_status()
    assert server.get(f"/threads/{thread}")["status"] == "idle"
    assert [moved.move.effects.count(f"{name}-{number}") for number in (1, 2)] == [1, 1]


@pytest.mark.parametrize("name", ["reviewed", "team", "boss"])
def test_the_middlewares_question_is_answered_once(moved, name):
    server, thread = moved.server, new_id(moved.server, name)
    assert len(inbox(server, thread)) == 1
    assert "__interrupt__" not in server.resume(thread, APPROVE).json()
    assert moved.move.effects.count(name) == 1


@pytest.mark.parametrize("name", ["reviewed", "team", "boss"])
def test_an_approved_call_that_was_cut_off_is_not_offered_for_approval_again(moved, name):
    server, thread = moved.server, new_id(moved.server, f"{name}-killed")
    assert inbox(server, thread) == []
    [asked] = server.wait(thread, name)["__interrupt__"]
    assert asked["value"]["type"] == "outcome_unknown"
    assert moved.move.effects.count(f"{name}-killed") == 1
