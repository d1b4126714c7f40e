import asyncio
import base64
import json
from pathlib import Path
from uuid import uuid4

import pytest
from standardwebhooks import Webhook

from support.core import marks, open_gate, project, reach
from support.model import Hold, Reply, ScriptedModel, call
from support.receiver import Receiver
from support.server import until

pytestmark = pytest.mark.optin
pytest.importorskip("a2a")

from a2a import types  # noqa: E402
from a2a.client import A2AClientError  # noqa: E402
from a2a.utils import errors  # noqa: E402
from google.protobuf.json_format import MessageToDict, ParseDict  # noqa: E402

from doors.a2a_door import answer, ask, connected, message, questions, send  # noqa: E402

ADA, ANN, BOB, FAY = (f"key-of-{name}-0123456789abcdef" for name in ("ada", "ann", "bob", "fay"))
SECRET = "sixteen characters or more"
APPROVE, AT_ONCE = {"type": "approve"}, {"returnImmediately": True}


def files(model, more="", limits="{}"):
    graphs = "".join(f"  {name}: ./own.py:{name}\n" for name in ("parrot", "measure", "stepwise", "live"))
    text = f"""{graphs}
agents:
  shop:
    description: Refunds orders.
    model: {{name: scripted, base_url: "{model.url}", api_key: none, price: {{input: 1000, output: 1000}}}}
    tools: [./own.py:refund]
    policies:
      refund: {{approval: amount > 100, role: finance}}
auth:
  limits: {limits}
  api_keys:
    - {{key: {ADA}, user: ada, roles: [approver]}}
    - {{key: {ANN}, user: ann}}
    - {{key: {BOB}, user: bob}}
    - {{key: {FAY}, user: fay, roles: [finance]}}
{more}"""
    return {**project(text), "own.py": Path(__file__).with_name("a2a_project.py")}


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(serve_module, model, receiver):
    webhooks = f"webhooks: {{secret: {SECRET}, allow: ['{receiver.url}/mine']}}"
    server = serve_module(files(model, webhooks), env={"THREADKEEP_MAX_BODY_BYTES": "100000"})
    server.http.headers["x-api-key"] = ANN
    yield server
    assert "request failed" not in server.log


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def results(task):
    return {artifact["name"]: artifact["parts"] for artifact in task.get("artifacts", ())}


def post(server, assistant, method, params, key=ANN, **headers):
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    return server.http.post(f"/a2a/{assistant}", json=body, headers={"x-api-key": key, **headers})


def rpc(server, assistant, method, key=ANN, **params):
    """The result, or the error's code."""
    reply = post(server, assistant, method, params, key).json()
    return reply["result"] if "result" in reply else reply["error"]["code"]


def said(*parts, **fields):
    return MessageToDict(message(*parts, **fields))


async def get(client, task, **more):
    return MessageToDict(await client.get_task(types.GetTaskRequest(id=task["id"], **more)))


async def cancel(client, task):
    return MessageToDict(await client.cancel_task(types.CancelTaskRequest(id=task["id"])))


async def rest_of(events):
    return [MessageToDict(event) async for event in events]


def subscribe(client, task):
    return client.subscribe(types.SubscribeToTaskRequest(id=task["id"]))


def refunding(model):
    order = uuid4().hex
    return model.script(call("refund", order=order, amount=500), "It is done."), order


def times_paid(server, order):
    paid = server.folder / "refunds.txt"
    return paid.read_text().count(order) if paid.exists() else 0


def test_each_assistant_has_a_card_for_those_who_may_see_it(server):
    path = "/a2a/shop/.well-known/agent-card.json"
    reply = server.http.get(path)
    card = ParseDict(reply.json(), types.AgentCard())
    assert (card.description, card.supported_interfaces[0].url) == (
        "Refunds orders.",
        f"{server.url}/a2a/shop",
    )
    assert card.capabilities.push_notifications and set(card.security_schemes) == {"bearer", "apiKey"}
    assert server.http.get(path, headers={"if-none-match": reply.headers["etag"]}).status_code == 304
    assert server.client().get(path).status_code == 401

    own = server.post("/assistants", {"graph_id": "echo", "name": "Ann's"})["assistant_id"]
    path = f"/a2a/{own}/.well-known/agent-card.json"
    assert server.get(path)["name"] == "Ann's"
    assert state(rpc(server, own, "SendMessage", **said("hi"))["task"]) == "COMPLETED"
    assert server.http.get(path, headers={"x-api-key": BOB}).status_code == 404
    assert post(server, own, "SendMessage", said("hi"), BOB).status_code == 404


