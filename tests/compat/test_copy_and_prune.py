import pytest

from compat.talking import refused, texts
from support.model import Reply, call
from support.server import until


def history(server, thread):
    return server.post(f"/threads/{thread}/history", {"limit": 1000})


def stored_messages(server, thread):
    query = "SELECT number FROM checkpoint_messages WHERE thread_id = %s AND type <> 'empty' ORDER BY 1"
    return [number for (number,) in server.sql(query, [thread])]


def keep_latest(ann, thread):
    assert ann.threads.prune([thread], strategy="keep_latest") == {"pruned_count": 1, "skipped": []}


def test_a_copy_has_the_messages_and_history_and_outlives_its_source(server, ann):
    source = server.thread(metadata={"topic": "x"})
    server.wait(source, "echo", "one")
    copy = ann.threads.copy(source)
    assert (texts(copy["values"]), copy["metadata"]["topic"]) == (["one", "Hello, one"], "x")
    assert len(history(server, copy["thread_id"])) == len(history(server, source))
    ann.threads.delete(source)
    assert texts(server.wait(copy["thread_id"], "echo", "two")) == ["one", "Hello, one", "two", "Hello, two"]


@pytest.mark.parametrize("graph", ["review", "nested"])
def test_a_copied_question_is_answered_apart_from_the_original(server, ann, graph):
    source = server.thread()
    server.wait(source, graph, "go")
    copy = ann.threads.copy(source)
    assert copy["status"] == "interrupted"
    assert texts(server.resume(copy["thread_id"], "no").json())[-1] == "answer: no"
    assert texts(server.resume(source, "yes").json())[-1] == "answer: yes"


def test_a_copied_tool_call_runs_only_when_the_copy_is_approved(server, ann, model):
    source = server.thread()
    server.wait(source, "cashier", model.script(call("pay", amount=71), then="Done.").prompt)
    copy = ann.threads.copy(source)["thread_id"]
    server.resume(source, {"type": "reject"})
    assert [one["status"] for one in server.get("/approvals", thread_id=copy)] == ["pending"]
    assert texts(server.resume(copy, {"type": "approve"}).json())[-2:] == ["paid", "Done."]
    assert (server.folder / "payments").read_text().split().count("71") == 1


@pytest.mark.parametrize("way", ["copy", "import"])
def test_a_list_of_decisions_keeps_the_order_of_the_calls_in_a_copy_or_an_import(server, root, model, way):
    source = server.thread()
    calls = Reply(calls=[call("pay", amount=73), call("pay", amount=74)])
    server.wait(source, "cashier", model.script(calls, then="Done.").prompt)
    if way == "copy":
        copy = root.threads.copy(source)
    else:
        copy = root.http.post("/threads/import", json=root.http.get(f"/threads/{source}/export"))
    answer = {"decisions": [{"type": "reject"}, {"type": "approve"}]}
    values = root.runs.wait(copy["thread_id"], "cashier", command={"resume": answer})
    assert [text == "paid" for text in texts(values)[-3:-1]] == [False, True]


def test_a_copy_belongs_to_whoever_made_it(server, ann, bob, root):
    source = server.thread()
    server.wait(source, "review", "go")
    with refused(404):
        bob.threads.copy(source)
    copy = root.threads.copy(source)["thread_id"]
    with refused(404):
        ann.threads.get(copy)
    query = "SELECT paused_with->'acting_for'->>'identity' FROM threads WHERE thread_id = %s"
    assert server.sql(query, [copy]) == [("root",)]


def test_a_running_thread_is_neither_copied_nor_pruned(server, ann, tmp_path):
    thread = server.thread()
    run = server.create_run(thread, "echo", f"wait for {tmp_path / 'go'}")
    with refused(409, "busy"):
        ann.threads.copy(thread)
    assert ann.threads.prune([thread], strategy="keep_latest")["skipped"] == [thread]
    (tmp_path / "go").touch()
    assert len(server.get(f"{run}/join")["messages"]) == 2


