"""Real signals to real processes."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from langgraph_sdk import get_sync_client

from support.core import marks, open_gate, paused, project, reach, texts
from support.relay import Relay
from support.server import read_events, until

ENV = {"THREADKEEP_LEASE": "1500ms", "THREADKEEP_MAX_ATTEMPTS": "2", "THREADKEEP_DRAIN_TIMEOUT": "1s"}
FRAGILE = "  fragile: {path: ./graphs.py:payer, on_crash: fail}\n"


@pytest.fixture(scope="module")
def fleet(serve_module):
    """A process that only serves HTTP, and a worker."""
    api = serve_module(project(FRAGILE), env=ENV, args=["--role", "api"], start=False).launch()
    worker = serve_module(like=api, args=["--role", "worker"], start=False).launch()
    return api.wait_until_serving(), worker.wait_until_serving()


@pytest.fixture
def api(fleet):
    return fleet[0]


@pytest.fixture
def worker(fleet):
    if fleet[1].process.poll() is not None:
        fleet[1].start()
    return fleet[1]


def test_runs_killed_at_awkward_points_continue_and_repeat_nothing(api, worker):
    paying, talking, fragile = api.thread(), api.thread(), api.thread()
    answering, _ = paused(api, gated=True)
    between, _ = paused(api, "twice", gated=True)
    runs = {
        "pay": api.create_run(paying, "payer", {"log": ["input"]}, stream_mode="updates"),
        "talk": api.create_run(talking, "echo", "wait"),
        "queued": api.create_run(talking, "echo", "next"),
        "fragile": api.create_run(fragile, "fragile", {"log": []}),
        "answer": api.create_run(answering, "asker", command={"resume": "yes", "update": {"log": ["note"]}}),
        "between": api.create_run(between, "twice", command={"resume": "one"}),
    }
    gates = {paying: "paid", talking: "think", fragile: "paid", answering: "answered", between: "between"}
    for thread, gate in gates.items():
        reach(api, thread, gate)

    with api.http.stream("GET", f"{runs['pay']}/stream") as live:
        worker.kill()
        for thread, gate in gates.items():
            open_gate(api, thread, gate)
        worker.start()
        events = list(read_events(live))
    results = {name: api.get(f"{run}/join") for name, run in runs.items()}

    assert results["pay"] == {"log": ["input", "prepared", "paid"]}
    assert [mark for mark in marks(api, paying) if mark != "at paid"] == ["prepared", "paid", "receipt"]
    assert [int(event.id) for event in events[:-1]] == list(range(1, len(events)))
    assert [event.data["attempt"] for event in events if event.name == "metadata"] == [1, 2]
    assert texts(results["queued"]) == ["wait", "re: wait", "next", "re: next"]
    assert results["fragile"]["__error__"]["error"] == "WorkerDied"
    assert results["answer"]["log"] == ["note", {"answer": "yes"}]
    assert [one["value"] for one in results["between"]["__interrupt__"]] == ["second?"]


def test_a_run_that_keeps_killing_its_worker_fails_with_that_reason(api, worker):
    thread = api.thread()
    run = api.create_run(thread, "echo", "die")
    for _ in range(2):
        worker.process.wait(60)
        worker.launch()
    worker.wait_until_serving()

    assert api.get(f"{run}/join")["__error__"]["error"] == "WorkerDied"
    assert texts(api.wait(thread, "echo", "hi"))[-2:] == ["hi", "re: hi"]


def test_a_worker_that_wakes_after_its_lease_writes_nothing_and_starts_no_effect(api, worker, serve):
    thread = api.thread()
    run = api.create_run(thread, "payer", {"log": []}, stream_mode=["updates", "values"])
    reach(api, thread, "paid")
    worker.process.send_signal(signal.SIGSTOP)
    try:
        open_gate(api, thread, "paid")
        serve(like=api, args=["--role", "worker"])
        assert api.get(f"{run}/join") == {"log": ["prepared", "paid"]}
        api.wait(thread, "steps", {"log": []})
        before = everything(api, thread)
    finally:
        worker.process.send_signal(signal.SIGCONT)

    until(lambda: "no longer holds" in worker.log)
    assert everything(api, thread) == before
    assert marks(api, thread).count("receipt") == 1


def everything(server, thread):
    tables = ("threads", "runs", "events", "effects", "checkpoints", "checkpoint_blobs", "checkpoint_writes")
    return [
        sorted(server.sql(f"SELECT t::text FROM {table} t WHERE thread_id = '{thread}'")) for table in tables
    ]


def test_a_node_that_blocks_the_loop_past_the_lease_keeps_its_run(api, worker, serve):
    thread = api.thread()
    serve(like=api, args=["--role", "worker"])
    run = api.create_run(thread, "echo", "block 4")
    api.get(f"{run}/join")
    assert (api.get(run)["attempt"], marks(api, thread)) == (1, ["blocking"])


def test_sigterm_hands_a_run_over_and_the_sdk_reconnects_without_loss(serve, api, worker):
    leaving = serve(like=api)
    thread = leaving.thread()
    with Relay(leaving.port) as balancer, ThreadPoolExecutor() as pool:
        client = get_sync_client(url=f"http://127.0.0.1:{balancer.port}", api_key=None, timeout=30)
        streamed = pool.submit(
            list, client.runs.stream(thread, "payer", input={"log": []}, stream_mode="updates")
        )
        reach(api, thread, "paid")
        balancer.target = api.port
        leaving.process.terminate()
        assert leaving.process.wait(60) == 0
        open_gate(api, thread, "paid")
        parts = streamed.result()

    assert [next(iter(part.data)) for part in parts if part.event == "updates"] == ["prepare", "pay"]
    assert parts[-1].event == "end"
    assert [mark for mark in marks(api, thread) if mark != "at paid"] == ["prepared", "paid", "receipt"]
    assert api.sql("SELECT attempt, crashes FROM runs WHERE thread_id = %s", [thread]) == [(2, 0)]


def test_a_run_past_its_time_limit_ends_as_a_timeout(serve):
    server = serve(project(), env={"THREADKEEP_RUN_TIMEOUT": "1s"})
    thread = server.thread()
    run = server.create_run(thread, "echo", "wait")
    assert "time limit" in server.get(f"{run}/join")["__error__"]["message"]
    assert server.get(run)["status"] == "timeout"


def test_worker_processes_are_replaced_and_end_with_their_parent(serve):
    server = serve(project(), env=ENV, args=["--workers", "2"])
    parent = psutil.Process(server.process.pid)
    victim, _ = parent.children()
    victim.kill()
    copies = until(lambda: len(now := parent.children()) == 2 and victim not in now and now)
    assert texts(server.wait(server.thread(), "echo", "hi")) == ["hi", "re: hi"]

    server.kill()
    until(lambda: all(not copy.is_running() or copy.status() == psutil.STATUS_ZOMBIE for copy in copies))


def test_cancelling_runs_that_no_worker_has_begun_leaves_their_threads_working(api, worker):
    def crowded():
        """A run that has a job, and an older one that is due and has none."""
        thread = api.thread()
        delayed = api.create_run(thread, "echo", "first", after_seconds=3600)
        api.create_run(thread, "echo", "second")
        api.sql("UPDATE runs SET not_before = now() WHERE run_id = %s", [delayed.rpartition("/")[2]])
        return thread

    worker.process.send_signal(signal.SIGSTOP)
    try:
        interrupted, cancelled = crowded(), crowded()
        api.create_run(interrupted, "echo", "third", multitask_strategy="interrupt")
        api.post("/runs/cancel", {"thread_id": cancelled})
    finally:
        worker.process.send_signal(signal.SIGCONT)

    until(lambda: api.get(f"/threads/{interrupted}")["status"] == "idle", timeout=20)
    assert texts(api.get(f"/threads/{interrupted}")["values"]) == ["third", "re: third"]
    assert texts(api.wait(cancelled, "echo", "next")) == ["next", "re: next"]


def test_a_command_that_the_reducers_refuse_on_a_later_attempt_leaves_the_thread_whole(api, worker):
    thread, _ = paused(api)
    worker.process.send_signal(signal.SIGSTOP)
    try:
        run = api.create_run(thread, "asker", command={"update": {"log": "not a list"}})
        api.sql("UPDATE runs SET attempt = 1 WHERE run_id = %s", [run.rpartition("/")[2]])
    finally:
        worker.process.send_signal(signal.SIGCONT)

    assert api.get(f"{run}/join")["__error__"]["error"] == "TypeError"
    assert api.get(f"/threads/{thread}/state")["values"] == {"log": []}
