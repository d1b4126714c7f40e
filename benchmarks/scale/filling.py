"""Fills a database by SQL, with copies of rows that the server wrote."""

from benchmarks.database import Database

_EVENTS_PER_THREAD = 10
_CHECKPOINT_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_messages")

# Ids that scatter over an index as random ones do, and that each table can derive from `n`.
_THREAD = "md5('thread' || n)::uuid"
_RUN = "md5('run' || n)::uuid"
_WAITING = {
    "run_id": "gen_random_uuid()",
    "status": "'pending'",
    "attempt": "0",
    **dict.fromkeys(("job_id", "events_after", "last_event", "output"), "NULL"),
}


def fill(database: Database, threads: int, finished: str, paused: str, held: list[str]) -> None:
    """Add threads like `finished`, approvals like that of `paused`, and runs that wait.

    Half of those runs wait behind the running ones of the `held` threads, and half for tomorrow.
    """
    tenth = threads // 10
    behind_each, scheduled = tenth // 2 // len(held), tenth // 2
    _copy(
        database,
        "threads",
        finished,
        threads,
        thread_id=_THREAD,
        metadata="metadata || jsonb_build_object('customer', 'c' || mod(n, 1000))",
        created_at="clock_timestamp()",
        updated_at="clock_timestamp()",
        rest_status="CASE WHEN mod(n, 10) = 0 THEN 'interrupted' ELSE 'idle' END",
        waiting_runs="(mod(n, 20) = 1)::int",
    )
    _copy(database, "runs", finished, threads, thread_id=_THREAD, run_id=_RUN)
    for table in _CHECKPOINT_TABLES:
        _copy(database, table, finished, threads, thread_id=f"{_THREAD}::text")
    # A row for each event, which is the worst case: the server puts many in one. Nothing reads these.
    owner = f"((n - 1) / {_EVENTS_PER_THREAD} + 1)"
    event_id = f"mod(n - 1, {_EVENTS_PER_THREAD}) + 1"
    _copy(
        database,
        "events",
        finished,
        threads * _EVENTS_PER_THREAD,
        thread_id=f"md5('thread' || {owner})::uuid",
        run_id=f"md5('run' || {owner})::uuid",
        first_id=event_id,
        last_id=event_id,
        batch="substring(batch FOR 100)",
    )
    _copy(database, "approvals", paused, tenth, thread_id="md5('thread' || n * 10)::uuid")
    _copy(
        database,
        "runs",
        finished,
        scheduled,
        thread_id="md5('thread' || (n * 20 - 19))::uuid",
        not_before="now() + interval '1 day'",
        **_WAITING,
    )
    for thread in held:
        _copy(database, "runs", thread, behind_each, **_WAITING)
    database.sql(
        "UPDATE threads SET waiting_runs = %s WHERE thread_id = ANY(%s::uuid[])", [behind_each, held]
    )


def _copy(database: Database, table: str, thread: str, copies: int, /, **changed: str) -> None:
    """Insert copies, numbered `n`, of one of the thread's rows. `changed` maps columns to SQL."""
    rows = database.sql(
        "SELECT column_name FROM information_schema.columns "
        "WHERE table_name = %s AND is_generated = 'NEVER' AND is_identity = 'NO'",
        [table],
    )
    columns = {name: changed.get(name, name) for (name,) in rows}
    database.sql(
        f"""
        INSERT INTO {table} ({", ".join(columns)}) SELECT {", ".join(columns.values())}
        FROM (SELECT * FROM {table} WHERE thread_id = %s LIMIT 1) AS original,
            generate_series(1, {copies}) AS n
        """,
        [thread],
    )
