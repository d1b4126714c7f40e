"""The guards as a library: no server, no database, and sync graphs as well as async ones."""

import threading
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import RunControl
from langgraph.types import Command, interrupt
from pydantic import ValidationError

from support.model import call
from threadkeep import guards
from threadkeep.errors import ConfigError
from threadkeep.settings.policies import Policy
from threadkeep.tools.effects import idempotency_key, once
from threadkeep.tools.node import guarded_tool_node
from threadkeep.tools.results import latest_result
from threadkeep.tools.skills import skill

THREAD: Any = {"configurable": {"thread_id": "1"}}
APPROVE = {"type": "approve"}


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    async def run(graph, given):
        return (
            graph.invoke(given, THREAD) if request.param == "invoke" else await graph.ainvoke(given, THREAD)
        )

    return run


def graph_of(node):
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    return builder.compile(checkpointer=InMemorySaver())


def asking_for(*calls: tuple[str, dict]) -> dict:
    made = [{"name": name, "args": args, "id": f"c{index}"} for index, (name, args) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=made)]}


def test_an_earlier_result_does_not_stand_in_for_a_failed_call():
    found = ToolMessage("", name="track", tool_call_id="1", artifact={"structured_content": [1]})
    failed = ToolMessage("no such parcel", name="track", tool_call_id="2", status="error")
    assert latest_result([failed, found], "track", list[int]) == [1]
    assert latest_result([found, failed], "track", list[int]) is None


def payer(paid: list, **policy):
    @skill(**policy)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"paid {amount}"

    return pay


async def test_an_agent_pauses_for_approval_and_runs_the_tool_once(scripted, run):
    paid = []
    script = scripted.script(call("pay", amount=500), "Done.")
    model = ChatOpenAI(model="m", base_url=scripted.url, api_key="unused")
    [guard] = guards({"pay": {"approval": "amount > 100"}})
    agent = create_agent(model, [payer(paid)], middleware=[guard], checkpointer=InMemorySaver())

    paused = await run(agent, {"messages": script.prompt})
    assert (paused["__interrupt__"][0].value["args"], paid) == ({"amount": 500}, [])
    done = await run(agent, Command(resume=APPROVE))

    assert [message.content for message in done["messages"][-2:]] == ["paid 500", "Done."]
    assert paid == [500]


def test_the_guard_adds_no_node_to_an_agent(scripted):
    model = ChatOpenAI(model="m", base_url=scripted.url, api_key="unused")
    agent = create_agent(model, [payer([])], middleware=guards())
    assert set(agent.nodes) == {START, "model", "tools"}


async def test_parallel_approvals_in_the_node_each_get_their_own_answer(run):
    paid = []
    graph = graph_of(guarded_tool_node([payer(paid, approval="always")]))

    paused = await run(graph, asking_for(("pay", {"amount": 1}), ("pay", {"amount": 2})))
    ids = {pending.value["args"]["amount"]: pending.id for pending in paused["__interrupt__"]}
    await run(graph, Command(resume={ids[2]: APPROVE}))
    done = await run(graph, Command(resume={ids[1]: {"type": "reject"}}))

    assert [message.response_metadata["outcome"] for message in done["messages"][1:]] == ["rejected", "ok"]
    assert paid == [2]


async def test_a_malformed_or_forbidden_decision_asks_again(run):
    paid = []
    graph = graph_of(guarded_tool_node([payer(paid, approval="always", decisions=["approve", "reject"])]))
    await run(graph, asking_for(("pay", {"amount": 1})))

    for wrong in ["yes", {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 9}}}]:
        assert (await run(graph, Command(resume=wrong)))["__interrupt__"][0].value["problem"]
    await run(graph, Command(resume=APPROVE))

    assert paid == [1]


