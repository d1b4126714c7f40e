"""/mcp, through the clients of both SDKs and by hand, with auth on and two replicas."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from desk.driver import USERS, Case, agent, as_user, clerk, files, settings
from doors import mcp_door
from support.model import Reply, ScriptedModel, call, text_of
from support.server import read_events, until

pytestmark = pytest.mark.optin

HERE = Path(__file__).parent
NEWEST = "2026-07-28"
OFFERED = "echo pricing log slow address failing drawing double per_thread stopping batched per_call"
APPROVE = {"action": "accept", "content": {"decision": "approve"}}


def scripted(body):
    last = body["messages"][-1]
    if last["role"] == "user" and text_of(last) == "paint":
        return [call("shop__ask", message="Which colour?")]
    if text_of(last) == "splurge":
        return Reply("Spent.", usage=(10**6, 0))
    return text_of(last) if last["role"] == "tool" else clerk(body)


def project(**limits):
    chosen = settings({**USERS, "sam": [], "max": []})
    chosen["graphs"] |= {name: f"./offered.py:{name}" for name in OFFERED.split()}
    chosen["graphs"]["hidden"] = {"path": "./offered.py:echo", "direct": False}
    chosen["agents"]["own"] = agent({"refund": {"approval": "always"}})
    chosen["agents"]["own"]["model"]["price"] = {"input": 10, "output": 10}
    chosen["agents"]["holding"] = agent(
        {"refund": {"approval": "always", "role": "finance", "on_message": "wait"}}
    )
    chosen["auth"]["limits"] = limits
    return chosen


def with_code(chosen):
    return {**files(chosen), "offered.py": HERE / "mcp_project/offered.py"}


@pytest.fixture(scope="module")
def env():
    with ScriptedModel(scripted) as model:
        yield {"TEST_MODEL_URL": model.url, "THREADKEEP_MAX_BODY_BYTES": "200000"}


@pytest.fixture(scope="module")
def server(serve_module, env):
    chosen = project()
    shop = {"command": sys.executable, "args": [str(HERE.parent / "mcp_supervisor/sdk_server.py"), "stdio"]}
    chosen["mcpServers"] = {"shop": {**shop, "required": True}}
    chosen["agents"]["painter"] = agent({"shop*": {"approval": "never"}}, tools=["shop"])
    return serve_module(with_code(chosen), env=env)


@pytest.fixture(scope="module")
def replica(serve_module, server):
    return serve_module(like=server, args=["--role", "api"])


def says(text, thread=None):
    return {"messages": [{"role": "user", "content": text}]} | ({"thread_id": thread} if thread else {})


def sdk2(do, server, user="ann", **request):
    return mcp_door.sdk2(do, server, as_user(user)["x-api-key"], **request)


def use(server, tool, arguments, user="ann", **more):
    """Calls a tool with mcp 2, which checks the result against the tool's schema."""
    result = sdk2("call", server, user, tool=tool, arguments=arguments, **more)
    return {**result, **result.get("structuredContent", {})}


def case_of(server, result, owner="ann"):
    return Case(server, owner=owner, thread=result["thread_id"])


def request(method, params=None, *, stateless=False, user="ann", request_id=1, **headers):
    """The arguments of a POST, by hand."""
    params = dict(params or {})
    if stateless:
        stamp = {"protocolVersion": NEWEST, "clientCapabilities": {"elicitation": {}}}
        params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in stamp.items()}
        repeated = {"mcp-protocol-version": NEWEST, "mcp-method": method, "mcp-name": str(params.get("name"))}
        headers = repeated | headers
    body = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": request_id} if request_id else {})
    return {"url": "/mcp", "json": body, "headers": as_user(user) | headers}


def send(server, method, params=None, **more):
    reply = server.http.post(**request(method, params, **more))
    is_stream = "event-stream" in reply.headers.get("content-type", "")
    return reply.status_code, [*read_events(reply)][-1].data if is_stream else reply.content and reply.json()


@contextmanager
def dawdling(server, thread, seconds=60, **more):
    """A call in an older revision, from when its graph is running. Gives the rest of its stream."""
    params = {"name": "slow", "arguments": says(str(seconds), thread), "_meta": {"progressToken": 0}}
    with server.http.stream("POST", **request("tools/call", params, **more)) as reply:
        events = read_events(reply)
        next(one for one in events if one.data["params"]["message"] == "Dawdling")
        yield events


