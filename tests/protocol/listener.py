"""The thread protocol by hand, to see what is on the wire."""

import json
from contextlib import contextmanager
from uuid import uuid4

from websockets.sync.client import connect

from support.server import read_events, run_body

ANN = {"x-api-key": "key-of-ann-0123456789"}
BOB = {"x-api-key": "key-of-bob-0123456789"}
CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]


class Listener:
    def __init__(self, events):
        self.events = events

    def until(self, wanted):
        """The events up to the next of the root graph with this method, or this `event` in its data."""
        seen = []
        for event in self.events:
            seen.append(event)
            if "params" in event and not event["params"]["namespace"] and wanted in _names(event):
                return seen
        raise AssertionError(f"the stream ended before {wanted}: {seen}")


def _names(event):
    data = event["params"]["data"]
    return event["method"], data.get("event") if isinstance(data, dict) else None


def data(events, method):
    return [event["params"]["data"] for event in events if event.get("method") == method]


def statuses(events):
    return [one["event"] for one in data(events, "lifecycle")]


def text(events):
    return "".join(one.get("delta", {}).get("text", "") for one in data(events, "messages"))


class Thread:
    """It doesn't exist until its first run."""

    def __init__(self, server):
        self.server = server
        self.id = str(uuid4())
        self.path = f"/threads/{self.id}"

    def command(self, method, params, headers=None):
        body = {"id": 7, "method": method, "params": params}
        response = self.server.http.post(f"{self.path}/commands", json=body, headers=headers)
        assert (response.status_code, response.json()["id"]) == (200, 7), response.text
        return response.json()

    def start(self, assistant, given="Hello", **more):
        """Returns the run's path."""
        reply = self.command("run.start", run_body(assistant, given, **more))
        assert reply["type"] == "success", reply
        return f"{self.path}/runs/{reply['result']['run_id']}"

    def respond(self, interrupt_id, response, **more):
        return self.command("input.respond", {"interrupt_id": interrupt_id, "response": response, **more})

    @contextmanager
    def listen(self, on=None, headers=None, **params):
        http, body = (on or self.server).http, {"channels": CHANNELS, **params}
        with http.stream("POST", f"{self.path}/stream/events", json=body, headers=headers) as response:
            yield Listener(event.data for event in read_events(response))

    def replay(self, until, **params):
        with self.listen(**params) as listener:
            return listener.until(until)

    def socket(self, headers=ANN, **options):
        url = f"ws://127.0.0.1:{self.server.port}{self.path}/stream/events"
        return connect(url, additional_headers=headers, proxy=None, **options)


def send(socket, method, params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))


def frames(socket):
    while True:
        yield json.loads(socket.recv(timeout=60))