def test_prune_deletes_only_the_callers_threads_that_wait_for_nobody(server, ann, bob):
    idle, asking, bobs = server.thread(), server.thread(), bob.threads.create()["thread_id"]
    server.wait(asking, "review", "go")
    assert ann.threads.prune([idle, asking, bobs]) == {"pruned_count": 1, "skipped": [asking, bobs]}
    assert ann.threads.search(ids=[idle]) == []


def test_keep_latest_leaves_one_checkpoint_and_the_thread_goes_on(server, ann):
    thread = server.thread()
    for text in "ab":
        server.wait(thread, "echo", text)
    keep_latest(ann, thread)
    assert [state["parent_checkpoint"] for state in history(server, thread)] == [None]
    assert texts(server.wait(thread, "echo", "c"))[::2] == ["a", "b", "c"]


def test_pruned_messages_are_deleted_and_their_numbers_never_come_back(server, ann):
    thread = server.thread()
    old_run = server.create_run(thread, "echo", "first")
    server.wait(thread, "echo", "forget")
    used = stored_messages(server, thread)
    for _ in range(2):
        keep_latest(ann, thread)
    assert stored_messages(server, thread) == used[:1]

    assert texts(server.wait(thread, "echo", "new")) == ["first", "new", "Hello, new"]
    assert min(stored_messages(server, thread)[1:]) > max(used)
    assert server.get(f"{old_run}/join")["__error__"]["error"] == "Pruned"


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("graph", ["review", "nested"])
def test_a_pending_question_can_be_answered_after_keep_latest(server, ann, graph, durability):
    thread = server.thread()
    server.wait(thread, graph, "one")
    server.resume(thread, "yes")
    server.wait(thread, graph, "two", durability=durability)
    keep_latest(ann, thread)
    [(left,)] = server.sql("SELECT count(*) FROM checkpoints WHERE thread_id = %s", [thread])
    assert left == {"review": 1, "nested": 2}[graph]
    assert texts(server.resume(thread, "no").json())[2:] == ["answer: yes", "two", "draft", "answer: no"]


def test_a_pending_tool_call_can_be_approved_after_keep_latest(server, ann, model):
    thread = server.thread()
    server.wait(thread, "cashier", model.script(call("pay", amount=72), "Done.").prompt)
    keep_latest(ann, thread)
    assert texts(server.resume(thread, {"type": "approve"}).json())[-2:] == ["paid", "Done."]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_delta_channel_keeps_its_value_through_pruning_at_every_distance_from_a_snapshot(
    server, ann, durability
):
    thread, expected = server.thread(), []
    for turn in range(9):
        expected += ["hi", str(2 * turn + 1)]
        assert texts(server.wait(thread, "deltas", "hi", durability=durability)) == expected
        keep_latest(ann, thread)
        assert (
            texts({"messages": server.messages(thread)})
            == texts(ann.threads.get(thread)["values"])
            == expected
        )
    assert len(history(server, thread)) < 9


def test_an_expired_thread_is_deleted_or_pruned_as_its_strategy_says(server, ann):
    asking, pruned, deleted = (server.thread() for _ in range(3))
    server.wait(asking, "review", "go")
    server.wait(pruned, "echo", "one")
    for thread, strategy in ((asking, "delete"), (pruned, "keep_latest"), (deleted, "delete")):
        ann.threads.update(thread, metadata={}, ttl={"ttl": 0.0001, "strategy": strategy})
    until(lambda: not ann.threads.search(ids=[deleted]) and len(history(server, pruned)) == 1)

    assert len(server.wait(pruned, "echo", "two")["messages"]) == 4
    until(lambda: len(history(server, pruned)) == 1)
    assert server.resume(asking, "yes").status_code == 200
    until(lambda: not ann.threads.search(ids=[asking]))
