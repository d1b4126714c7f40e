import random

from support.core import reach, texts

TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_messages", "events", "runs")


def stored_bytes(server, thread):
    sizes = (
        f"(SELECT sum(pg_column_size(t.*)) FROM {table} t WHERE thread_id = '{thread}')" for table in TABLES
    )
    return server.sql(f"SELECT {' + '.join(sizes)}")[0][0]


def test_storage_grows_in_step_with_the_transcript_even_with_values_events(server):
    thread, rng, sizes = server.thread(), random.Random(1), []
    for _ in range(4):
        for _ in range(15):
            server.stream(thread, "echo", rng.randbytes(512).hex(), stream_mode="values")
        sizes.append(stored_bytes(server, thread))

    assert sizes[3] - sizes[2] < 1.1 * sizes[0]
    assert server.sql("SELECT count(*) FROM checkpoint_messages WHERE thread_id = %s", [thread]) == [(120,)]


def test_a_long_thread_stays_right_when_edited_and_rolled_back_between_replicas(server, other):
    thread = server.thread()
    transcript = [{"role": "user", "content": f"m{number}", "id": f"m{number}"} for number in range(20)]
    expected = texts(server.wait(thread, "echo", {"messages": transcript}))

    edit = {"values": {"messages": [{"role": "user", "content": "edited", "id": "m3"}]}, "as_node": "reply"}
    other.post(f"/threads/{thread}/state", edit)
    expected[3] = "edited"
    assert texts(server.wait(thread, "echo", "a")) == [*expected, "a", "re: a"]
    expected += ["a", "re: a"]

    run = other.create_run(thread, "echo", "wait")
    reach(server, thread, "think")
    other.post(f"{run}/cancel?action=rollback&wait=1")
    for replica, text in zip((server, other, server, server), "bcde", strict=True):
        expected += [text, f"re: {text}"]
        assert texts(replica.wait(thread, "echo", text)) == expected
