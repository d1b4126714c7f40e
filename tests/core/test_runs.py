import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph_sdk import get_sync_client

from support.core import open_gate, reach, texts
from support.server import read_events, run_body, until


def test_the_sdk_creates_joins_gets_and_lists_runs(server):
    client, thread = get_sync_client(url=server.url, api_key=None), server.thread()
    run = client.runs.create(thread, "echo", input={"messages": "hi"}, metadata={"why": "test"})

    assert texts(client.runs.join(thread, run["run_id"])) == ["hi", "re: hi"]
    assert client.runs.get(thread, run["run_id"])["status"] == "success"
    assert [(one["run_id"], one["metadata"]) for one in client.runs.list(thread)] == [
        (run["run_id"], {"why": "test"})
    ]
    assert [part.event for part in client.runs.join_stream(thread, run["run_id"], last_event_id="-1")][
        -1
    ] == "end"


@pytest.mark.parametrize(
    ("text", "kind"), [("fail", "ValueError"), ("exit", "SystemExit"), ("panic", "BaseException")]
)
def test_a_failed_run_says_why_and_the_next_message_works(server, text, kind):
    thread = server.thread()
    events = server.stream(thread, "echo", text)

    assert (events[-1].name, events[-1].data["error"]) == ("error", kind)
    assert server.get(f"/threads/{thread}")["status"] == "error"
    assert server.wait(thread, "echo", text)["__error__"] == events[-1].data
    assert texts(server.wait(thread, "echo", "hi")) == [text, text, "hi", "re: hi"]
    assert server.get(f"/threads/{thread}")["status"] == "idle"


def test_input_that_the_graph_refuses_does_not_poison_the_thread(server):
    thread = server.thread()
    assert "__error__" in server.wait(thread, "echo", {"messages": [{"role": "wizard", "content": "hi"}]})
    assert server.messages(thread) == []
    assert texts(server.wait(thread, "echo", "hi")) == ["hi", "re: hi"]


def test_a_run_outlives_its_clients_connection(server):
    thread = server.thread()
    with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=run_body("echo", "wait")) as reply:
        reach(server, thread, "think")
    open_gate(server, thread, "think")
    assert texts(server.get(f"{reply.headers['content-location']}/join")) == ["wait", "re: wait"]


@pytest.mark.parametrize("route", ["stream", "wait"])
def test_a_run_is_cancelled_with_its_connection_when_asked(server, route):
    thread, body = server.thread(), run_body("echo", "wait", on_disconnect="cancel")
    with server.http.stream("POST", f"/threads/{thread}/runs/{route}", json=body) as reply:
        reach(server, thread, "think")
    until(lambda: server.get(reply.headers["content-location"])["status"] == "interrupted")


def send_at_once(replicas, thread, bodies, **headers):
    def send(index):
        return replicas[index % 2].http.post(f"/threads/{thread}/runs", json=bodies[index], headers=headers)

    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(send, range(len(bodies))))


def settled(server, thread):
    until(lambda: server.get(f"/threads/{thread}")["status"] != "busy")
    forks = server.sql(
        "SELECT 1 FROM checkpoints WHERE thread_id = %s GROUP BY parent_checkpoint_id HAVING count(*) > 1",
        [thread],
    )
    assert forks == []
    return [message["content"] for message in server.messages(thread)]


def test_ten_messages_at_once_over_two_replicas_each_get_their_reply(replicas, server):
    thread = server.thread()
    send_at_once(replicas, thread, [run_body("echo", f"m{n}") for n in range(10)])
    transcript = settled(server, thread)
    assert sorted(transcript[::2]) == [f"m{n}" for n in range(10)]
    assert transcript[1::2] == [f"re: {text}" for text in transcript[::2]]


def test_reject_lets_one_of_ten_in(replicas, server):
    thread = server.thread()
    replies = send_at_once(replicas, thread, [run_body("echo", "wait", multitask_strategy="reject")] * 10)
    open_gate(server, thread, "think")
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 9
    assert settled(server, thread) == ["wait", "re: wait"]


@pytest.mark.parametrize("strategy", ["interrupt", "rollback"])
def test_interrupt_and_rollback_leave_one_of_ten_to_reply(replicas, server, strategy):
    thread = server.thread()
    server.wait(thread, "echo", "before")
    server.create_run(thread, "echo", "wait first")
    reach(server, thread, "think")
    send_at_once(
        replicas, thread, [run_body("echo", f"wait {n}", multitask_strategy=strategy) for n in range(10)]
    )
    until(
        lambda: (
            server.sql(
                "SELECT count(*) FROM runs WHERE thread_id = %s AND status IN ('pending', 'running')",
                [thread],
            )
            == [(1,)]
        )
    )
    open_gate(server, thread, "think")

    transcript = settled(server, thread)
    assert [text for text in transcript if text.startswith("re: ")] == ["re: before", f"re: {transcript[-2]}"]
    if strategy == "rollback":
        assert len(transcript) == 4
        assert len(server.get(f"/threads/{thread}/runs")) == 2
    else:
        assert transcript[2] == "wait first"