def statuses(server, thread):
    return [run["status"] for run in Case(server, thread=thread).get("/runs")]


def test_each_assistant_that_the_caller_may_call_is_a_tool_with_its_schemas(server):
    tools = {one["name"]: one for one in sdk2("tools", server)["tools"]}
    assert {"desk", "split", *OFFERED.split()} <= tools.keys() and "hidden" not in tools
    assert "hidden" in [one["name"] for one in sdk2("tools", server, "root")["tools"]]
    assert [*tools["desk"]["inputSchema"]["properties"]] == ["messages", "thread_id"]
    assert len(json.dumps(tools["desk"])) < 2000
    pricing = tools["pricing"]
    assert [*pricing["inputSchema"]["properties"]] == ["lines", "thread_id", "threadkeep_thread_id"]
    assert [*pricing["inputSchema"]["$defs"]] == ["Line"]
    assert pricing["outputSchema"]["properties"]["output"]["properties"]["total"]["type"] == "number"
    assert sdk2("tools", server, mode="legacy")["tools"] == [*tools.values()]


def test_stored_assistants_get_names_that_take_no_others_and_are_their_owners_alone(server):
    ids = [
        server.http.post("/assistants", json={"graph_id": "double", "name": name}, headers=as_user("bea"))
        .json()["assistant_id"]
        .replace("-", "")
        for name in ("Two times", "Two times", "echo", "倍")
    ]
    names = [one["name"] for one in sdk2("tools", server, "bea")["tools"]][-4:]
    assert names == ["Two_times", f"Two_times_{ids[1]}", f"echo_{ids[2]}", f"__{ids[3]}"]
    for name in (*names, ids[0]):
        assert use(server, name, {"input": 4}, "bea")["output"] == 8
        assert send(server, "tools/call", {"name": name})[1]["error"]["code"] == -32602


@pytest.mark.parametrize(("mode", "revision"), [("auto", NEWEST), ("legacy", "2025-11-25")])
def test_a_thread_is_continued_on_another_replica_by_its_owner_alone(server, replica, mode, revision):
    first = use(server, "echo", says("one"), mode=mode)
    assert (first["revision"], first["status"], first["content"][0]["text"]) == (revision, "done", "heard 1")
    assert first["thread_id"] in first["content"][-1]["text"]
    assert use(replica, "echo", says("two", first["thread_id"]), mode=mode)["reply"] == "heard 3"
    assert use(server, "echo", {"thread_id": first["thread_id"]}, mode=mode)["reply"] == "heard 3"
    for arguments in (says("mine", first["thread_id"]), {"thread_id": first["thread_id"]}):
        refused = use(replica, "echo", arguments, "bea", mode=mode)
        assert refused["isError"] and "not found" in refused["note"]
    assert [use(server, "echo", says("hi", mode), user)["reply"] for user in ("ann", "bea", "ann")] == [
        "heard 1",
        "heard 1",
        "heard 3",
    ]


def test_results_of_every_shape(server):
    assert use(server, "pricing", {"lines": [{"price": 2}, {"price": 3}]})["output"] == {"total": 5}
    off_its_schema = use(server, "pricing", {"lines": []})
    assert "output" not in off_its_schema and json.loads(off_its_schema["reply"]) == {"total": "nothing"}
    assert use(server, "double", {"input": 0})["output"] == 0
    assert use(server, "drawing", says("a cat"))["content"][1] == {
        "type": "image",
        "data": "aGk=",
        "mimeType": "image/png",
    }
    failed = use(server, "failing", says("print"))
    assert failed["isError"] and "ValueError: out of paper" in failed["content"][0]["text"]
    made_in_the_run = use(server, "per_thread", says("hi"))
    assert made_in_the_run["reply"] == made_in_the_run["thread_id"]
    assert "Only an admin" in use(server, "hidden", says("hi"))["note"]
    assert "lines.0.price" in use(server, "pricing", {"lines": [{"price": "two"}]})["note"]


