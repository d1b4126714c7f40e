"""A real `threadkeep serve` process, and a plain HTTP client for it.

def test_something(serve):                  # or `serve_module`, `serve_session`, in a wider fixture
    server = serve({"threadkeep.yaml": "...", "tools.py": "..."}, env={"THREADKEEP_LEASE": "1s"})
    thread = server.thread()
    events = server.stream(thread, "agent", "Hello", stream_mode=["updates"])
    server.kill(); server.start()           # the same port and database
    values = server.resume(thread, {"type": "approve"}).json()
"""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg

from support.forking import Forked
from threadkeep.testing.forking import until
from threadkeep.testing.servers import BANNER

_NOT_INHERITED = ("THREADKEEP_", "DATABASE_URL", "OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")


def clean_env():
    return {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}


@dataclass
class Event:
    name: str
    data: object
    id: str | None = None


def read_events(response):
    """The events of a streamed httpx response, as they arrive."""
    assert response.status_code == 200, response.read()
    fields, pending = {}, b""
    for chunk in response.iter_bytes():
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            if not line and "event" in fields:
                yield Event(fields["event"], json.loads(fields["data"]), fields.get("id"))
                fields = {}
            elif line and not line.startswith(b":"):
                name, _, value = line.decode().partition(": ")
                fields[name] = value


def run_body(assistant, given=None, **more):
    """A string stands for one user message."""
    given = {"messages": [{"role": "user", "content": given}]} if isinstance(given, str) else given
    return {"assistant_id": assistant, "input": given, **more}


class Server:
    def __init__(self, folder, database, env=None, args=(), log_name="server.log"):
        """With `database=None` it runs its own private cluster."""
        self.folder = Path(folder)
        self.database = database
        self.env = {**({"DATABASE_URL": database} if database else {}), **(env or {})}
        self.args = list(args)
        self.python = sys.executable
        self.may_fork = False
        """Whether to skip the imports. Not where a test is about them, or about how a process starts."""
        self.port = 0
        self.process = None
        self.http = None
        self._log = self.folder / log_name
        self._log.touch()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def launch(self):
        self._log_start = len(self.log)
        arguments, env = ["serve", "--port", str(self.port), *self.args], {**clean_env(), **self.env}
        # These are read when Python starts, or when a library is imported.
        is_read_early = any(name.startswith(("PYTHON", "LANG", "OTEL_")) for name in self.env)
        if self.may_fork and self.python == sys.executable and not is_read_early:
            self.process = Forked(arguments, self.folder, env, self._log)
            return self
        with self._log.open("ab") as log:
            command = [self.python, "-P", "-m", "threadkeep", *arguments]
            self.process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)
        return self

    def wait_until_serving(self):
        def banner():
            assert self.process.poll() is None, f"the server exited:\n{self.log[-3000:]}"
            return BANNER.search(self.log[self._log_start :])

        self.port = int(until(banner, timeout=110, what="the server's banner")[2])
        if self.http is not None:
            self.http.close()
        self.http = self.client()
        return self

    def start(self):
        return self.launch().wait_until_serving()

    def client(self, **headers):
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        if self.process is None:
            return None
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    def sql(self, query, params=None):
        with psycopg.connect(self.database, autocommit=True) as conn:
            cursor = conn.execute(query, params)
            return cursor.fetchall() if cursor.description else None

    def get(self, path, **params):
        return _json(self.http.get(path, params=params or None))

    def post(self, path, body=None):
        return _json(self.http.post(path, json=body or {}))

    def thread(self, **body):
        return self.post("/threads", body)["thread_id"]

    def create_run(self, thread, assistant, given=None, **more):
        """Returns the run's path."""
        run = self.post(f"/threads/{thread}/runs", run_body(assistant, given, **more))
        return f"/threads/{thread}/runs/{run['run_id']}"

    def wait(self, thread, assistant, given=None, **more):
        return self.post(f"/threads/{thread}/runs/wait", run_body(assistant, given, **more))

    def stream(self, thread, assistant, given=None, **more):
        body = run_body(assistant, given, **more)
        with self.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as response:
            return list(read_events(response))

    def replay(self, run, after="-1", **params):
        headers = {"Last-Event-ID": after}
        with self.http.stream("GET", f"{run}/stream", headers=headers, params=params) as response:
            return list(read_events(response))

    def resume(self, thread, resume, **more):
        """Returns the response, whatever its status."""
        return self.http.post(f"/threads/{thread}/resume", json={"resume": resume, **more})

    def messages(self, thread):
        return self.get(f"/threads/{thread}/state")["values"].get("messages", [])


def _json(response):
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json() if response.content else None
