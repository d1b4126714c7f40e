"""The changes by which a run is stored, given its job, and ended."""

from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from threadkeep.checkpoints.messages import last_number_sql
from threadkeep.db import codec
from threadkeep.db.rows import Change, Check, Row, Rows
from threadkeep.queue import jobs
from threadkeep.runs.records import Run
from threadkeep.runs.spec import RunRequest
from threadkeep.wire import Json

TASK = "run"

_NEW = {
    **dict.fromkeys(("run_id", "thread_id", "assistant_id"), "uuid"),
    **dict.fromkeys(("owner", "graph_id", "graph_version", "multitask_strategy", "created_by"), "text"),
    "request_digest": "text",
    "metadata": "jsonb",
}
# These travel as text, which alone can hold U+0000.
_NEW_JSON = ("answers", "acting_for", "origin")
_DISPATCHED = {"status": "text", "attempt": "int", "events_after": "bigint"}
_JOB = {"job_args": "jsonb", "worker_id": "bigint"}
_WITH_JOB_IDS = f"SELECT *, CASE WHEN job_args IS NOT NULL THEN {jobs.NEXT_ID} END AS job_id FROM {{given}}"

_ADD = Change(
    "new_run",
    {
        **_NEW,
        **_DISPATCHED,
        **_JOB,
        **dict.fromkeys((*_NEW_JSON, "kwargs", "key"), "text"),
        "delay": "float8",
        "continues": "uuid",
    },
    key=("run_id",),
    table="runs",
    sql=f"""
    runs_to_add AS ({_WITH_JOB_IDS}), jobs_of_new_runs AS ({jobs.adding_sql(TASK, "runs_to_add")}),
    new_run AS (
        INSERT INTO runs (
            {", ".join([*_NEW, *_DISPATCHED, *_NEW_JSON])}, kwargs, idempotency_key, job_id, not_before,
            messages_after, continues
        )
        SELECT {", ".join([*_NEW, *_DISPATCHED, *(f"{name}::json" for name in _NEW_JSON)])}, kwargs::json,
            key, job_id, clock_timestamp() + delay * interval '1 second',
            {last_number_sql("given.thread_id")},
            -- The run that paused may have been deleted, or be on the thread that this one is a copy of.
            (SELECT run_id FROM runs WHERE run_id = given.continues AND thread_id = given.thread_id)
        FROM runs_to_add AS given
        RETURNING run_id, created_at, updated_at, job_id, messages_after, continues,
            (SELECT 1 FROM checkpoints WHERE thread_id = runs.thread_id::text LIMIT 1) IS NULL AS is_empty
    )""",
)
_DISPATCH = Change(
    "dispatched_run",
    {"run_id": "uuid", **_DISPATCHED, **_JOB},
    key=("run_id",),
    table="runs",
    sql=f"""
    runs_to_dispatch AS ({_WITH_JOB_IDS}), their_jobs AS ({jobs.adding_sql(TASK, "runs_to_dispatch")}),
    dispatched_run AS (
        UPDATE runs SET {", ".join(f"{name} = given.{name}" for name in [*_DISPATCHED, "job_id"])},
            not_before = NULL, messages_after = {last_number_sql("runs.thread_id")},
            updated_at = clock_timestamp()
        FROM runs_to_dispatch AS given
        WHERE runs.run_id = given.run_id AND runs.run_id = ANY(ARRAY(SELECT run_id FROM {{given}}))
        RETURNING runs.run_id, updated_at, runs.job_id, messages_after
    )""",
)
_END = Change(
    "ended_run",
    {"run_id": "uuid", "usage": "jsonb", "last_event": "bigint", "cut_short": "bool"}
    | dict.fromkeys(("status", "graph_version", "output", "error", "kwargs"), "text"),
    key=("run_id",),
    table="runs",
    sql="""ended_run AS (
        UPDATE runs SET status = given.status, output = given.output::json, error = given.error::json,
            usage = given.usage, last_event = given.last_event, graph_version = given.graph_version,
            kwargs = coalesce(given.kwargs::json, runs.kwargs), cut_short = given.cut_short,
            job_id = NULL, not_before = NULL, acting_for = NULL, updated_at = clock_timestamp()
        FROM {given} AS given
        WHERE runs.run_id = given.run_id AND runs.run_id = ANY(ARRAY(SELECT run_id FROM {given}))
        RETURNING runs.run_id, updated_at
    )""",
)
_NOT_CANCELLED = Check(
    "uncancelled_run",
    {"run_id": "uuid"},
    key=("run_id",),
    holds="(SELECT cancel_action FROM runs WHERE runs.run_id = given.run_id) IS NULL",
)


def job_args(run: Run) -> Json:
    """The queue is fair between the values of `user`."""
    return {"thread_id": str(run.thread_id), "run_id": str(run.run_id), "user": run.created_by}


def adding(run: Run, request: RunRequest, worker_id: int | None, is_empty: Callable[[bool], None]) -> Rows:
    """With a job if the run has `events_after`. `is_empty` is told whether its thread has no checkpoint."""

    def added(returned: Row) -> None:
        is_empty(returned.pop("is_empty"))
        run.continues = UUID(first) if (first := returned.pop("continues")) else None
        _update(run, returned)

    row = {name: getattr(run, name) for name in _NEW} | _with_job(run, worker_id)
    row |= {name: codec.as_text_or_null(getattr(run, name)) for name in _NEW_JSON}
    row |= {
        "kwargs": codec.as_text(run.spec.stored()),
        "key": request.idempotency and request.idempotency.key,
        "delay": request.after_seconds or None,
        "continues": request.continues,
    }
    batch = Rows()
    batch.change(_ADD, row, added)
    return batch


def dispatching(run: Run, worker_id: int | None) -> Rows:
    batch = Rows()
    batch.change(
        _DISPATCH, {"run_id": run.run_id, **_with_job(run, worker_id)}, lambda row: _update(run, row)
    )
    return batch


def ending(run: Run, kwargs: Json | None) -> Rows:
    """`kwargs` replace the stored ones."""
    row = {name: getattr(run, name) for name in ("run_id", "usage", "last_event", "status", "graph_version")}
    row |= {
        "output": codec.as_text_or_null(run.output),
        "error": codec.as_text_or_null(run.error),
        "kwargs": codec.as_text_or_null(kwargs),
        "cut_short": run.cut_short,
    }
    batch = Rows()
    batch.change(_END, row, lambda returned: _update(run, returned))
    return batch


def require_not_cancelled(batch: Rows, run: Run) -> None:
    batch.add(_NOT_CANCELLED, {"run_id": run.run_id})


def _with_job(run: Run, worker_id: int | None) -> Row:
    args = None if run.events_after is None else job_args(run)
    return {name: getattr(run, name) for name in _DISPATCHED} | {"job_args": args, "worker_id": worker_id}


def _update(run: Run, returned: Row) -> None:
    """Fill in what only the database knows."""
    for name in returned.keys() - {"run_id"}:
        setattr(run, name, datetime.fromisoformat(returned[name]) if name.endswith("_at") else returned[name])
