"""The route /mcp, on MCP's streamable HTTP transport. No process remembers anything of a client."""

import secrets
from collections.abc import AsyncIterator
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any, cast

from fastapi import Request, Response
from starlette.requests import HTTPConnection

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.intake import BoundedRequest
from threadkeep.api.mcp_server import incoming, tool_list
from threadkeep.api.mcp_server.incoming import Incoming, McpRefusal, RequestId, checked
from threadkeep.api.mcp_server.tool_call import McpToolCall, cancel_request
from threadkeep.api.problems import caught
from threadkeep.api.routing import Call, HeldUntilSent, authenticated, new_router, reply
from threadkeep.errors import Invalid
from threadkeep.wire import Json

router = new_router("MCP")

PATH = "/mcp"
_IDENTITY = {"name": "threadkeep", "version": version("threadkeep")}
_ABOUT = {
    "capabilities": {"tools": {}},
    "instructions": "Each tool is an assistant. Pass a result's thread_id to continue that conversation. "
    "Only a person can answer an assistant's question or approve its action. When a result says that it "
    "waits, tell your user, and later call the tool with only the thread_id to get the outcome.",
}
# Each user has a list of their own, and may add an assistant at any time.
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}


@router.post(PATH, response_model=Any, responses=sse.EVENT_STREAM)
@router.api_route(PATH, methods=["GET", "DELETE"], include_in_schema=False)
@router.api_route(f"{PATH}/", methods=["POST", "GET", "DELETE"], include_in_schema=False)
async def mcp(request: Request, held: HeldUntilSent) -> Response:
    """Takes one JSON-RPC message of the Model Context Protocol. Each assistant is a tool.

    The list has the caller's oldest 1,000 assistants, and an assistant's id works as a name too. An input
    that is no object goes in the argument `input`. If a graph has a `thread_id` of its own, the thread's is
    `threadkeep_thread_id`. With a progress token, a call tells of tools, nodes and the `custom` stream.

    Declining a form rejects a tool call, if that is allowed, and is passed on to a running MCP tool. It
    leaves any other question pending, as closing a form does. An invalid answer brings the form back.
    """
    request_id = None
    try:
        call = await authenticated(request)
        if request.method != "POST":
            refusal = McpRefusal(incoming.INVALID_REQUEST, "Only POST is served: there are no sessions.")
            return reply(_failure(None, refusal), 405, {"Allow": "POST"})
        body = await _body(cast(BoundedRequest, request), call)
        request_id = incoming.id_in(body)
        return await _obey(call, incoming.read_message(body, request.headers), held)
    # Listing and calling run the project's handlers and factories, which may raise anything.
    except Exception as error:
        refusal, headers = _as_refusal(request, error)
        return reply(_failure(request_id, refusal), refusal.status, headers)


async def _body(request: BoundedRequest, call: Call) -> Any:
    request.sender = call.caller
    try:
        # Not request.json(), which would keep the body for as long as the stream.
        return await call.api.intake.parse(b"".join([chunk async for chunk in request.stream()]))
    except Invalid as error:
        raise McpRefusal(incoming.PARSE_ERROR, str(error), 400) from None


async def _obey(call: Call, message: Incoming, held: ExitStack) -> Response:
    if message.id is None:
        if message.method == "notifications/cancelled":
            await cancel_request(call, checked(incoming.CancelParams, message.params, status=400).request_id)
        return Response(status_code=202)
    match message.method, message.is_stateless:
        case "tools/call", _:
            return await _call_tool(call, message, held)
        case "tools/list", _:
            page = await tool_list.page(call, int(checked(incoming.ListParams, message.params).cursor or 0))
            return reply(_success(message, page | _NOT_CACHED if message.is_stateless else page))
        case "server/discover", True:
            return reply(
                _success(message, {"supportedVersions": incoming.REVISIONS, **_ABOUT, **_NOT_CACHED})
            )
        case "initialize", False:
            wanted = checked(incoming.InitializeParams, message.params).protocol_version
            agreed = wanted if wanted in incoming.WITH_HANDSHAKE else incoming.WITH_HANDSHAKE[0]
            result = {"protocolVersion": agreed, "serverInfo": _IDENTITY, **_ABOUT}
            # It is stored nowhere. It only tells one client's request ids from another's, for cancelling.
            return reply(_success(message, result), headers={"Mcp-Session-Id": secrets.token_hex(16)})
        case "ping", False:
            return reply(_success(message, {}))
    unknown = f'This server has no method "{message.method[:200]}". It serves only tools.'
    # To an older client, 404 would mean that its session has ended.
    raise McpRefusal(incoming.METHOD_NOT_FOUND, unknown, 404 if message.is_stateless else 200)


async def _call_tool(call: Call, message: Incoming, held: ExitStack) -> Response:
    params = checked(incoming.CallParams, message.params)
    accepted = call.request.headers.get("accept", "*/*").lower()
    if not any(kind in accepted for kind in ("text/event-stream", "text/*", "*/*")):
        raise McpRefusal(incoming.INVALID_REQUEST, "`Accept` must list text/event-stream.", 406)
    held.enter_context(call.api.streams.place_for(call.caller.name))
    tool_call = McpToolCall(call, message, params, await tool_list.find(call, params.name))
    await tool_call.begin()

    async def frames() -> AsyncIterator[bytes]:
        token, count = params.meta and params.meta.progress_token, 0
        try:
            async for item in tool_call.progress_then_result():
                if not isinstance(item, str):
                    yield _frame(_success(message, item))
                elif token is not None:
                    told = {"progressToken": token, "progress": (count := count + 1), "message": item}
                    yield _frame({"jsonrpc": "2.0", "method": "notifications/progress", "params": told})
        except Exception as error:
            yield _frame(_failure(message.id, _as_refusal(call.request, error)[0]))

    # Only the newest revision cancels by closing the stream. In the others that is a fault of the network.
    return sse.event_stream(
        call.api.settings, frames(), {}, tool_call.cancel if message.is_stateless else None
    )


def _as_refusal(request: HTTPConnection, error: Exception) -> tuple[McpRefusal, dict[str, str]]:
    """With the status, text and headers that REST would give, except that no reply is a 500."""
    if isinstance(error, McpRefusal):
        return error, {}
    problem = caught(request, error)
    if problem.status == 500:
        return McpRefusal(incoming.INTERNAL_ERROR, problem.message), {}
    return McpRefusal(incoming.REFUSED, problem.message, problem.status), dict(problem.headers)


def _success(message: Incoming, result: Json) -> Json:
    if message.is_stateless:
        result = {
            "resultType": "complete",
            **result,
            "_meta": {"io.modelcontextprotocol/serverInfo": _IDENTITY},
        }
    return {"jsonrpc": "2.0", "id": message.id, "result": result}


def _failure(request_id: RequestId | None, refusal: McpRefusal) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": refusal.error}


def _frame(message: Json) -> bytes:
    return sse.frame("message", wire.dumps(message))