@pytest.mark.skipif(not version("mcp").startswith("1."), reason="the environment has mcp 2")
async def test_the_client_of_mcp_1_hears_progress_and_that_an_approval_waits(server, replica):
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    progress = []

    async def heard(count, total, message):
        progress.append((count, message))

    async def never(*_):
        raise AssertionError("an older client can't be asked without a session")

    async with (
        httpx.AsyncClient(headers=as_user("ann"), trust_env=False, timeout=60) as http,
        streamable_http_client(f"{replica.url}/mcp", http_client=http) as (reader, writer, _),
        ClientSession(reader, writer, elicitation_callback=never) as session,
    ):
        await session.initialize()
        await session.send_ping()
        waiting = (await session.call_tool("own", says("refund A 5"))).structuredContent
        assert waiting["status"] == "waiting" and '"amount": 5' in waiting["note"]
        await asyncio.to_thread(case_of(server, waiting).answer, user="ann")
        done = await session.call_tool("own", {"thread_id": waiting["thread_id"]})
        assert done.content[0].text == "paid 5.0 for A"
        await session.call_tool("desk", says("look A 1"), progress_callback=heard)
    counts, messages = zip(*progress, strict=True)
    assert [*counts] == sorted({*counts}) and {"Calling look", "Finished model"} <= {*messages}


@pytest.mark.parametrize("tool", ["own", "batched", "per_call"])
@pytest.mark.parametrize(
    ("reply", "status", "paid"),
    [
        (APPROVE, "done", [5]),
        (
            {"action": "accept", "content": {"decision": "edit", "arguments": '{"order": "A", "amount": 2}'}},
            "done",
            [2],
        ),
        ({"action": "accept", "content": {"decision": "reject", "message": "No."}}, "done", []),
        ({"action": "decline"}, "done", []),
        ({"action": "cancel"}, "waiting", []),
    ],
)
def test_the_person_decides_in_a_form(server, tool, reply, status, paid):
    result = use(server, tool, says("refund A 5"), replies=[reply])
    [form] = result["forms"]
    assert 'refund {"order": "A", "amount": 5' in form["message"]
    assert (result["status"], case_of(server, result).paid) == (status, paid)


def test_a_form_that_is_accepted_unread_or_filled_wrongly_is_shown_again(server):
    wrong = [
        {},
        {"decision": "yes"},
        {"decision": "approve", "arguments": "{}"},
        {"decision": "edit", "arguments": "{"},
    ]
    result = use(
        server, "own", says("refund A 5"), replies=[{"action": "accept", "content": one} for one in wrong]
    )
    assert len(result["forms"]) == 5 and result["forms"][1]["message"].startswith("Fill in: decision.")
    assert result["status"] == "waiting" and case_of(server, result).paid == []


def test_several_questions_and_questions_of_a_graphs_own(server):
    def accepting(*contents):
        return [{"action": "accept", "content": one} for one in contents]

    both = use(server, "own", says("refund A 5, refund B 6"), replies=[APPROVE, APPROVE])
    assert sorted(case_of(server, both).paid) == [5, 6]
    replies = accepting({"decision_1": "reject", "decision_2": "approve"})
    assert case_of(server, use(server, "batched", says("refund A 5, refund B 6"), replies=replies)).paid == [
        6
    ]
    twice = use(server, "asks_twice", says("go"), replies=accepting({"answer": "red"}, {"answer": "false"}))
    assert twice["reply"] == "red False"
    address = use(server, "address", says("go"), replies=accepting({"city": "Oslo"}))
    assert address["reply"] == "Oslo"
    assert [*address["forms"][0]["requestedSchema"]["properties"]] == ["city", "floor", "kind"]


def test_a_running_tools_question_is_passed_on_and_its_run_goes_on_meanwhile(server, replica):
    red = [{"action": "accept", "content": {"colour": "red"}}]
    assert "red" in use(replica, "painter", says("paint"), replies=red)["reply"]
    waiting = use(replica, "painter", says("paint"))
    assert waiting["status"] == "waiting" and "Which colour?" in waiting["note"]
    assert "red" in use(server, "painter", {"thread_id": waiting["thread_id"]}, replies=red)["reply"]