async def test_a_total_that_no_server_keeps_asks_a_person(run):
    paid, totals = [], [{"sum": "amount", "per": "all", "within": "1d", "above": 500}]
    graph = graph_of(guarded_tool_node([payer(paid, totals=totals)]))
    paused = await run(graph, asking_for(("pay", {"amount": 1})))
    assert (paused["__interrupt__"][0].value["reasons"][0]["type"], paid) == ("unclear", [])
    await run(graph, Command(resume=APPROVE))
    assert paid == [1]


async def test_a_sync_tool_times_out(run):
    release = threading.Event()

    @skill(timeout="50ms")
    def hang() -> str:
        """Hang."""
        release.wait(60)
        return "late"

    done = await run(graph_of(guarded_tool_node([hang])), asking_for(("hang", {})))
    release.set()

    assert done["messages"][-1].response_metadata["outcome"] == "timed_out"


async def test_once_in_a_sync_node_is_not_repeated_by_a_resume(run):
    keys = []

    def node(state):
        sent = once("send", lambda: keys.append(idempotency_key()) or "sent")
        return {"messages": [AIMessage(f"{sent} {interrupt('and?')}")]}

    graph = graph_of(node)
    await run(graph, {"messages": []})
    done = await run(graph, Command(resume="confirmed"))

    assert (done["messages"][-1].content, len(keys)) == ("sent confirmed", 1)


def test_the_most_specific_policy_sets_each_key():
    paid = []
    policies = {"*": {"approval": "always", "args": {"amount": {"minimum": 5}}}, "pa*": {"approval": "never"}}
    graph = graph_of(guarded_tool_node([payer(paid, args={"amount": {"maximum": 9}})], policies))

    graph.invoke(asking_for(*[("pay", {"amount": amount}) for amount in (4, 7, 10)]), THREAD)

    assert paid == [7]


@pytest.mark.parametrize("policy", [{"args": {"amonut": {"maximum": 9}}}, {"approval": "amonut > 9"}])
def test_a_policy_that_names_an_unknown_argument_is_a_mistake(policy):
    @tool
    def pay(amount: int) -> None:
        """Pay."""

    with pytest.raises(ConfigError, match=r'"amonut", but the tool takes amount'):
        guarded_tool_node([pay], {"pay": policy})
    with pytest.raises(ConfigError, match="amonut"):
        payer([], **policy)


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        ({"approval": "sometimes"}, "amount > 100"),
        ({"approval": "amount > lots"}, "not an approval rule"),
        ({"args": {"amount": {"max": 9}}}, "Use minimum, maximum"),
        ({"args": {"amount": {"maximum": "9"}}}, "not a JSON Schema"),
        ({"args": {"title": {"pattern": "(a"}}}, "not a regular expression"),
        ({"check": "check"}, "./checks.py:name"),
        ({"timeout": "slow"}, "local, api, heavy"),
    ],
)
def test_a_mistake_in_a_policy_says_what_to_write(policy, advice):
    with pytest.raises(ValidationError, match=advice):
        Policy.model_validate(policy)


def test_timeouts_come_in_tiers_and_default_to_thirty_seconds():
    assert [Policy(timeout=tier).timeout for tier in ("local", "api", "heavy", "2m")] == [5, 30, 60, 120]
    assert Policy().timeout == 30


async def test_a_tool_whose_inner_graph_is_stopped_by_a_shutdown_is_not_started_again_unasked():
    control, booked = RunControl(), []
    inner = StateGraph(MessagesState).add_node("think", lambda state: {}).add_edge(START, "think").compile()

    @tool
    async def book() -> str:
        """Have an effect, then consult another graph."""
        booked.append("booked")
        control.request_drain()
        await inner.ainvoke({"messages": []})
        return "done"

    graph = graph_of(guarded_tool_node([book]))
    with pytest.raises(GraphDrained):
        await graph.ainvoke(asking_for(("book", {})), THREAD, control=control)

    resumed = await graph.ainvoke(None, THREAD)

    assert booked == ["booked"]
    assert resumed["__interrupt__"][0].value["type"] == "outcome_unknown"