def test_replies_hold_nothing_that_the_official_types_lack(server, model):
    script, _ = refunding(model)
    paused = rpc(server, "shop", "SendMessage", **said(script.prompt))
    ParseDict(paused, types.SendMessageResponse())
    answering = said({"data": APPROVE}, taskId=paused["task"]["id"])
    lines = post(server, "shop", "SendStreamingMessage", answering, FAY).text.splitlines()
    events = [json.loads(line[6:])["result"] for line in lines if line.startswith("data: ")]
    assert [ParseDict(event, types.StreamResponse()) for event in events]
    ParseDict(rpc(server, "shop", "ListTasks", includeArtifacts=True), types.ListTasksResponse())


async def test_a_context_is_a_thread_of_the_callers_own(server):
    async with connected(server, ANN, "echo") as ann, connected(server, BOB, "echo") as bob:
        first, second = [await send(ann, text, contextId="chat-1") for text in ("one", "two")]
        other = await send(bob, "three", contextId="chat-1")
        assert (second["contextId"], results(second)) == ("chat-1", {"reply": [{"text": "re: two"}]})
        assert first["metadata"] == second["metadata"] != other["metadata"]
        assert len(server.messages(first["metadata"]["threadId"])) == 4
        assert results(await get(ann, first)) == {"reply": [{"text": "re: one"}]}
        assert "history" not in await get(ann, first, history_length=0)
        for refused in (
            get(bob, first),
            cancel(bob, first),
            send(bob, "mine now", taskId=first["id"]),
            send(bob, "mine now", contextId=first["metadata"]["threadId"]),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await refused
        assert rpc(server, "echo", "SubscribeToTask", BOB, id=first["id"]) == -32001
        with pytest.raises(errors.UnsupportedOperationError, match="is completed"):
            await send(ann, "more", taskId=first["id"])
        with pytest.raises(errors.InvalidParamsError, match="another context"):
            await send(ann, "more", taskId=first["id"], contextId="chat-2")


async def test_tokens_stream_and_a_late_subscriber_gets_them_all(server, model):
    script = model.script(Reply("one two three", hold=(hold := Hold())))
    async with connected(server, ANN, "shop", streaming=True) as client:
        events = client.send_message(message(script.prompt))
        task = MessageToDict(await anext(events))["task"]
        await hold.reached()
        late = subscribe(client, task)
        assert state(MessageToDict(await anext(late))["task"]) == "WORKING"
        hold.release()
        for *updates, last in (await rest_of(events), await rest_of(late)):
            chunks = [one["artifactUpdate"] for one in updates if "artifactUpdate" in one]
            assert "".join(one["artifact"]["parts"][0]["text"] for one in chunks) == "one two three"
            assert [one.get("append", False) for one in chunks] == [False, True, True, True]
            assert chunks[-1]["lastChunk"] and state(last["statusUpdate"]) == "COMPLETED"


async def test_data_and_files_reach_the_graph_and_a_url_is_only_named(server, receiver):
    image = {"raw": base64.b64encode(b"\x89PNG\xff").decode(), "mediaType": "image/png", "filename": "a.png"}
    sheet = {"raw": base64.b64encode("\ufeffä,b".encode()).decode(), "filename": "b.csv"}
    link = {"url": f"{receiver.url}/c.png", "mediaType": "image/png"}
    async with connected(server, ANN, "parrot") as client:
        task = await send(client, {"data": {"language": "de"}}, {"data": {"order": "7"}}, image, sheet, link)
    text, returned = results(task)["reply"]
    assert all(piece in text["text"] for piece in ('{"order": "7"}', "(text/csv):\nä,b", link["url"]))
    assert returned == image and results(task)["output"][0]["data"] == {"language": "de"}
    assert "/c.png" not in [request.path for request in receiver.requests]

    async with connected(server, ANN, "measure") as client:
        for part in ("cats", {"data": {"topic": "cats"}}):
            assert results(await send(client, part))["output"][0]["data"] == {"topic": "cats", "length": 4}
        with pytest.raises(errors.ContentTypeNotSupportedError):
            await send(client, image)
    async with connected(server, ANN, "counter") as client:
        with pytest.raises(errors.InvalidParamsError, match="an object with events"):
            await send(client, "words")


async def test_an_agents_model_gets_an_image_and_a_pdf(server, model):
    script = model.script("A cat.")
    async with connected(server, ANN, "shop") as client:
        await send(
            client, script.prompt, *({"raw": "AAAA", "filename": name} for name in ("//[.png", "a.pdf"))
        )
    _, image, pdf = script.requests[0]["messages"][-1]["content"]
    assert image["image_url"]["url"] == "data:image/png;base64,AAAA" and pdf["file"]["filename"] == "a.pdf"


async def test_an_approver_sees_no_decision_of_others(server):
    async with connected(server, ANN, "twice") as ann, connected(server, ADA, "twice") as ada:
        task = await send(ann, {"data": {"log": []}})
        await send(ann, "private", taskId=task["id"])
        seen = await get(ada, task)
        assert questions(seen)[0]["value"] == "second?" and "private" not in json.dumps(seen)


async def test_a_failed_run_is_a_failed_task(server):
    async with connected(server, ANN, "echo") as client:
        task = await send(client, "fail")
    assert state(task) == "FAILED" and "on fire" in task["status"]["message"]["parts"][0]["text"]


async def test_a_pause_is_input_required_and_only_the_right_role_decides(server, model):
    script, order = refunding(model)
    async with connected(server, ANN, "shop") as ann, connected(server, FAY, "shop") as fay:
        task = await send(ann, script.prompt)
        assert state(task) == "INPUT_REQUIRED" and order in task["status"]["message"]["parts"][0]["text"]
        with pytest.raises(A2AClientError, match="403"):
            await send(ann, {"data": APPROVE}, taskId=task["id"])
        for unfit in ("yes", {"data": {"type": "maybe"}}):
            with pytest.raises(errors.InvalidParamsError):
                await send(fay, unfit, taskId=task["id"])
        with pytest.raises(errors.TaskNotFoundError):
            await cancel(fay, task)
        with pytest.raises(errors.TaskNotCancelableError, match="someone else's decision"):
            await cancel(ann, task)
        assert times_paid(server, order) == 0

        for _ in range(2):
            done = await send(fay, {"data": APPROVE}, taskId=task["id"], messageId="approving")
            assert (done["id"], results(done)["reply"]) == (task["id"], [{"text": "It is done."}])
        assert script.prompt not in json.dumps(done)
        assert [one["role"][5:] for one in (await get(ann, task))["history"]] == ["USER", "AGENT", "USER"]
    assert times_paid(server, order) == 1


def test_of_two_answers_one_is_taken(server, model):
    script, order = refunding(model)
    asked = ask(server, ANN, "shop", script.prompt)
    assert [answer(server, key, "shop", *asked, APPROVE) for key in (ANN, BOB)] == [False, False]

    async def race():
        both = (asyncio.to_thread(answer, server, FAY, "shop", *asked, APPROVE) for _ in range(2))
        return await asyncio.gather(*both)

    assert sorted(asyncio.run(race())) == [False, True] and times_paid(server, order) == 1


async def test_a_task_stays_the_same_task_when_rest_answers_it(server):
    async with (
        connected(server, ANN, "twice") as client,
        connected(server, ANN, "twice", streaming=True) as live,
    ):
        task = await send(client, {"data": {"question": "\0"}}, configuration={"historyLength": 0})
        for text, then in (("a", "INPUT_REQUIRED"), ("b", "COMPLETED")):
            events = subscribe(live, task)
            assert state(MessageToDict(await anext(events))["task"]) == "INPUT_REQUIRED"
            server.resume(task["contextId"], text)
            assert state((await rest_of(events))[-1]["statusUpdate"]) == then
        assert results(await get(client, task))["output"][0]["data"]["log"] == ["a", "b"]
    assert rpc(server, "twice", "ListTasks", contextId=task["contextId"])["totalSize"] == 1


async def test_what_rest_asked_is_a_task_and_a_copy_of_its_thread_is_another(server):
    thread = server.thread()
    server.wait(thread, "asker", {}, config={"configurable": {"odd": "\0\\u0000"}})
    copy = server.post(f"/threads/{thread}/copy")["thread_id"]
    [task] = rpc(server, "asker", "ListTasks", contextId=thread)["tasks"]
    named = {"interrupt_id": questions(task)[0]["interrupt_id"], "resume": "yes"}
    async with connected(server, ANN, "asker") as client:
        copied = await send(client, {"data": named}, contextId=copy)
        assert state(copied) == "COMPLETED" and copied["id"] != task["id"]
        assert state(await get(client, task)) == "INPUT_REQUIRED"
        assert state(await send(client, "yes", taskId=task["id"])) == "COMPLETED"


async def test_several_questions_are_answered_by_name(server):
    async with connected(server, ANN, "parallel") as client:
        task = await send(client, {"data": {"log": []}})
        with pytest.raises(errors.UnsupportedOperationError, match="3 interrupts are pending"):
            await send(client, "yes", taskId=task["id"])
        first, *others = [{"data": {**one, "resume": "yes"}} for one in questions(task)]
        assert len(questions(await send(client, first, taskId=task["id"]))) == 2
        assert state(await send(client, *others, taskId=task["id"])) == "COMPLETED"


async def test_a_running_tools_question_and_a_breakpoint_are_pauses_too(server):
    async with connected(server, ANN, "live") as client:
        task = await send(client, "paint it")
        assert questions(task)[0]["value"] == "colour?"
        assert results(await send(client, "red", taskId=task["id"])) == {"reply": [{"text": "red"}]}
    async with connected(server, ANN, "stepwise") as client:
        task, dropped = [await send(client, "cats") for _ in range(2)]
        assert state(task) == "INPUT_REQUIRED"
        assert state(await send(client, "go on", taskId=task["id"])) == "COMPLETED"
        await send(client, "dogs", contextId=dropped["contextId"])
        assert state(await get(client, dropped)) == "CANCELED"


async def test_a_repeated_message_starts_nothing(server):
    async with connected(server, ANN, "twice") as client:
        start = {"data": {"log": []}}
        tasks = await asyncio.gather(*(send(client, start, messageId="again") for _ in range(4)))
        [(task_id, thread)] = {(task["id"], task["contextId"]) for task in tasks}
        for _ in range(2):
            task = await send(client, "a", taskId=task_id, messageId="answer")
            assert questions(task)[0]["value"] == "second?"
        with pytest.raises(errors.InvalidParamsError, match="messageId was used"):
            await send(client, {"data": {"log": ["other"]}}, messageId="again")
    assert len(server.get(f"/threads/{thread}/runs")) == 2


async def test_running_waiting_and_paused_tasks_can_be_cancelled(server):
    async with connected(server, ANN, "echo") as client:
        running = await send(client, "wait", configuration=AT_ONCE)
        reach(server, running["contextId"], "think")
        waiting = await send(client, "next", contextId=running["contextId"], configuration=AT_ONCE)
        assert state(waiting) == "SUBMITTED"
        assert [state(await cancel(client, task)) for task in (waiting, running)] == ["CANCELED"] * 2
        with pytest.raises(errors.TaskNotCancelableError):
            await cancel(client, running)
    for name, part in (("parallel", {"data": {"log": []}}), ("live", "paint"), ("stepwise", "cats")):
        async with connected(server, ANN, name) as client:
            paused = await send(client, part)
            assert state(await cancel(client, paused)) == "CANCELED"
        assert server.get("/approvals", thread_id=paused["contextId"]) == []


async def test_tasks_are_listed_newest_first_in_pages(server):
    async with connected(server, BOB, "echo") as client:
        tasks = [await send(client, text, contextId="listed") for text in ("a", "fail", "c")]

        async def page(**given):
            request = ParseDict({"contextId": "listed", **given}, types.ListTasksRequest())
            return await client.list_tasks(request)

        first = await page(pageSize=2)
        second = await page(pageSize=2, pageToken=first.next_page_token, includeArtifacts=True)
        assert [task.id for task in (*first.tasks, *second.tasks)] == [task["id"] for task in tasks[::-1]]
        assert (second.total_size, second.next_page_token) == (3, "")
        assert second.tasks[0].artifacts and not first.tasks[0].artifacts
        assert [task.id for task in (await page(status="TASK_STATE_FAILED")).tasks] == [tasks[1]["id"]]
        assert (await page(statusTimestampAfter=tasks[1]["status"]["timestamp"])).total_size == 2
    assert rpc(server, "echo", "ListTasks", contextId=tasks[0]["metadata"]["threadId"])["tasks"] == []
    assert rpc(server, "parrot", "GetTask", BOB, id=tasks[0]["id"]) == -32001


async def test_push_notifications_are_signed_retried_and_keep_their_credentials(server, receiver):
    def pushed(path):
        return [request for request in receiver.requests if request.path == path]

    def states(path):
        return [state(json.loads(request.body)["statusUpdate"]) for request in pushed(path)]

    receiver.statuses["/mine/a"] = [500]
    authentication = {"scheme": "Bearer", "credentials": "hush-credentials"}
    config = {"url": f"{receiver.url}/mine/a", "token": "hush-token", "authentication": authentication}
    async with connected(server, ANN, "asker") as client:
        task = await send(client, {"data": {"log": []}}, configuration={"taskPushNotificationConfig": config})
        until(lambda: states("/mine/a").count("INPUT_REQUIRED") == 2)
        new = types.TaskPushNotificationConfig(task_id=task["id"], url=f"{receiver.url}/mine/b")
        made = await client.create_task_push_notification_config(new)
        names = {"task_id": task["id"], "id": made.id}
        got = await client.get_task_push_notification_config(
            types.GetTaskPushNotificationConfigRequest(**names)
        )
        assert got == made
        listed = rpc(server, "asker", "ListTaskPushNotificationConfigs", taskId=task["id"])
        assert len(listed["configs"]) == 2
        assert rpc(server, "asker", "ListTaskPushNotificationConfigs", BOB, taskId=task["id"]) == -32001
        await client.delete_task_push_notification_config(
            types.DeleteTaskPushNotificationConfigRequest(**names)
        )
    server.resume(task["contextId"], "yes")
    until(lambda: "COMPLETED" in states("/mine/a"))

    _, headers, body = pushed("/mine/a")[-1]
    assert headers["authorization"] == "Bearer hush-credentials"
    assert headers["x-a2a-notification-token"] == "hush-token"
    told = ParseDict(Webhook(SECRET.encode()).verify(body, dict(headers)), types.StreamResponse())
    assert told.status_update.task_id == task["id"] and "COMPLETED" not in states("/mine/b")
    assert "hush-" not in server.log + json.dumps(
        [listed, task, server.get(f"/threads/{task['contextId']}/runs")]
    )


def test_a_push_to_an_unlisted_place_is_refused_before_anything_starts(server, receiver):
    for config in ({"url": f"{receiver.url}/other"}, {"url": f"{receiver.url}/mine", "token": "a\r\nb: c"}):
        params = said("hi", contextId="unlisted", configuration={"taskPushNotificationConfig": config})
        assert rpc(server, "echo", "SendMessage", **params) == -32602
    assert rpc(server, "echo", "ListTasks", contextId="unlisted")["totalSize"] == 0


def test_malformed_requests_get_json_rpcs_errors(server):
    for body, code in [
        (b"{", -32700),
        (b'{"id": NaN}', -32700),
        (b"", -32600),
        (b"[]", -32600),
        (b'{"jsonrpc": "1.0", "id": 1, "method": "GetTask"}', -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "GetTask"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "Dance"}', -32601),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": [1]}', -32602),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "message/send"}', -32009),
    ]:
        reply = server.http.post("/a2a/echo", content=body)
        assert (reply.status_code, reply.json()["error"]["code"]) == (200, code), body
    assert post(server, "echo", "ListTasks", {}, **{"a2a-version": "2.0"}).json()["error"]["code"] == -32009

    good = said("hi")["message"]
    for change in [
        {"parts": []},
        {"parts": [{}]},
        {"parts": [{"text": "a", "url": "b"}]},
        {"parts": [{"raw": "*ä"}]},
        {"parts": [{"data": {"interrupt_id": 1, "resume": 1}}]},
        {"parts": [{"data": {"interrupt_id": "a", "resume": 1}}]},
        {"messageId": ""},
        {"messageId": "\0"},
        {"role": "ROLE_AGENT"},
        {"metadata": {"a": "\0"}},
    ]:
        assert rpc(server, "echo", "SendMessage", message=good | change) == -32602, change
    for params in ({"pageSize": 101}, {"pageToken": "9" * 99}, {"status": []}, {"historyLength": -1}):
        assert rpc(server, "echo", "ListTasks", **params) == -32602, params
    assert rpc(server, "echo", "GetTask", id="no such") == -32001

    large, stranger = (
        post(server, "echo", "SendMessage", said("x" * 100_000)),
        post(server, "echo", "a", {}, "b"),
    )
    assert [(one.status_code, one.json()["error"]["code"]) for one in (large, stranger)] == [
        (413, -32000),
        (401, -32000),
    ]


