"""An HTTP server on loopback that records what it is sent."""

import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Received = namedtuple("Received", "path headers body")


class Receiver:
    def __init__(self, body=""):
        """`statuses` maps a path to the statuses of its next replies; after those come 200s."""
        self.body = body
        self.requests = []
        self.statuses = {}
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = self.rfile.read(int(self.headers.get("content-length", 0)))
                receiver.requests.append(Received(self.path, self.headers, sent))
                self.send_response((receiver.statuses.get(self.path) or [200]).pop(0))
                self.send_header("location", "/redirected")
                self.send_header("content-length", str(len(receiver.body)))
                self.end_headers()
                self.wfile.write(receiver.body.encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
