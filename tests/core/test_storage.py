import random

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
