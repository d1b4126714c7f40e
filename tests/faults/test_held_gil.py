"""C code in a node keeps every other thread of its process from running."""

import psutil
import pytest

from support.core import marks, open_gate, project, reach
from support.server import until

pytestmark = pytest.mark.optin

GRAPHS = "  fragile: {path: ./graphs.py:payer, on_crash: fail}\n  holder: ./holder.py:graph\n"
HOLDER = """
    import ctypes

    from graphs import Log, chain, mark

    def hold(state):
        mark("holding")
        ctypes.PyDLL(None).sleep(state["question"])  # Unlike CDLL, this keeps the GIL.
        return {"log": ["held"]}

    graph = chain(Log, hold)
"""
FILES = {**project(GRAPHS), "holder.py": HOLDER}


def test_a_node_that_holds_the_gil_past_the_lease_costs_no_run_its_worker(serve):
    worker = serve(FILES)
    innocent, culprit = worker.thread(), worker.thread()
    other = serve(like=worker)
    runs = [worker.create_run(innocent, "fragile", {"log": []})]
    reach(worker, innocent, "paid")
    runs.append(worker.create_run(culprit, "holder", {"question": 9}))

    assert other.get(f"{runs[1]}/join")["log"] == ["held"]
    open_gate(worker, innocent, "paid")
    assert other.get(f"{runs[0]}/join") == {"log": ["prepared", "paid"]}
    assert [other.get(run)["attempt"] for run in runs] == [1, 1]


def test_a_worker_that_never_gets_the_gil_back_loses_its_runs_and_leaves_no_process(serve):
    worker = serve(FILES, env={"THREADKEEP_LEASE": "1500ms", "THREADKEEP_MAX_BLOCKED": "2s"})
    other, thread = serve(like=worker), worker.thread()
    [stand_in] = until(psutil.Process(worker.process.pid).children)
    worker.http.post(f"/threads/{thread}/runs", json={"assistant_id": "holder", "input": {"question": 600}})

    until(lambda: marks(other, thread) == ["holding", "holding"])
    worker.kill()
    until(lambda: not stand_in.is_running() or stand_in.status() == psutil.STATUS_ZOMBIE)
