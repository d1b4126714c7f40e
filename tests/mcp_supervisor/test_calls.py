import asyncio
import json
from contextlib import nullcontext

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from mcp_supervisor.helpers import (
    begin,
    call,
    call_json,
    lines,
    raw,
    status,
    supervise,
    tool,
    tool_call,
    until,
)
from threadkeep.errors import CallLost, CallNotSent, ConfigError
from threadkeep.graphs.scope import CONFIG_KEY_IDEMPOTENCY
from threadkeep.mcp.graph_tools import hosting, mcp_tools


@pytest.fixture
async def supervisor(tmp_path):
    async with supervise(tmp_path, s=raw(cancel_grace=60)) as supervisor:
        yield supervisor


def graph_of(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def asking_for(name, **arguments):
    return {"messages": [AIMessage("", tool_calls=[tool_call(name, arguments)])]}


async def test_calls_share_one_child_at_the_same_time(supervisor, tmp_path):
    calls = [await begin(supervisor, tmp_path, "s__wait", f"gate{n}") for n in range(5)]
    for n in reversed(range(5)):
        (tmp_path / f"gate{n}").touch()
        assert (await calls[n]).content == str(status(supervisor).pid)


async def test_a_cancelled_call_is_announced_and_harms_no_other(supervisor, tmp_path):
    cancelled = await begin(supervisor, tmp_path, "s__wait", "a")
    other = await begin(supervisor, tmp_path, "s__wait", "b")
    cancelled.cancel()
    await until(lambda: lines(tmp_path / "cancelled"))
    (tmp_path / "a").touch()
    (tmp_path / "b").touch()
    assert (await other).status == "success"
    assert (len(lines(tmp_path / "cancelled")), status(supervisor).restarts) == (1, 0)


async def test_cancelling_at_any_moment_leaves_the_session_whole(supervisor):
    for turns in range(60):
        victim = asyncio.create_task(call(supervisor, "s__echo", text="x" * 100_000 * (turns % 2)))
        other = asyncio.create_task(call_json(supervisor, "s__echo", turns=turns))
        for _ in range(turns):
            await asyncio.sleep(0)
        victim.cancel()
        assert await other == {"turns": turns}
    assert status(supervisor).restarts == 0


async def test_a_call_times_out_by_itself_and_the_server_is_told(tmp_path):
    async with supervise(tmp_path, s=raw(timeout=0.2)) as supervisor:
        with pytest.raises(CallLost, match=r"didn't answer within 0\.2 s"):
            await call(supervisor, "s__wait", gate="never")
        await until(lambda: lines(tmp_path / "cancelled"))


async def test_the_idempotency_key_travels_in_meta(supervisor):
    config = {"configurable": {CONFIG_KEY_IDEMPOTENCY: "key-1", "pause_timeout": nullcontext}}
    seen = json.loads(await tool(supervisor, "s__inspect").ainvoke({}, config))
    assert seen["meta"]["threadkeep/idempotency-key"] == "key-1"


async def test_arguments_arrive_whatever_they_are_called(supervisor):
    arguments = {"config": 1, "self": None, "run_manager": 3, "callbacks": 4, "runtime": 5, "arguments": 6}
    assert await call_json(supervisor, "s__echo", **arguments) == arguments


async def test_a_protocol_error_is_an_error_result(supervisor):
    message = await call(supervisor, "s__refuse")
    assert (message.status, "no such row" in message.content) == ("error", True)
    with pytest.raises(ToolException, match="no such row"):
        await tool(supervisor, "s__refuse").ainvoke({})


async def test_progress_reaches_the_stream_of_the_run_that_called(supervisor):
    graph = graph_of(ToolNode(supervisor.tools("s")))

    async def reports(to):
        return [event async for event in graph.astream(asking_for("s__count", to=to), stream_mode="custom")]

    two, three, flood = await asyncio.gather(reports(2), reports(3), reports(5000))
    assert [(event["progress"], event["total"]) for event in three] == [(1, 3), (2, 3), (3, 3)]
    assert two[0] == {
        "type": "tool_progress",
        "server": "s",
        "tool": "s__count",
        "tool_call_id": "call-1",
        "progress": 1,
        "total": 2,
        "message": "step 1",
    }
    assert 100 <= len(flood) < 5000


async def test_an_own_graph_outlives_a_crash_of_its_tool(supervisor):
    with hosting(supervisor):
        graph = graph_of(ToolNode(mcp_tools("s")))
    crashed = (await graph.ainvoke(asking_for("s__crash")))["messages"][-1]
    assert (crashed.status, "may or may not" in crashed.content) == ("error", True)
    assert (await graph.ainvoke(asking_for("s__echo", a=1)))["messages"][-1].content == '{"a": 1}'


async def test_a_sync_node_can_invoke_a_tool_and_gets_its_progress(supervisor):
    counter = tool(supervisor, "s__count")
    graph = graph_of(lambda state: {"messages": [AIMessage(counter.invoke({"to": 1}))]})
    parts = [part async for part in graph.astream({"messages": []}, stream_mode=["custom", "updates"])]
    assert [mode for mode, _ in parts] == ["custom", "updates"]
    assert parts[1][1]["node"]["messages"][0].content == "counted"


async def test_a_tool_works_from_another_event_loop_but_refuses_to_block_its_own(supervisor):
    echo = tool(supervisor, "s__echo")
    assert await asyncio.to_thread(asyncio.run, echo.ainvoke({"a": 1})) == '{"a": 1}'
    with pytest.raises(CallNotSent, match="ainvoke"):
        echo.invoke({})


async def test_mcp_tools_explains_a_wrong_name_and_a_missing_host(supervisor):
    with hosting(supervisor), pytest.raises(ConfigError, match='no MCP server "files"'):
        mcp_tools("files")
    with pytest.raises(ConfigError, match="threadkeep serve"):
        mcp_tools("s")
