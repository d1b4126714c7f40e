"""A scripted OpenAI-compatible server on loopback, as strict as the strictest providers.

It writes its replies as the pytest plugin's model does, and adds what tests of the server itself need.

    with ScriptedModel() as model:                      # base_url: model.url, any key, any model name
        script = model.script(call("add", a=1, b=2), "It is 3.")
        ...                                             # send script.prompt as the thread's first message
        assert script.requests[-1]["messages"][-1]["content"] == "3"

A request belongs to the script whose `prompt` (unique unless you give one) is in its first user message, so
many tests can share one server and one agent. Each request takes the script's next step, which is one of:

    "text"                                  an answer
    call("name", x=1), or a list of them    tool calls; `Call` sets the id and raw arguments
    Reply(text, calls, reasoning=…, hold=Hold(), drop=True, finish_reason=…)
    Failure(429, headers={"Retry-After": "1"})
    a function                              given the request's body, returns any of these

After the last step comes `then`, for ever; without it, a 400. A request that matches no script gets
`model.default`, which echoes the last user message. Requests for a summary take no step: they are
answered by `script.summarize` and kept in `script.summaries`.

`Reply("one two", hold=hold)` streams its first word and waits: `hold.wait()` or `await hold.reached()`
returns once it has, and `hold.release()` lets it finish.

A request that a strict provider would refuse gets a 400 and is listed in `model.violations`; leaving the
`with` block fails if there are any.
"""

import asyncio
import json
import re
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import jsonschema
from aiohttp import web

from threadkeep.testing import call as call
from threadkeep.testing import completions
from threadkeep.testing.completions import Body, count_tokens, words_of
from threadkeep.testing.completions import ScriptedCall as Call

SUMMARY_REQUEST = "You keep the running summary"
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")


class Hold:
    """Stops a reply after `after` words, or before anything is sent if that is 0."""

    def __init__(self, after: int = 1) -> None:
        self.after = after
        self.arrived = threading.Event()
        self.released = threading.Event()

    def wait(self, timeout: float = 60) -> None:
        assert self.arrived.wait(timeout), "the model never got the request that it was to hold"

    async def reached(self, timeout: float = 60) -> None:
        await asyncio.to_thread(self.wait, timeout)

    def release(self) -> None:
        self.released.set()


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    finish_reason: str | None = None
    hold: Hold | None = None
    refusal: str = ""
    drop: bool = False
    """Break the connection in place of finishing."""
    cut: bool = False
    """End the stream cleanly in place of finishing, as a proxy's timeout may."""
    usage: tuple[int, int] | None = None
    """Input and output tokens. Counted from the text if unset."""
    cached: int = 0


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict[str, str] = field(default_factory=dict)
    type: str = "error"
    code: str | int | None = None
    extra: Body = field(default_factory=dict)


Step = str | Call | list[Call] | Reply | Failure | Callable[[Body], Any]


@dataclass
class Script:
    prompt: str
    steps: deque[Step]
    then: Step | None = None
    window: int | None = None
    """Longer requests get llama.cpp's overflow error and take no step."""
    summarize: Step = "Summary of the earlier turns."
    requests: list[Body] = field(default_factory=list)
    summaries: list[Body] = field(default_factory=list)
    overflows: list[Body] = field(default_factory=list)
    headers: list[dict[str, str]] = field(default_factory=list)

    def add(self, *steps: Step) -> None:
        self.steps.extend(steps)


def text_of(message: Body) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def tool_names(body: Body) -> list[str]:
    return [tool["function"]["name"] for tool in body.get("tools", [])]


def may_call(body: Body) -> bool:
    return bool(tool_names(body)) and body.get("tool_choice") != "none"


def violations(body: Body) -> Iterator[str]:
    """Why a strict provider or chat template would refuse this request."""
    names = tool_names(body)
    if body.get("tools") == [] or ("tool_choice" in body and not names):
        yield "tools is empty"
    if len(set(names)) < len(names):
        yield "two tools have one name"
    for tool in body.get("tools", []):
        name, schema = tool["function"]["name"], tool["function"].get("parameters", {})
        if not _NAME.fullmatch(name):
            yield f"bad tool name {name!r}"
        if schema.get("type") != "object" or not _is_schema(schema):
            yield f"the parameters of {name} are not the schema of an object"

    seen: set[str] = set()
    unanswered: list[str] = []
    previous = "system"
    may_follow = {
        "user": {"system", "assistant"},
        "assistant": {"user", "tool"},
        "tool": {"assistant", "tool"},
    }
    for index, message in enumerate(body["messages"]):
        role = message["role"]
        if (index, role) != (0, "system") and previous not in may_follow.get(role, ()):
            yield f"message {index}: {role} after {previous}"
        if "name" in message and not _NAME.fullmatch(message["name"]):
            yield f"message {index}: bad name"
        content = message.get("content")
        if not message.get("tool_calls") and not (content.strip() if isinstance(content, str) else content):
            yield f"message {index}: empty {role} message"
        if role == "tool":
            if message["tool_call_id"] not in unanswered[:1]:
                yield f"message {index}: result {message['tool_call_id']!r} is not for the next open call"
            unanswered = unanswered[1:]
        elif unanswered:
            yield f"message {index}: calls {unanswered} have no result"
            unanswered = []
        for made in message.get("tool_calls", []):
            if not _CALL_ID.fullmatch(made.get("id") or "") or made["id"] in seen:
                yield f"message {index}: call id {made.get('id')!r} is missing, malformed or repeated"
            if not _NAME.fullmatch(made["function"]["name"] or ""):
                yield f"message {index}: bad call name {made['function']['name']!r}"
            if not _is_json_object(made["function"]["arguments"]):
                yield f"message {index}: arguments are not a JSON object"
            seen.add(made.get("id"))
            unanswered.append(made.get("id"))
        previous = role
    if unanswered:
        yield f"calls {unanswered} have no result"
    if previous not in ("user", "tool"):
        yield f"the last message is from {previous}"


