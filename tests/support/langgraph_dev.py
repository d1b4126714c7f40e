"""`langgraph dev` as a black box, with the same helpers as a Threadkeep `Server`.

`LANGGRAPH_DEV` names the `langgraph` program of another environment, which has `langgraph-cli[inmem]` and
whatever the project imports. See tests/patterns/conftest.py for how tests use it.
"""

import os
import socket
import subprocess
from contextlib import suppress

import httpx
import psutil

from support.server import Server, clean_env, until

PROGRAM = os.environ.get("LANGGRAPH_DEV")

_OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class LangGraphDev(Server):
    def __init__(self, folder, env=None, args=()):
        super().__init__(folder, None, env, args, log_name="langgraph-dev.log")

    def launch(self):
        # It can't be given port 0.
        self.port = self.port or free_port()
        flags = ["--no-browser", "--no-reload", "--allow-blocking", "--n-jobs-per-worker", "10"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [PROGRAM, "dev", "--port", str(self.port), *flags, *self.args],
                cwd=self.folder,
                env={**clean_env(), **_OFFLINE, **self.env},
                stdout=log,
                stderr=log,
            )
        return self

    def wait_until_serving(self):
        if self.http is not None:
            self.http.close()
        self.http = self.client()

        def answers():
            assert self.process.poll() is None, f"langgraph dev exited:\n{self.log[-3000:]}"
            with suppress(httpx.TransportError):
                return self.http.get("/ok")

        until(answers, timeout=110, what="langgraph dev")
        return self

    def kill(self):
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        super().kill()
