"""A project's own routes, which call the API."""

import os
from contextlib import asynccontextmanager

from langgraph_sdk import get_client
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route

client = get_client()
at_start = {}


async def ask(request):
    """Runs a graph on a new thread."""
    thread = (await client.threads.create())["thread_id"]
    told = (await client.runs.wait(thread, request.path_params["graph"], input={}))["seen"]
    return JSONResponse({"thread": thread, "user": told["configurable"].get("langgraph_auth_user_id")})


async def count(request):
    return JSONResponse(len(await client.threads.search(ids=[request.path_params["thread"]])))


async def whoami(request):
    return JSONResponse([request.user.identity, request.auth.scopes, await request.json()])


async def started(request):
    return JSONResponse(at_start)


def with_user_header(app):
    """Takes a cookie for credentials, and tells whom the middleware saw."""

    async def serve(scope, receive, send):
        async def telling(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-middleware-saw", saw.encode())]
            await send(message)

        saw = getattr(scope.get("user"), "identity", "nobody")
        if cookie := dict(scope.get("headers", ())).get(b"cookie"):
            scope["headers"] = [*scope["headers"], (b"authorization", cookie)]
        await app(scope, receive, telling)

    return serve


@asynccontextmanager
async def lifespan(app):
    if not os.environ.get("NO_RUN_AT_START"):
        at_start.update(await client.runs.wait(None, "echo", input={"messages": "Starting"}))
    yield


app = Starlette(
    routes=[
        Route("/ask/{graph}", ask),
        Route("/count/{thread}", count),
        Route("/whoami/{tag}", whoami, methods=["POST"]),
        Route("/started", started),
    ],
    middleware=[Middleware(with_user_header)],
    lifespan=lifespan,
)