def test_a_run_is_cancelled_from_another_replica_and_the_queue_moves_on(server, other):
    thread = server.thread()
    running, waiting, last = (server.create_run(thread, "echo", text) for text in ("wait", "never", "after"))
    reach(server, thread, "think")

    assert other.http.post(f"{waiting}/cancel").status_code == 202
    assert other.http.post(f"{running}/cancel?wait=1").status_code == 204

    assert texts(other.get(f"{last}/join")) == ["wait", "after", "re: after"]
    assert [other.get(run)["status"] for run in (running, waiting)] == ["interrupted", "interrupted"]
    assert [event.name for event in other.replay(waiting)] == ["end"]
    assert other.http.post(f"{running}/cancel").status_code == 409


def test_a_stream_of_a_waiting_run_starts_when_its_turn_comes(server, other):
    thread = server.thread()
    server.create_run(thread, "echo", "wait")
    for replica in (server, other):
        body = run_body("echo", "next", stream_mode="updates")
        with replica.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as reply:
            open_gate(server, thread, "think")
            assert [event.name for event in read_events(reply)] == ["metadata", "updates", "updates", "end"]


def test_a_delayed_run_does_not_hold_up_later_ones(server):
    thread = server.thread()
    never = server.create_run(thread, "echo", "next year", after_seconds=365 * 86400)
    soon = server.create_run(thread, "echo", "soon", after_seconds=0.2)
    assert texts(server.get(f"{soon}/join")) == ["soon", "re: soon"]
    assert server.get(never)["status"] == "pending"


def test_the_queue_of_one_thread_has_a_limit(server):
    thread = server.thread()
    for _ in range(12):
        server.create_run(thread, "echo", "later", after_seconds=3600)
    refused = server.http.post(f"/threads/{thread}/runs", json=run_body("echo", "one more"))
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")


def test_a_repeated_idempotency_key_gets_the_first_run(replicas, server):
    thread, key = server.thread(), {"Idempotency-Key": str(uuid.uuid4())}
    replies = send_at_once(replicas, thread, [run_body("echo", "once")] * 6, **key)

    assert len({reply.json()["run_id"] for reply in replies}) == 1
    assert settled(server, thread) == ["once", "re: once"]
    assert (
        server.http.post(f"/threads/{thread}/runs", json=run_body("echo", "other"), headers=key).status_code
        == 422
    )
    assert (
        len(
            {
                one.http.post("/runs", json=run_body("echo", "hi"), headers=key).json()["run_id"]
                for one in replicas
            }
        )
        == 1
    )


def test_a_callers_config_reaches_the_graph_but_its_secrets_go_no_further(server):
    thread, victim = server.thread(), server.thread()
    configurable = {
        "tone": "dry",
        "servers": [{"token": "sk-hush"}],
        "api_key": "sk-hush",
        "thread_id": victim,
        "langgraph_auth_user_id": "root",
    }
    config = {"configurable": configurable, "thread_id": victim, "metadata": {"token": "sk-hush"}}
    events = server.stream(
        thread, "mirror", {"log": []}, config=config, stream_mode=["values", "debug", "checkpoints"]
    )

    assert server.get(f"/threads/{thread}")["values"]["log"] == [
        {"user": None, "user_id": None, "thread": thread, "tone": "dry", "has_key": True}
    ]
    elsewhere = [
        events,
        server.get(f"/threads/{thread}/runs"),
        server.post(f"/threads/{thread}/history"),
        server.log,
    ]
    assert "sk-hush" not in str(elsewhere)
    assert (
        server.sql(
            "SELECT 1 FROM checkpoints c WHERE c::text LIKE '%sk-hush%' OR thread_id = '" + victim + "'"
        )
        == []
    )
    assert server.sql("SELECT 1 FROM runs r WHERE r::text LIKE '%sk-hush%'") == []


def test_a_value_that_a_pydantic_state_refuses_does_not_poison_the_thread(server):
    thread = server.thread()
    assert server.wait(thread, "strict", {"count": 1}) == {"count": 2}
    assert server.wait(thread, "strict", {"count": "many"})["__error__"]["error"] == "ValidationError"
    assert server.post(f"/threads/{thread}/history")[0]["values"] == {"count": 2}
    assert server.wait(thread, "strict", {}) == {"count": 3}


def test_a_message_for_an_unknown_checkpoint_gets_404_and_the_conversation_stays(server):
    thread = server.thread()
    server.wait(thread, "echo", "hi")
    body = run_body("echo", "stale", checkpoint_id=str(uuid.uuid4()))
    assert server.http.post(f"/threads/{thread}/runs", json=body).status_code == 404
    assert len(server.messages(thread)) == 2


def test_a_run_is_cancelled_while_its_factory_hangs(server):
    thread = server.thread()
    run = server.create_run(thread, "hanging", {"log": []}, context={"hang": True})
    reach(server, thread, "factory")
    server.post(f"{run}/cancel?wait=1")
    assert server.get(run)["status"] == "interrupted"
    assert server.wait(thread, "hanging", {"log": []}) == {"log": ["first", "second"]}


def test_an_exception_that_quotes_a_secret_is_told_without_it(server):
    thread = server.thread()
    events = server.stream(thread, "echo", "blab", config={"configurable": {"api_key": "hush-of-the-caller"}})
    assert events[-1].data["message"] == "*** and *** failed"
    assert "hush" not in str([server.get(f"/threads/{thread}/state"), server.get(f"/threads/{thread}/runs")])
