"""The two routes of each assistant: its card, and its JSON-RPC endpoint."""

import hashlib
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from pydantic import ValidationError

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.a2a.card import VERSION, agent_card
from threadkeep.api.a2a.errors import A2aError, Code, as_a2a_error, described
from threadkeep.api.a2a.methods import METHODS, Later, Method, Methods, Result
from threadkeep.api.breaking import break_off
from threadkeep.api.intake import BoundedRequest
from threadkeep.api.routing import Authenticated, HeldUntilSent, api_of, authenticated, new_router, reply
from threadkeep.api.waiting import slow_reply
from threadkeep.errors import Invalid, NotFound, Unavailable
from threadkeep.wire import Json

router = new_router("A2A")
cards = new_router("A2A")

_BODY = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}, "required": True}}


@cards.get("/a2a/{assistant}/.well-known/agent-card.json", response_model=Json)
async def get_agent_card(assistant: str, call: Authenticated) -> Response:
    request = call.request
    base = call.api.project.http.api_url(call.api.settings.public_url or request.base_url)
    found = await call.service.assistants.get(call.caller, assistant)
    card = await agent_card(call, found, f"{base}/a2a/{quote(assistant, safe='')}")
    tag = f'"{hashlib.sha256(wire.dumps(card)).hexdigest()[:32]}"'
    headers = {"ETag": tag, "Cache-Control": "private, max-age=60"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return reply(card, headers=headers)


# Clients that take the card's URL for a base add the slash, and don't follow a redirect.
@router.post("/a2a/{assistant}/", include_in_schema=False)
@router.post("/a2a/{assistant}", response_model=Json, openapi_extra=_BODY)
async def call_a2a_method(assistant: str, request: Request, held: HeldUntilSent) -> Response:
    """A2A 1.0 over JSON-RPC. Errors are JSON-RPC's too.

    | part | a graph with `messages` gets | another graph gets |
    |---|---|---|
    | `text` | A user's message | Its one text field |
    | `data` with only fields of the graph's input | Those fields | Those fields |
    | Other `data` | Its JSON, in the message | It, as the whole input |
    | `raw` | A text file's text, or else a content block | A text file's text, or else a refusal |
    | `url` | The URL as text. It is never fetched. | The same |

    A message's `metadata` becomes the run's. A `contextId` that is no UUID names one of the caller's threads,
    whose id is the task's `metadata.threadId`. `ListTasks` works out the state of each of the caller's tasks,
    so give it a `contextId` where those are tens of thousands.

    A paused task's status has a data part for each question. To answer several, or to retry an answer to a
    running tool, send data parts of `{"interrupt_id": …, "resume": …}`. Cancelling a paused task is
    `goto: "__end__"`, and is refused where that would be.

    The thread's owner may set ten push configurations for a task. Changes are looked for once a second, so a
    short-lived state may be skipped, and a retry may arrive after a later state.

    A late answer gets `UnsupportedOperationError`. A refusal for which A2A has no code gets -32000, with the
    HTTP status that other routes give.
    """
    assert isinstance(request, BoundedRequest)
    rpc = _Rpc(request)
    try:
        call = await authenticated(request)
        request.sender = call.caller
        method, params = await rpc.read()
        try:
            found = await call.service.assistants.resolve(call.caller, assistant)
        except NotFound as error:
            raise A2aError(Code.REFUSED, str(error), status=404) from None
        if method.stays_open:
            held.enter_context(call.api.streams.place_for(call.caller.name))
        return rpc.reply(await method.run(Methods(call, found), params))
    except Exception as error:
        refusal = as_a2a_error(request, error)
        return reply(rpc.envelope(error=refusal.shown()), refusal.status, refusal.headers)


class _Rpc:
    """One request of JSON-RPC, and its reply."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._id: Any = None

    async def read(self) -> tuple[Method, Any]:
        try:
            body = await self._request.json()
        except Invalid as error:
            says_json = "json" in self._request.headers.get("content-type", "json")
            code = Code.JSON_PARSE if says_json else Code.CONTENT_TYPE_NOT_SUPPORTED
            raise A2aError(code, str(error)) from None
        if isinstance(body, dict) and type(body.get("id")) in (str, int, float):
            self._id = body["id"]
        if self._id is None or body.get("jsonrpc") != "2.0" or not isinstance(body.get("method"), str):
            message = 'Send one object with `"jsonrpc": "2.0"`, an `id`, a `method` and its `params`.'
            raise A2aError(Code.INVALID_REQUEST, message)
        self._require_our_version(body["method"])
        if (method := METHODS.get(body["method"])) is None:
            raise A2aError(Code.METHOD_NOT_FOUND, f"The methods are {', '.join(METHODS)}.")
        try:
            return method, method.takes.model_validate(body.get("params") or {})
        except ValidationError as error:
            raise A2aError(Code.INVALID_PARAMS, described(error)) from None

    def _require_our_version(self, method: str) -> None:
        """A client of 0.3 names no version, but its methods have other names."""
        named = self._request.headers.get("a2a-version") or self._request.query_params.get("A2A-Version")
        version = named or ("0.3" if method.startswith(("message/", "tasks/", "agent/")) else VERSION)
        if not f"{version}.".startswith(f"{VERSION}."):
            raise A2aError(
                Code.VERSION_NOT_SUPPORTED, f"This server speaks A2A {VERSION}, not {version[:20]}."
            )

    def envelope(self, **outcome: Json) -> Json:
        return {"jsonrpc": "2.0", "id": self._id, **outcome}

    def reply(self, result: Result) -> Response:
        if isinstance(result, dict):
            return reply(self.envelope(result=result))
        settings = api_of(self._request).settings
        if isinstance(result, Later):
            return slow_reply(settings, lambda: self._outcome(result), {})
        return sse.event_stream(settings, self._frames(result), {})

    async def _outcome(self, later: Later) -> Json:
        try:
            return self.envelope(result=await later.result())
        except Unavailable:
            raise
        except Exception as error:
            return self._failure(error)

    async def _frames(self, batches: AsyncIterator[list[Json]]) -> AsyncIterator[bytes]:
        try:
            async for results in batches:
                if results:
                    yield b"".join(sse.unnamed_frame(self.envelope(result=one)) for one in results)
        except Unavailable:
            break_off()
        except Exception as error:
            yield sse.unnamed_frame(self._failure(error))

    def _failure(self, error: Exception) -> Json:
        return self.envelope(error=as_a2a_error(self._request, error).shown())