_checked_schemas: set[str] = set()


def _is_schema(schema: Body) -> bool:
    # Checking takes milliseconds, which would drown what benchmarks measure.
    if (key := json.dumps(schema)) not in _checked_schemas:
        try:
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except jsonschema.SchemaError:
            return False
        _checked_schemas.add(key)
    return True


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def _echo(body: Body) -> str:
    return "You said: " + next(text_of(m) for m in reversed(body["messages"]) if m["role"] == "user")


class ScriptedModel:
    url: str

    def __init__(self, default: Step = _echo) -> None:
        self.default = default
        self.requests: list[Body] = []
        self.violations: list[str] = []
        self._scripts: list[Script] = []

    def script(
        self, *steps: Step, prompt: str | None = None, then: Step | None = None, window: int | None = None
    ) -> Script:
        script = Script(prompt or f"Task {uuid.uuid4().hex[:12]}", deque(steps), then, window)
        self._scripts.append(script)
        return script

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._complete)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, name="scripted-model", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert error_type or not self.violations, f"the model refused requests: {self.violations}"

    async def _listen(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    def _step_for(self, body: Body, headers: dict[str, str]) -> Step:
        self.requests.append(body)
        if problems := list(violations(body)):
            self.violations.extend(problems)
            return Failure(400, "; ".join(problems), type="invalid_request_error")
        first = next(text_of(message) for message in body["messages"] if message["role"] == "user")
        script = next((script for script in reversed(self._scripts) if script.prompt in first), None)
        if script is None:
            return self.default
        if script.window and (size := count_tokens(body)) > script.window:
            script.overflows.append(body)
            message = f"request ({size} tokens) exceeds the available context size ({script.window} tokens)"
            sizes = {"n_prompt_tokens": size, "n_ctx": script.window}
            return Failure(400, message, type="exceed_context_size_error", code=400, extra=sizes)
        if text_of(body["messages"][0]).startswith(SUMMARY_REQUEST):
            script.summaries.append(body)
            return script.summarize
        script.requests.append(body)
        script.headers.append(headers)
        if script.steps:
            return script.steps.popleft()
        return Failure(400, "the script has no more steps") if script.then is None else script.then

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        step = self._step_for(body, {name.lower(): value for name, value in request.headers.items()})
        while callable(step):
            step = step(body)
        if isinstance(step, Failure):
            error = {"message": step.message, "type": step.type, "code": step.code, **step.extra}
            return web.json_response({"error": error}, status=step.status, headers=step.headers)
        if isinstance(step, str):
            step = Reply(step)
        elif not isinstance(step, Reply):
            step = Reply(calls=[step] if isinstance(step, Call) else step)
        return await (_stream if body.get("stream") else _whole)(request, body, step)


async def _pause(hold: Hold) -> None:
    hold.arrived.set()
    while not hold.released.is_set():
        await asyncio.sleep(0.005)


def _usage(body: Body, reply: Reply) -> Body:
    usage = completions.usage_of(*(reply.usage or completions.tokens_used(body, reply.text, reply.calls)))
    return usage | ({"prompt_tokens_details": {"cached_tokens": reply.cached}} if reply.cached else {})


def _finish_reason(reply: Reply) -> str:
    return reply.finish_reason or completions.finish_reason_of(reply.calls)


def _break(request: web.Request) -> None:
    if request.transport:
        request.transport.close()


async def _whole(request: web.Request, body: Body, reply: Reply) -> web.StreamResponse:
    if reply.hold:
        await _pause(reply.hold)
    if reply.drop:
        _break(request)
    message = completions.message_of(reply.text, reply.calls)
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.refusal:
        message["refusal"] = reply.refusal
    return web.json_response(
        completions.whole_reply(body, message, _finish_reason(reply), _usage(body, reply))
    )


async def _stream(request: web.Request, body: Body, reply: Reply) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    writer = completions.ChunkWriter(body)

    async def delta(**fields: Any) -> None:
        await response.write(writer.delta(**fields))

    words = words_of(reply.text)
    held_at = min(reply.hold.after, len(words)) if reply.hold else len(words)
    if reply.hold and reply.hold.after == 0:
        await _pause(reply.hold)
    # A cancelled run hangs up whenever it likes.
    with suppress(ConnectionError):
        await response.prepare(request)
        await delta(role="assistant", content="")
        for word in words_of(reply.reasoning):
            await delta(reasoning_content=word)
        for word in words_of(reply.refusal):
            await delta(refusal=word)
        for word in words[:held_at]:
            await delta(content=word)
        if reply.hold:
            await _pause(reply.hold)
        for word in words[held_at:]:
            await delta(content=word)
        for chunk in writer.calls(reply.calls):
            await response.write(chunk)
        if reply.drop:
            _break(request)
        if reply.drop or reply.cut:
            return response
        for chunk in writer.ending(_finish_reason(reply), _usage(body, reply)):
            await response.write(chunk)
    return response