async def test_a_task_survives_kill_9(serve, model):
    server = serve(files(model), env={"THREADKEEP_LEASE": "1s"})
    async with connected(server, ANN, "payer") as client:
        task = await send(client, {"data": {"log": []}}, messageId="pay", configuration=AT_ONCE)
    reach(server, task["contextId"], "paid")
    server.kill()
    server.start()
    async with connected(server, ANN, "payer", streaming=True) as client:
        events = client.send_message(message({"data": {"log": []}}, messageId="pay"))
        assert (await anext(events)).task.id == task["id"]
        open_gate(server, task["contextId"], "paid")
        assert state((await rest_of(events))[-1]["statusUpdate"]) == "COMPLETED"
    assert marks(server, task["contextId"]).count("paid") == 1


def test_limits_apply_as_on_rest(serve, model):
    limits = "{requests_per_minute: 8, spend: {usd: 0.001, within: 1d}}"
    server = serve(files(model, limits=limits), env={"THREADKEEP_MAX_STREAMS": "1"})

    def refusal(reply):
        assert (reply.status_code, reply.json()["id"]) in ((429, 7), (429, None)) and reply.headers[
            "retry-after"
        ]
        return reply.json()["error"]["message"]

    assert rpc(server, "shop", "CreateTaskPushNotificationConfig", taskId="a", url=server.url) == -32003
    assert state(rpc(server, "shop", "SendMessage", **said("hi"))["task"]) == "COMPLETED"
    # Without waiting, since the one place for a stream is freed only just after the last reply.
    more = said("more") | {"configuration": {"returnImmediately": True}}
    assert "spen" in refusal(post(server, "shop", "SendMessage", more))

    body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": said("wait")}
    with server.client(**{"x-api-key": BOB}).stream("POST", "/a2a/echo", json=body):
        assert "streams open" in refusal(post(server, "echo", "SendMessage", said("hi"), BOB))
    replies = [post(server, "echo", "ListTasks", {}, FAY) for _ in range(10)]
    assert "requests a minute" in refusal(replies[-1])


