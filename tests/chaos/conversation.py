"""One user's conversation, through a client that retries on any replica, as a real one would."""

import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx

from support.server import read_events, run_body

MODES = ["messages-tuple", "updates", "values"]
PATIENCE_SECONDS = 180


class Breach(Exception):
    pass


@dataclass
class Conversation:
    http: httpx.Client
    urls: list[str]
    rng: random.Random
    order: str
    assistant: str
    thread: str = field(default_factory=lambda: str(uuid.uuid4()))
    sent: list[str] = field(default_factory=list)
    streams: dict = field(default_factory=dict)
    starts_allowed: int = 0
    """How often a person has said that the refund may run."""
    doubts: int = 0

    def hold(self):
        self.request("POST", "/threads", {"thread_id": self.thread, "if_exists": "do_nothing"})
        for run in [self.send("look"), self.send("chat")]:
            self.follow(run)
        run = self.send("refund")
        while interrupts := self.follow(run):
            run = self.answer(interrupts[0])
        self.follow(self.send("bye"))

    def send(self, what):
        text = f"{what} {self.order}"
        reply = self.request(
            "POST", f"/threads/{self.thread}/runs", run_body(self.assistant, text, stream_mode=MODES)
        )
        self.sent.append(text)
        return self._run_of(reply)

    def answer(self, interrupt):
        """Three people answer at once, and don't agree."""
        in_doubt = interrupt["value"]["type"] == "outcome_unknown"
        self.doubts += in_doubt
        kinds = self.rng.sample(
            ["retry", "skip", "skip"] if in_doubt else ["approve", "approve", "reject"], 3
        )

        def decide(kind):
            body = run_body(
                self.assistant, command={"resume": {interrupt["id"]: {"type": kind}}}, stream_mode=MODES
            )
            return self.request("POST", f"/threads/{self.thread}/runs", body)

        with ThreadPoolExecutor(3) as pool:
            replies = list(pool.map(decide, kinds))
        if (statuses := sorted(reply.status_code for reply in replies)) != [200, 409, 409]:
            raise Breach(f"promise 2: three answers got {statuses}")
        [(kind, winner)] = [pair for pair in zip(kinds, replies, strict=True) if pair[1].is_success]
        if any(reply.json()["decision"] != {"type": kind} for reply in replies if reply is not winner):
            raise Breach("promise 2: a loser was told of another decision than the winner's")
        self.starts_allowed += kind in ("approve", "retry")
        return self._run_of(winner)

    def follow(self, run):
        """Read the run's stream to its end, hanging up now and then. Returns its interrupts."""
        events = self.streams[run] = []
        for url in self._tries():
            headers = {"Last-Event-ID": events[-1].id if events else "-1"}
            try:
                with self.http.stream("GET", f"{url}{run}/stream", headers=headers) as reply:
                    for event in read_events(reply) if reply.status_code != 503 else ():
                        events.append(event)
                        if event.id is None or self.rng.random() < 0.03:
                            break
            except httpx.TransportError:
                continue
            if events and events[-1].id is None:
                break
        if events[-1].name != "end":
            raise Breach(f"promise 5: a run ended with {events[-1].name} {events[-1].data}")
        return [
            one for event in events if event.name == "updates" for one in event.data.get("__interrupt__", ())
        ]

    def request(self, method, path, body=None):
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        for url in self._tries():
            try:
                reply = self.http.request(method, url + path, json=body, headers=headers)
            except httpx.TransportError:
                continue
            if reply.status_code != 503:
                return reply

    def _tries(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield self.rng.choice(self.urls)
            time.sleep(0.05)
        raise Breach(f"promise 1: no progress in {PATIENCE_SECONDS} s")

    def _run_of(self, reply):
        if not reply.is_success:
            raise Breach(f"promise 5: a run was refused with {reply.status_code} {reply.text}")
        return reply.headers["content-location"]