def test_only_someone_who_may_decide_is_asked_and_the_owner_gets_the_outcome_later(server, replica):
    waiting = use(server, "desk", says("refund A 500"), replies=[APPROVE])
    assert waiting["forms"] == [] and waiting["questions"][0]["role"] == "finance" and not waiting["isError"]
    thread = {"thread_id": waiting["thread_id"]}
    stranger = use(server, "desk", thread, "bea", replies=[APPROVE])
    assert stranger["isError"] and stranger["forms"] == []
    approved = use(replica, "desk", thread, "fay", replies=[APPROVE])
    assert approved["status"] == "done" and approved["forms"][0]["message"].startswith("Asked by ann.")
    assert use(server, "desk", thread)["reply"] == "paid 500.0 for A"
    case = case_of(server, waiting)
    assert case.paid == [500] and case.entries()[0]["decided_by"] == "fay"


def test_of_two_answers_on_two_replicas_one_is_taken(server, replica):
    ann, fay, gus = (as_user(user)["x-api-key"] for user in ("ann", "fay", "gus"))
    thread, interrupt = mcp_door.ask(server, ann, "desk", "refund A 500")
    assert not mcp_door.answer(server, ann, "desk", thread, interrupt, "approve")
    with ThreadPoolExecutor() as pool:
        racing = [
            pool.submit(mcp_door.answer, where, key, "desk", thread, interrupt, {"type": "approve"})
            for where, key in ((server, fay), (replica, gus))
        ]
    assert sorted(one.result() for one in racing) == [False, True]
    assert Case(server, thread=str(thread)).paid == [500]


def test_an_answer_is_bound_to_the_form_that_its_user_was_shown(server, replica):
    made = {"tool": "own", "arguments": says("refund A 5", thread := str(uuid4()))}
    asked, case = sdk2("step", server, **made), Case(server, thread=thread)
    responses, state = dict.fromkeys(asked["inputRequests"], APPROVE), asked["requestState"]
    for user, given in (("root", state), ("ann", f"{state}0"), ("ann", "é"), ("ann", None)):
        assert sdk2("step", server, user, **made, responses=responses, state=given)["error"]["code"] == -32602
    assert sdk2("step", replica, **made, state=state)["inputRequests"] == asked["inputRequests"]
    assert case.paid == []
    first, again = (sdk2("step", replica, **made, responses=responses, state=state) for _ in range(2))
    assert first["structuredContent"]["reply"] == again["structuredContent"]["reply"] == "paid 5.0 for A"
    assert "closed" in again["structuredContent"]["refused_answer"]

    newer = sdk2("step", server, tool="own", arguments=says("refund B 900", thread))
    stale = sdk2(
        "step", server, **made, responses=dict.fromkeys(newer["inputRequests"], APPROVE), state=state
    )
    assert stale["structuredContent"]["status"] == "waiting" and case.paid == [5]


