import asyncio

import psycopg
import pytest

from support.core import marks, open_gate, project, reach
from support.server import run_body
from threadkeep.db.pool import Database
from threadkeep.queue.fairness import FairOrder

AUTH = "auth:\n  api_keys: [{key: ann-key, user: ann}, {key: bob-key, user: bob}]\n"


def test_a_free_place_goes_to_the_user_without_a_run_and_not_to_anothers_backlog(serve):
    server = serve(project(AUTH), env={"THREADKEEP_MAX_ACTIVE_RUNS": "2"})

    def start(user):
        with server.client(**{"x-api-key": f"{user}-key"}) as http:
            thread = http.post("/threads").json()["thread_id"]
            http.post(f"/threads/{thread}/runs", json=run_body("echo", "wait")).raise_for_status()
        return thread

    anns, bobs = [start("ann") for _ in range(5)], [start("bob") for _ in range(2)]
    open_gate(server, anns[0], "think")
    reach(server, bobs[0], "think")
    # Ann still has a run going, so Bob keeps his place.
    open_gate(server, bobs[0], "think")
    reach(server, bobs[1], "think")
    assert not any(marks(server, thread) for thread in anns[2:])


@pytest.fixture
async def queue(new_database):
    url = new_database()
    with psycopg.connect(url, autocommit=True) as conn:
        [worker] = conn.execute("INSERT INTO procrastinate_workers DEFAULT VALUES RETURNING id").fetchone()
        async with Database(url, 4) as db:
            yield conn, FairOrder(db, "q"), worker


def add(conn, user, count=1, due=None):
    conn.execute(
        "INSERT INTO procrastinate_jobs (queue_name, task_name, args, scheduled_at) "
        "SELECT 'q', 'run', jsonb_build_object('user', %s::text), now() + %s::interval "
        "FROM generate_series(1, %s)",
        [user, due, count],
    )


async def test_with_one_place_more_users_than_are_compared_all_take_turns(queue):
    conn, order, worker = queue
    users = [None, *(f"user {number}" for number in range(40))]
    for user in users:
        add(conn, user, 3)
    served = []
    for _ in users:
        served.append((await order.take(worker))["args"]["user"])
        conn.execute("DELETE FROM procrastinate_jobs WHERE status = 'doing'")
    assert set(served) == set(users)


async def test_workers_that_look_together_take_each_due_job_once(queue):
    conn, order, worker = queue
    add(conn, "ann", due="1 hour")
    add(conn, "ann", 10)
    add(conn, "bob", 2, due="-1 second")
    taken = await asyncio.gather(*(order.take(worker) for _ in range(16)))
    assert sorted(job["id"] for job in taken if job) == list(range(2, 14))
