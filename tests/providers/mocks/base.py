"""What all mocks share. A mock speaks one provider's wire format, and refuses what that provider refuses.

Each valid request takes the next step of `mock.steps`: a `Say`, the name of one of the mock's `errors`, or
a function that is given the `Asked` and returns either.
"""

import asyncio
import base64
import hashlib
import json
import re
import threading
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from support.model import SUMMARY_REQUEST

KEY = "made-up-key-0123456789"
THOUGHT = ["Let me ", "think."]
OVERLOADED_IN_STREAM = "overloaded_in_stream"
SILENT = "silent"


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    end: str = "done"
    """Or `refused`, `filtered`, `length`, or `overloaded` for a stream that ends in an error."""


@dataclass
class Asked:
    """A request, in no provider's terms."""

    parts: list
    """The tools, the system message and then each message or block, as a prompt cache compares them."""
    streams: bool
    may_call: bool
    max_tokens: int | None
    images: list
    is_cached: bool = True
    headers: dict = field(default_factory=dict)


class Invalid(Exception):
    """The real API would answer 400."""


def require(condition, complaint):
    if not condition:
        raise Invalid(complaint)


def only(holder, allowed, where):
    extra = sorted(set(holder) - set(allowed.split()))
    require(not extra, f"{where}: extra inputs are not permitted: {extra}")


def matches(pattern, text, where):
    require(isinstance(text, str) and re.fullmatch(pattern, text), f"{where}: {text!r} must match {pattern}")


def signature(*signed):
    return base64.b64encode(hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).digest()).decode()


def new_id(prefix="", length=24):
    return prefix + uuid.uuid4().hex[:length]


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def sse(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


class Mock:
    """Subclasses give `read`, `whole`, `stream`, `error_body` and these attributes."""

    base = ""
    """The path of the base URL."""
    path = ""
    """A pattern for the rest."""
    content_type = "text/event-stream"
    key_header = ("Authorization", f"Bearer {KEY}")
    errors = ()
    """For each name a status, then what `error_body` takes."""
    asks_to_wait = (("Retry-After", "1"),)
    endings = ()
    """Of `refused` and `filtered`, those that this provider has."""
    can_forbid_calls = True
    reasons_in_words = True

    def __init__(self):
        self.steps = deque()
        self.asked = []
        self.summaries = []
        self.violations = []
        self.issued = {}
        """What the mock has signed or reasoned, to know it when it comes back."""

    def add(self, *steps):
        self.steps.extend(steps)

    def settings(self):
        """What points a `model` entry here."""
        return {"base_url": self.origin + self.base}

    def is_authorized(self, request):
        name, value = self.key_header
        return request.headers.get(name) == value

    def error(self, name):
        status, *details = dict(self.errors)[name]
        headers = dict(self.asks_to_wait) if name == "rate_limit" else {}
        return web.json_response(self.error_body(status, *details), status=status, headers=headers)

    def invalid(self, complaint):
        return web.json_response(self.error_body(400, complaint), status=400)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, request):
        body = await request.json()
        try:
            matches(re.escape(self.base) + self.path, request.path, "the path")
            require(self.is_authorized(request), "the key is missing")
            asked = self.read(body, request)
        except (Invalid, LookupError, TypeError) as complaint:
            self.violations.append(str(complaint) if isinstance(complaint, Invalid) else repr(complaint))
            return self.invalid(self.violations[-1])
        asked.headers = {name.lower(): value for name, value in request.headers.items()}
        if not all(base64.b64decode(image, "-_").startswith(b"\x89PNG") for image in asked.images):
            return self.error("bad_image")
        step = self._step_for(asked)
        if step == SILENT:
            await asyncio.Event().wait()
        if step == OVERLOADED_IN_STREAM:
            step = Say("A false start", end="overloaded")
        if isinstance(step, str):
            return self.error(step)
        if not asked.streams:
            return web.json_response(self.whole(step, asked, body))
        response = web.StreamResponse(headers={"Content-Type": self.content_type})
        with suppress(ConnectionError):
            await response.prepare(request)
            for piece in self.stream(step, asked, body):
                await response.write(piece)
        return response

    def _step_for(self, asked):
        if SUMMARY_REQUEST in str(asked.parts[1:3]):
            self.summaries.append(asked)
            return Say("Order A1 was refunded.")
        self.asked.append(asked)
        step = self.steps.popleft() if self.steps else Say("The script has no more steps.")
        return step(asked) if callable(step) else step