def test_the_card_has_the_mount_prefix_and_a_subscriber_may_be_on_another_replica(serve):
    first = serve(project("http: {mount_prefix: /v1}"), start=False).launch()
    second = serve(like=first, env={"THREADKEEP_PUBLIC_URL": "https://agents.example/v1"})
    for server, base in ((first.wait_until_serving(), first.url), (second, "https://agents.example")):
        [interface] = server.get("/v1/a2a/asker/.well-known/agent-card.json")["supportedInterfaces"]
        assert interface["url"] == f"{base}/v1/a2a/asker"

    request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": said({"data": {"log": []}})}
    task = first.post("/v1/a2a/asker", request)["result"]["task"]
    subscribing = request | {"method": "SubscribeToTask", "params": {"id": task["id"]}}
    with second.http.stream("POST", "/v1/a2a/asker", json=subscribing) as stream:
        lines = stream.iter_lines()
        assert "INPUT_REQUIRED" in next(lines)
        first.post("/v1/a2a/asker", request | {"params": said("yes", taskId=task["id"])})
        assert "COMPLETED" in [line for line in lines if line][-1]


def test_it_can_be_switched_off(serve):
    server = serve(project("http: {disable_a2a: true, disable_ag_ui: true}"))
    assert server.http.post("/ag-ui/echo", json={}).status_code == 404
    assert post(server, "echo", "ListTasks", {}).status_code == 404
    assert server.http.get("/a2a/echo/.well-known/agent-card.json").status_code == 404
