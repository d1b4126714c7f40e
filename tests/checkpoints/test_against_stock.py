"""Random histories give the same states through our saver as through LangGraph's own."""

import random
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages

from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Database
from threadkeep.settings.project import SerdeConfig


def in_batches(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


class Plain(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    picked: list
    step: tuple


class Delta(TypedDict, total=False):
    messages: Annotated[list, DeltaChannel(in_batches, snapshot_frequency=3)]
    picked: list
    step: tuple


def act(state):
    action, number = state["step"]
    messages = state["messages"]
    target = messages[number % len(messages)]
    if action == "edit":
        return {"messages": [target.model_copy(update={"content": f"edited {number}"})]}
    if action == "edit in place":
        target.additional_kwargs.setdefault("seen", []).append(number)
        return {"messages": [target]}
    if action == "remove":
        return {"messages": [RemoveMessage(target.id)]}
    if action == "reverse":
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *reversed(messages)]}
    if action == "pick":
        return {"picked": [target, HumanMessage("no id"), target]}
    result = ToolMessage("a\0b", tool_call_id="c", artifact={"n": [number]}, id=f"t{number}")
    return {"messages": [AIMessage([{"type": "text", "text": "hi"}], id=f"a{number}", extra_field=1), result]}


def build(state):
    inner = StateGraph(state).add_node(act).add_edge(START, "act").compile()
    builder = StateGraph(state).add_node(act).add_node("inner", inner)
    return builder.add_conditional_edges(
        START, lambda state: "act" if state["step"][1] % 3 else "inner"
    ).compile()


async def history(graph, thread):
    return [state async for state in graph.aget_state_history({"configurable": {"thread_id": thread}})]


async def take_turn(graph, thread, number, action, fork_at):
    config = {"configurable": {"thread_id": thread}}
    if fork_at is not None and (ends := [state for state in await history(graph, thread) if not state.next]):
        config = ends[fork_at % len(ends)].config
    message = HumanMessage(f"m{number}", id=f"h{number}")
    if action == "update":
        await graph.aupdate_state(config, {"messages": [message]}, as_node="act")
    else:
        await graph.ainvoke({"messages": [message], "step": (action, number)}, config, durability="sync")


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.mark.parametrize("state", [Plain, Delta])
@pytest.mark.parametrize("seed", range(4))
async def test_every_state_of_a_random_history_matches(database, state, seed):
    rng, graph = random.Random(seed), build(state)
    reference, mixed = str(uuid4()), str(uuid4())
    actions = ["add", "add", "edit", "edit in place", "remove", "reverse", "pick", "update"]
    async with Database(database, 2) as db, AsyncPostgresSaver.from_conn_string(database) as stock:
        with_stock = graph.copy({"checkpointer": stock})
        for number in range(16):
            turn = number, rng.choice(actions), rng.randrange(99) if rng.random() < 0.25 else None
            await take_turn(with_stock, reference, *turn)
            async with db.transaction(idle_seconds=60) as conn:
                ours = graph.copy({"checkpointer": Savers(db, SerdeConfig()).in_transaction(conn)})
                # The stock saver writes the first turns, which ours must open and go on from.
                await take_turn(with_stock if number < seed else ours, mixed, *turn)

        ours = graph.copy({"checkpointer": Savers(db, SerdeConfig()).reader()})
        expected = [(one.values, one.next) for one in await history(with_stock, reference)]
        assert [(one.values, one.next) for one in await history(ours, mixed)] == expected
        assert len(expected) > 30
