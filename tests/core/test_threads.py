import uuid

from langgraph_sdk import get_sync_client

from support.core import paused, reach, texts
from support.server import until


def test_the_sdk_creates_reads_searches_and_deletes_threads(server):
    client, tag = get_sync_client(url=server.url, api_key=None), str(uuid.uuid4())
    made = [client.threads.create(metadata={"tag": tag, "n": n}) for n in range(3)]
    ids = [thread["thread_id"] for thread in made]
    client.runs.wait(ids[1], "echo", input={"messages": "hi"})

    assert made[0]["status"] == "idle"
    assert texts(client.threads.get(ids[1])["values"]) == ["hi", "re: hi"]
    assert [one["thread_id"] for one in client.threads.search(metadata={"tag": tag})] == ids[::-1]
    assert [one["thread_id"] for one in client.threads.search(metadata={"tag": tag}, limit=1, offset=1)] == [
        ids[1]
    ]
    assert client.threads.search(metadata={"tag": tag}, sort_by="updated_at")[0]["thread_id"] == ids[1]
    client.threads.delete(ids[0])
    assert client.threads.count(metadata={"tag": tag}) == 2


def test_a_thread_id_is_taken_once(server):
    thread = server.thread(metadata={"first": True})
    assert server.http.post("/threads", json={"thread_id": thread}).status_code == 409
    assert server.post("/threads", {"thread_id": thread, "if_exists": "do_nothing"})["metadata"] == {
        "first": True
    }


def test_history_pages_backwards_through_the_checkpoints(server):
    thread = server.thread()
    assert server.post(f"/threads/{thread}/history") == []
    assert server.get(f"/threads/{thread}/state")["values"] == {}
    server.wait(thread, "steps", {"log": []})

    newest = server.post(f"/threads/{thread}/history", {"limit": 2})
    rest = server.post(f"/threads/{thread}/history", {"before": newest[-1]["checkpoint"]})

    assert [state["next"] for state in newest + rest] == [[], ["second"], ["first"], ["__start__"]]
    assert server.get(f"/threads/{thread}/state/{newest[1]['checkpoint_id']}")["values"] == {"log": ["first"]}


def test_errors_carry_their_text_as_detail_and_message(server):
    missing = server.http.get(f"/threads/{uuid.uuid4()}")
    mistyped = server.http.post(f"/threads/{server.thread()}/runs", json={"assistant_id": "ecko"})
    malformed = server.http.get("/threads/not-a-uuid")

    assert [reply.status_code for reply in (missing, mistyped, malformed)] == [404, 404, 422]
    assert all(reply.json()["detail"] == reply.json()["message"] for reply in (missing, mistyped, malformed))
    assert 'Did you mean "echo"?' in mistyped.json()["message"]
    assert malformed.json()["message"].startswith("thread_id:")


def rows_naming(server, thread):
    tables = server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    counts = {
        name: server.sql(f"SELECT count(*) FROM {name} t WHERE t::text LIKE %s", [f"%{thread}%"])[0][0]
        for (name,) in tables
    }
    return {name for name, count in counts.items() if count}


def test_deleting_a_running_thread_leaves_no_row_in_any_table(server, other):
    thread, _ = paused(server)
    server.wait(thread, "echo", "hi")
    run = server.create_run(thread, "payer", {"log": []})
    reach(server, thread, "paid")
    assert rows_naming(server, thread) >= {"runs", "events", "approvals", "effects", "checkpoint_messages"}

    assert other.http.delete(f"/threads/{thread}").status_code == 204

    until(
        lambda: (
            run.rsplit("/")[-1]
            in "".join(line for line in server.log.splitlines() if "no longer holds" in line)
        )
    )
    assert rows_naming(server, thread) == set()


def test_a_thread_is_deleted_when_its_time_to_live_has_passed(server):
    doomed, kept = server.thread(ttl={"ttl": 0.005}), server.thread(ttl={"ttl": 60})
    until(lambda: server.http.get(f"/threads/{doomed}").status_code == 404)
    assert server.get(f"/threads/{kept}")["status"] == "idle"