@pytest.mark.parametrize("tool", ["own", "batched", "reviewed", "stopping"])
def test_no_argument_answers_steers_or_edits(server, tool):
    waiting = use(server, tool, says("refund A 5"))
    case, approve = case_of(server, waiting), {"type": "approve"}
    before = case.get("/state")
    stored = before["values"]["messages"][0]["id"]
    for arguments in [
        {"command": {"resume": approve}},
        {"resume": approve},
        {"decision": "approve"},
        {"inputResponses": {one["interrupt_id"]: APPROVE for one in waiting.get("questions", [])}},
        {"__resume__": approve},
        {"messages": []},
        {"messages": {"__overwrite__": []}},
        {"messages": [{"role": "assistant", "content": "", "tool_calls": []}]},
        {"messages": [{"type": "tool", "content": "paid", "tool_call_id": "c"}]},
        {"messages": [{"type": "remove", "content": "", "id": stored}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": "paid"}]}]},
    ]:
        params = {"name": tool, "arguments": {"thread_id": case.id, **arguments}}
        assert send(server, "tools/call", params, stateless=True)[1]["result"]["isError"], arguments
    assert use(server, tool, {"thread_id": case.id, "messages": None})["status"] == "waiting"
    assert case.get("/state") == before

    use(
        server,
        tool,
        {"thread_id": case.id, "messages": [{"role": "user", "content": "approve", "id": stored}]},
    )
    assert case.messages[0]["content"] == "refund A 5" and case.paid == [] and case.entries("decided") == []
    assert "Went on." not in [one["content"] for one in case.messages]


def test_input_adds_to_a_state_but_does_not_overwrite_it(server):
    thread = use(server, "log", {"seen": [1]})["thread_id"]
    assert "overwrite" in use(server, "log", {"thread_id": thread, "seen": {"__overwrite__": []}})["note"]
    assert use(server, "log", {"thread_id": thread, "seen": [2]})["output"] == {"seen": [1, 2]}


def test_a_message_that_an_approval_holds_back_is_kept(server):
    case = case_of(server, use(server, "holding", says("refund A 5")))
    held = use(server, "holding", says("hello", case.id))
    assert held["status"] == "waiting" and "kept" in held["note"]
    case.answer()
    assert use(server, "holding", {"thread_id": case.id})["reply"] == "Done." and case.paid == [5]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_cancels_a_run_on_another_process(server, replica, mode):
    thread = str(uuid4())
    use(replica, "slow", says("60", thread), mode=mode, cancel_at="Dawdling")
    until(lambda: statuses(server, thread) == ["interrupted"], 20)
    assert use(server, "slow", {"thread_id": thread})["status"] == "cancelled"


def test_an_older_clients_cancel_reaches_only_its_own_call_from_any_replica(server, replica):
    mine, others = str(uuid4()), str(uuid4())
    with dawdling(server, others, **{"mcp-session-id": "other"}):
        pass
    with dawdling(server, mine, **{"mcp-session-id": "mine"}) as rest:
        for user, session, request_id in [
            ("bea", "other", 1),
            ("ann", "other", "1"),
            ("ann", "", 1),
            ("ann", "mine", 1),
        ]:
            more = {"user": user, "request_id": None, "mcp-session-id": session}
            assert send(replica, "notifications/cancelled", {"requestId": request_id}, **more)[0] == 202
        assert [*rest][-1].data["result"]["structuredContent"]["status"] == "cancelled"
    assert statuses(server, others) == ["running"]


def test_a_call_outlives_a_replica_that_stops(serve, server):
    leaving, thread = serve(like=server, args=["--role", "api"]), str(uuid4())
    with dawdling(leaving, thread) as rest:
        leaving.process.terminate()
        assert [*rest][-1].data["result"]["structuredContent"]["status"] == "running"
    assert statuses(server, thread) == ["running"]


@pytest.mark.parametrize("revision", [NEWEST, "2025-11-25", "2025-06-18", "2025-03-26"])
def test_results_are_valid_by_each_revisions_own_schema(server, revision):
    hello = ("server/discover", {}) if revision == NEWEST else ("initialize", {"protocolVersion": revision})
    calls = [
        {"name": name, "arguments": says("refund A 5")} for name in ("drawing", "own", "failing", "address")
    ]
    for method, params in [hello, ("tools/list", {}), *(("tools/call", one) for one in calls)]:
        result = send(server, method, params, stateless=revision == NEWEST)[1]["result"]
        assert result.get("protocolVersion", revision) == revision
        sdk2("check", server, method=method, revision=revision, result=result)


def test_malformed_requests_get_the_protocols_errors(server):
    def refusal(**sent):
        reply = server.http.post(**{"url": "/mcp", "headers": as_user("ann"), **sent})
        return reply.status_code, reply.json()["error"]["code"]

    for content in (b"{", b"\xff", b"[" * 5000, b'{"a": NaN}', b'{"id": "\\ud800"}'):
        assert refusal(content=content) == (400, -32700)
    ping = request("ping")["json"]
    for body in (
        [ping],
        5,
        {},
        {**ping, "id": None},
        {**ping, "id": True},
        {**ping, "params": []},
        {**ping, "jsonrpc": 2},
    ):
        assert refusal(json=body) == (400, -32600)
    assert refusal(content=b" " * 200001) == (413, -32010)
    assert refusal(json=ping, headers={}) == (401, -32010)
    assert refusal(**request("prompts/list")) == (200, -32601)
    assert refusal(**request("initialize", stateless=True)) == (404, -32601)
    assert refusal(**request("ping", **{"mcp-protocol-version": "1999"})) == (400, -32022)
    assert refusal(**request("ping", **{"mcp-protocol-version": NEWEST})) == (400, -32602)
    assert refusal(**request("tools/list", {"cursor": "-1"})) == (200, -32602)
    assert refusal(**request("tools/call", {"name": "echo"}, stateless=True, **{"mcp-name": "desk"})) == (
        400,
        -32020,
    )
    assert refusal(**request("tools/call", {"name": "echo"}, accept="application/json")) == (406, -32600)
    for params in (
        {},
        {"name": 5},
        {"name": "a\0"},
        {"name": "echo", "arguments": []},
        {"name": "echo", "requestState": "a"},
    ):
        assert refusal(**request("tools/call", params)) == (200, -32602)
    for arguments in ({}, {"thread_id": 5}, {"thread_id": "\0"}, {"messages": 5}, {"messages": [""] * 20001}):
        assert send(server, "tools/call", {"name": "echo", "arguments": arguments})[1]["result"]["isError"]
    assert [
        server.http.request(one, "/mcp", headers=as_user("ann")).status_code for one in ("GET", "DELETE")
    ] == [405, 405]


def test_limits_hold_as_on_rest(serve, env):
    chosen = project(spend={"usd": 1, "within": "1h"}, requests_per_minute=10)
    chosen["agents"] = {"own": chosen["agents"]["own"]}
    chosen["graphs"] = {"slow": "./offered.py:slow"}
    del chosen["versions"]
    server = serve(with_code(chosen), env={**env, "THREADKEEP_MAX_STREAMS": "2"})

    splurge = {"name": "own", "arguments": says("splurge")}
    first, second = (send(server, "tools/call", splurge, user="sam")[1]["result"] for _ in range(2))
    assert not first["isError"] and second["isError"] and "USD" in second["content"][0]["text"]

    with dawdling(server, None), dawdling(server, None, user="bea"):
        status, body = send(server, "tools/call", splurge)
        assert status == 429 and "THREADKEEP_MAX_STREAMS" in body["error"]["message"]

    replies = [server.http.post(**request("ping", user="max")) for _ in range(15)]
    assert (
        replies[0].status_code == 200
        and replies[-1].status_code == 429
        and replies[-1].headers["retry-after"]
    )


OWN_AUTH = """
    from langgraph_sdk import Auth

    auth = Auth()

    @auth.authenticate
    async def who(authorization, body):
        if not authorization or body["jsonrpc"] != "2.0":
            raise Auth.exceptions.HTTPException(401)
        return authorization.split()[1].partition("-")[0]

    @auth.on.threads
    async def own_threads(ctx, value):
        if "gus" in ctx.user.identity:
            raise KeyError("a mistake in the handler")
        value.setdefault("metadata", {})["owner"] = ctx.user.identity
        return {"owner": ctx.user.identity}
"""


def test_a_projects_own_auth_decides(serve, env):
    chosen = {"graphs": {"asks": "./graphs.py:asks_twice"}, "auth": {"path": "./own_auth.py:auth"}}
    server = serve({**files(chosen), "own_auth.py": OWN_AUTH}, env=env)
    thread = {"thread_id": use(server, "asks", says("go"))["thread_id"]}
    replies = [{"action": "accept", "content": {"answer": text}} for text in ("a", "b")]
    assert use(server, "asks", thread, "bea", replies=replies)["status"] == "failed"
    assert use(server, "asks", thread, replies=replies)["reply"] == "a b"
    assert use(server, "asks", says("go"), "gus")["error"]["code"] == -32603


MOUNTING = """
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Mount

    app = Starlette(routes=[Mount("/mcp", JSONResponse({"mine": True}))])
"""


@pytest.mark.parametrize("http", [{"disable_mcp": True}, {"disable_runs": True}, {"app": "./web.py:app"}])
def test_it_can_be_switched_off_and_gives_way_to_a_projects_own(serve, env, http):
    chosen = {"graphs": {"asks": "./graphs.py:asks_twice"}, "http": http}
    server = serve({**files(chosen), "web.py": MOUNTING}, env=env)
    reply = server.http.post(**request("ping"), follow_redirects=True)
    assert reply.json() == {"mine": True} if "app" in http else reply.status_code == 404
