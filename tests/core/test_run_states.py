"""A state machine over all that can happen to runs, through the service, on real PostgreSQL.

The test plays the workers, so that it can stop between any two of their steps. Two processes share the
work and hear nothing of each other, so each keeps drafting on rows that the other has changed.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from uuid import uuid4

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support.graphs import asker
from threadkeep.approvals.answers import Answer
from threadkeep.approvals.records import Question
from threadkeep.auth.caller import Caller
from threadkeep.db.hub import Hub
from threadkeep.db.pool import Database
from threadkeep.errors import Conflict, NotFound, Superseded
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.process.loading import LoadedProject
from threadkeep.process.wiring import wire_up
from threadkeep.queue.jobs import Queue
from threadkeep.queue.journal import Journal
from threadkeep.queue.lease import Lease
from threadkeep.runs.attempts import Outcome
from threadkeep.runs.spec import RunRequest, RunSpec
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project

ANYONE = Caller()
STATE = {"rest": {}, "spans": {}}
picks, actions = st.integers(0, 20), st.sampled_from(["interrupt", "rollback"])

BROKEN_THREADS = """
    SELECT * FROM threads, LATERAL (
        SELECT count(*) FILTER (WHERE job_id IS NULL) AS waiting,
            count(*) FILTER (WHERE job_id IS NULL AND not_before IS NULL) AS undelayed,
            count(*) FILTER (WHERE status = 'running' AND job_id IS NULL) AS jobless,
            array_agg(run_id) FILTER (WHERE job_id IN (SELECT id FROM procrastinate_jobs)) AS with_job
        FROM runs WHERE runs.thread_id = threads.thread_id AND status IN ('pending', 'running')
    ) AS counted
    WHERE waiting <> waiting_runs OR jobless > 0 OR (undelayed > 0 AND active_run IS NULL)
       OR with_job IS DISTINCT FROM nullif(ARRAY[active_run], ARRAY[NULL::uuid])
