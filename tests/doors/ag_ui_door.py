"""Asks and answers over AG-UI, with `@ag-ui/client`. One Node process serves all pages, from any thread."""

import atexit
import json
import subprocess
import threading
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from uuid import uuid4

from support.server import clean_env


class _Node:
    def __init__(self):
        folder = Path(__file__).with_name("ag_ui_client")
        assert (folder / "node_modules").exists(), "scripts/test-doors installs the client"
        self._process = subprocess.Popen(
            ["node", "pages.js"],
            cwd=folder,
            env=clean_env(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self._waiting = {}
        threading.Thread(target=self._read, daemon=True).start()
        atexit.register(self._process.kill)

    def _read(self):
        for line in self._process.stdout:
            shown = json.loads(line)
            self._waiting.pop(shown["ticket"]).set_result(shown)

    def run(self, step):
        ticket = uuid4().hex
        reply = self._waiting[ticket] = Future()
        with _lock:
            print(json.dumps({"ticket": ticket, **step}), file=self._process.stdin, flush=True)
        return reply.result(90)


_lock = threading.Lock()
_node = cache(_Node)


def user(content, message_id=None):
    return {"id": message_id or uuid4().hex, "role": "user", "content": content}


def resolved(interrupt_id, payload):
    return {"interruptId": interrupt_id, "status": "resolved", "payload": payload}


class Page:
    """One `HttpAgent`. After a run, its attributes are what the client holds."""

    def __init__(self, server, key, assistant, thread_id=None):
        self.thread_id = str(thread_id or f"chat-{uuid4().hex[:8]}")
        url = f"{server.url}/ag-ui/{assistant}"
        self._identity = {"page": uuid4().hex, "url": url, "key": key, "threadId": self.thread_id}

    def attempt(self, **step):
        """Returns the HTTP status. A stream that the client rejects, or warns of, fails the test."""
        with _lock:
            node = _node()
        shown = node.run(self._identity | step)
        self.events, self.messages, self.state = shown["events"], shown["messages"], shown["state"]
        self.interrupts, self.result = shown["interrupts"], shown.get("result")
        self.failure = shown.get("failure")
        assert shown["warnings"] == []
        if self.failure:
            assert "status" in self.failure, (self.failure, self.events)
            return self.failure["status"]
        assert self.events[-1]["type"] in ("RUN_FINISHED", "RUN_ERROR") or "abortOn" in step
        self.uuid = self.events[0]["metadata"]["threadkeep"]["threadId"]
        return 200

    def run(self, **step):
        assert self.attempt(**step) == 200, self.failure
        assert self.events[-1]["type"] == "RUN_FINISHED", self.events[-1]
        return self

    def say(self, content, **step):
        return self.run(add=[user(content)], **step)

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def outcome(self):
        return self.events[-1]["outcome"]

    @property
    def texts(self):
        return [message["content"] for message in self.messages if message.get("content")]


def ask(server, key, assistant, text):
    """The thread's UUID and the id of the interrupt on which it has paused."""
    page = Page(server, key, assistant).say(text)
    [interrupt] = page.interrupts
    return page.uuid, interrupt["id"]


def answer(server, key, assistant, thread_id, interrupt_id, decision):
    """Whether this answer was taken."""
    page = Page(server, key, assistant, thread_id)
    status = page.attempt(resume=[resolved(interrupt_id, decision)])
    assert status in (200, 403, 404, 409, 422), page.failure
    assert status != 200 or page.events[-1]["type"] == "RUN_FINISHED", page.events[-1]
    return status == 200
