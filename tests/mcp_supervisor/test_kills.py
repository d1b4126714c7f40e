import json
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from mcp_supervisor.helpers import alive, lines, raw
from support.model import ScriptedModel, call
from support.server import until

RUNS, CALLS_PER_RUN = 200, 5
OTHER_CONNECTIONS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


@pytest.mark.optin
@pytest.mark.timeout(900)
def test_a_thousand_calls_with_a_kill_every_second_lose_no_run_and_leak_nothing(serve):
    with ScriptedModel() as model:
        agent = {"model": {"name": "scripted", "base_url": model.url, "api_key": "key"}, "tools": ["s"]}
        server = serve(
            {"threadkeep.yaml": json.dumps({"mcpServers": {"s": raw()}, "agents": {"agent": agent}})}
        )
        service = psutil.Process(server.process.pid)

        def status():
            return server.get("/mcp-servers")[0]

        def resources():
            # Less the connections to the model and the database, whose pools grow under load.
            ((to_database,),) = server.sql(OTHER_CONNECTIONS)
            pooled = to_database + len(service.net_connections("tcp"))
            return len(service.children(recursive=True)), service.num_fds() - pooled

        def run(number):
            calls = [call("s__nap", seconds=0.1, label=f"{number}.{n}") for n in range(CALLS_PER_RUN)]
            return server.wait(server.thread(), "agent", model.script(*calls, "Done.").prompt)["messages"]

        def kill_every_second():
            while not finished.wait(1):
                if pid := status()["pid"]:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)

        run("warm-up")
        before, finished = resources(), threading.Event()
        with ThreadPoolExecutor(1) as killer, ThreadPoolExecutor(8) as clients:
            killing = killer.submit(kill_every_second)
            try:
                transcripts = list(clients.map(run, range(RUNS)))
            finally:
                finished.set()
            killing.result()

        outcomes = Counter(m["status"] for messages in transcripts for m in messages if m["type"] == "tool")
        assert [messages[-1]["content"] for messages in transcripts] == ["Done."] * RUNS
        assert outcomes.total() == RUNS * CALLS_PER_RUN
        assert status()["restarts"] >= 10
        print(f"outcomes {dict(outcomes)}, restarts {status()['restarts']}, {before} then {resources()}")
        until(lambda: status()["state"] == "ready" and resources() == before, 20)
        assert [pid for pid in map(int, lines(server.folder / "starts")) if alive(pid)] == [status()["pid"]]