"""


class Runs(RuleBasedStateMachine):
    def __init__(self, run, db, services, worker_id):
        super().__init__()
        self.run, self.db, self.services, self.worker_id = run, db, services, worker_id
        self.turn_to(0)
        self.threads = [uuid4(), uuid4()]
        self.accepted, self.jobs, self.attempts = [], [], []

    def turn_to(self, pick):
        self.service = self.services[pick % 3 == 1]
        self.lifecycle = self.service.runs.runs
        self.dispatcher = self.lifecycle.dispatcher

    def submit(self, pick, **fields):
        self.turn_to(pick)
        # Mostly on one thread, where they meet.
        with suppress(Conflict, NotFound):
            request = RunRequest(**fields)
            self.accepted.append(
                self.run(self.service.runs.submit(ANYONE, self.threads[pick > 17], request)).run
            )

    @initialize(delays=st.lists(st.sampled_from([0, 3600]), max_size=4))
    def crowd_a_thread(self, delays):
        for delay in delays:
            self.create(0, "enqueue", delay)

    @rule(
        pick=picks,
        strategy=st.sampled_from(["enqueue", "enqueue", "reject", "interrupt", "rollback"]),
        delay=st.sampled_from([0, 3600]),
    )
    def create(self, pick, strategy, delay):
        options = {"multitask_strategy": strategy, "after_seconds": delay, "if_not_exists": "create"}
        self.submit(pick, spec=RunSpec(input={}), assistant="asker", **options)

    @rule(pick=picks)
    def answer(self, pick):
        self.submit(pick, spec=RunSpec(), answer=Answer("yes"))

    @rule(sweep=st.booleans())
    def let_delays_pass(self, sweep):
        self.run(self.db.execute("UPDATE runs SET not_before = now() WHERE not_before IS NOT NULL"))
        if sweep:
            self.run(self.dispatcher.dispatch_due())

    @rule(begin=st.booleans())
    def take_a_job(self, begin):
        if job := self.run(self.dispatcher.queue.take(self.worker_id)):
            self.jobs.append(job)
            if begin:
                self.begin(-1)

    @precondition(lambda self: self.jobs)
    @rule(pick=picks)
    def begin(self, pick):
        job = self.jobs.pop(pick % len(self.jobs))
        if attempt := self.run(self.dispatcher.begin(job)):
            self.attempts.append((job, attempt))

    @precondition(lambda self: self.attempts)
    @rule(pick=picks, status=st.sampled_from(["success", "paused", "paused", "error", "interrupted"]))
    def finish(self, pick, status):
        self.turn_to(pick)
        _, attempt = self.attempts.pop(pick % len(self.attempts))
        asked = [Question(uuid4().hex, "task", "well?", None)] if status == "paused" else []
        outcome = Outcome("success" if asked else status, state=STATE, paused=bool(asked), questions=asked)
        with suppress(Superseded):
            self.run(self.lifecycle.finish_if_current(attempt, outcome, attempt.last_event + 1, None))

    @precondition(lambda self: self.attempts or self.jobs)
    @rule(pick=picks)
    def take_over(self, pick):
        """The old worker isn't told, and may still try to begin or finish."""
        held = [*self.jobs, *(job for job, _ in self.attempts)]
        self.run(self.lifecycle.take_back(held[pick % len(held)], crashed=True))

    @precondition(lambda self: self.accepted)
    @rule(pick=picks, action=actions)
    def cancel(self, pick, action):
        self.turn_to(pick)
        run = self.accepted[-1 - pick % len(self.accepted)]
        with suppress(Conflict, NotFound):
            self.run(self.service.runs.cancel(ANYONE, run.thread_id, run.run_id, action))

    @rule(status=st.sampled_from(["pending", "running", "all"]), action=actions)
    def cancel_many(self, status, action):
        self.run(self.service.runs.cancel_many(ANYONE, None, None, status, action))

    @precondition(lambda self: len(self.accepted) > 2)
    @rule(pick=picks)
    def delete(self, pick):
        run = self.accepted[pick % len(self.accepted)]
        with suppress(Conflict, NotFound):
            if pick % 4:
                self.run(self.service.runs.delete(ANYONE, run.thread_id, run.run_id))
            else:
                self.run(self.service.threads.delete(ANYONE, run.thread_id))

    @invariant()
    def each_threads_counters_match_its_runs(self):
        assert self.run(self.db.fetch_all(BROKEN_THREADS)) == []

    @invariant()
    def no_end_overlooks_a_rollback(self):
        query = "SELECT run_id FROM runs WHERE cancel_action = 'rollback' AND status <> 'running'"
        assert self.run(self.db.fetch_all(query)) == []

    def teardown(self):
        """Every accepted run ends, once the workers get on with it."""
        self.let_delays_pass(sweep=True)
        self.take_a_job(begin=False)
        while self.jobs or self.attempts:
            self.begin(0) if self.jobs else self.finish(0, "success")
            self.take_a_job(begin=False)
        left = self.run(self.db.fetch_all("SELECT run_id FROM runs WHERE status IN ('pending', 'running')"))
        busy = self.run(self.db.fetch_all("DELETE FROM threads RETURNING status = 'busy' AS is_busy"))
        assert (left, [thread for thread in busy if thread["is_busy"]]) == ([], [])


def test_threads_count_their_runs_rightly_and_every_accepted_run_ends(new_database):
    url, stack = f"{new_database()} options='-c synchronous_commit=off'", AsyncExitStack()

    async def set_up():
        db = await stack.enter_async_context(Database(url, 2))
        hub, lease = Hub(db, url), Lease(db, url, 5, 60)
        await lease.register()
        loaded = LoadedProject(None, {"asker": HostedGraph("asker", asker, "1")})
        queue, journal = await stack.enter_async_context(Queue(db, hub)), Journal(db, hub)
        stack.callback(asyncio.create_task(journal.commit_for_ever()).cancel)
        services = [wire_up(Settings(), Project(), loaded, db, hub, queue, journal).service for _ in range(2)]
        return db, services, lease.worker_id

    quick = settings(
        max_examples=70,
        stateful_step_count=20,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with asyncio.Runner() as runner:
        parts = runner.run(set_up())
        try:
            run_state_machine_as_test(lambda: Runs(runner.run, *parts), settings=quick)
        finally:
            runner.run(stack.aclose())
