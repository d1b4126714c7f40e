"""The HTTP server in pytest's process that a test's Threadkeep talks to in place of the outside world.

It is the scripted model, it hears of each tool that runs, and it is a proxy that refuses every host.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from urllib.parse import urlsplit

from threadkeep.testing import completions
from threadkeep.testing.completions import Body, ScriptedCall
from threadkeep.testing.script import PlaybackScript

TOOLS_PATH = "/tools"


class ModelServer(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, kill_server: Callable[[], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script = PlaybackScript()
        self.kill_server = kill_server
        threading.Thread(target=self.serve_forever, args=[0.05], name="scripted model", daemon=True).start()

    def server_bind(self) -> None:
        """Without HTTPServer's search for its own name, which can take seconds."""
        TCPServer.server_bind(self)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer

    def handle(self) -> None:
        # The other side is killed on purpose.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps it out of the test's output."""

    def _answer(self) -> None:
        script, sent = self.server.script, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith("/"):
            host = urlsplit(self.path if "://" in self.path else f"//{self.path}").hostname
            script.refused_hosts.add(str(host))
            self._fail(403, f"Tests may not reach {host}")
        elif self.path == TOOLS_PATH:
            told = json.loads(sent)
            if script.crashes_at((told["moment"], told["name"]), told["args"]):
                self.server.kill_server()
            self._send(200, b"{}")
        elif urlsplit(self.path).path.endswith("/chat/completions"):
            self._complete(script, json.loads(sent))
        else:
            script.faults.append(
                f"The project asked its model's provider for {self.command} {self.path}, which can't be "
                "scripted. LangChain's chat models can, and so can OpenAI's Chat Completions."
            )
            self._fail(400, "This request cannot be scripted")

    do_CONNECT = do_DELETE = do_GET = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = _answer

    def _complete(self, script: PlaybackScript, request: Body) -> None:
        step = script.next_step(request)
        if step is None:
            return self._fail(400, "The script has no more replies")
        if isinstance(step, int):
            return self._fail(step, "A scripted failure")
        parts = step if isinstance(step, list) else [step]
        text = "".join(part for part in parts if isinstance(part, str))
        # New ids, since one step may stand in a script twice.
        calls = [ScriptedCall(part.name, part.arguments) for part in parts if not isinstance(part, str)]
        usage = completions.usage_of(*completions.tokens_used(request, text, calls))
        reason = completions.finish_reason_of(calls)
        if not request.get("stream"):
            reply = completions.whole_reply(request, completions.message_of(text, calls), reason, usage)
            return self._send(200, json.dumps(reply).encode())
        writer = completions.ChunkWriter(request)
        chunks = [writer.delta(role="assistant", content="")]
        chunks += [writer.delta(content=word) for word in completions.words_of(text)]
        chunks += [*writer.calls(calls), *writer.ending(reason, usage)]
        return self._send(200, b"".join(chunks), "text/event-stream")

    def _fail(self, status: int, message: str) -> None:
        self._send(status, json.dumps({"error": {"message": message, "type": "error"}}).encode())

    def _send(self, status: int, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
