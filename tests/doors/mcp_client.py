"""The official client of mcp 2, as a child process. It reads one request a line, and prints its outcome.

A request has `url`, `key` and `do`. `replies` are what the person does with each form, in order.
"""

import json
import sys
from contextlib import asynccontextmanager

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp_types import methods


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


@asynccontextmanager
async def connected(url, key, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def call(url, key, tool, arguments, replies=None, mode="auto", cancel_at=None):
    """Without `replies`, the client can't show forms."""
    forms, progress = [], []

    async def person(_, form):
        forms.append(plain(form))
        return types.ElicitResult(**(replies.pop(0) if replies else {"action": "cancel"}))

    async def heard(count, total, message):
        progress.append(message)
        if message == cancel_at:
            scope.cancel()

    async with connected(
        url, key, mode=mode, elicitation_callback=None if replies is None else person
    ) as client:
        result = {}
        with anyio.CancelScope() as scope:
            try:
                result = plain(await client.call_tool(tool, arguments, progress_callback=heard))
            except MCPError as error:
                result = {"error": plain(error.error)}
        return {**result, "forms": forms, "progress": progress, "revision": client.protocol_version}


async def step(url, key, tool, arguments, responses=None, state=None):
    """One round of a call, so that a test can do something between a form and its answer."""

    async def never(*_):
        raise AssertionError("a form was put to the client's callback")

    responses = responses and {name: types.ElicitResult(**one) for name, one in responses.items()}
    async with connected(url, key, elicitation_callback=never) as client:
        try:
            result = await client.session.call_tool(
                tool, arguments, input_responses=responses, request_state=state, allow_input_required=True
            )
        except MCPError as error:
            return {"error": plain(error.error)}
        return plain(result)


async def tools(url, key, mode="auto"):
    async with connected(url, key, mode=mode) as client:
        return plain(await client.list_tools())


async def check(url, key, method, revision, result):
    """Raises unless the result is valid by that revision's own schema."""
    methods.validate_server_result(method, revision, result)
    return {}


for line in sys.stdin:
    request = json.loads(line)
    do = {"call": call, "step": step, "tools": tools, "check": check}[request.pop("do")]
    print(json.dumps(anyio.run(lambda do=do, request=request: do(**request))), flush=True)
