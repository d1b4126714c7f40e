"""AG-UI's one route."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Body, Response

from threadkeep.api import sse
from threadkeep.api.routing import StaysOpen, new_router
from threadkeep.wire import Json

router = new_router("AG-UI")

_EXAMPLE = {"threadId": "chat-1", "runId": "1", "messages": [{"id": "1", "role": "user", "content": "Hello"}]}


@router.post("/ag-ui/{assistant}", response_class=Response, responses=sse.EVENT_STREAM)
async def run_over_ag_ui(
    assistant: str,
    body: Annotated[Json, Body(description="AG-UI's `RunAgentInput`.", examples=[_EXAMPLE])],
    call: StaysOpen,
    on_disconnect: Literal["continue", "cancel"] = "continue",
) -> Response:
    """Runs the assistant on what is new in the body, or answers with `resume`, and streams AG-UI events.

    - Stored messages are ignored. So are the assistant's, except as history in a thread's first request.
      A graph without `messages` gets the last message's text in its one text field.
    - Keys of `state` that differ replace the thread's, unless the client has missed the latest reply.
    - With nothing new, the client gets the thread as it is, or rejoins its run. A failed run is tried again.
    - `cancelled` rejects a tool's approval, and ends the turn at a graph's own `interrupt()`. Any payload
      resolves a breakpoint.
    - While a question is open, a new message is sent only if `resume` cancels every question. Otherwise it
      stays with the client, and goes with its first request after they are closed.
    - A frontend tool is left out if the agent has a tool of that name, or an MCP server with that prefix. The
      `CUSTOM` event `frontend_tool_ignored` says so.
    - `RUN_STARTED` has the thread's UUID in `metadata.threadkeep.threadId`. After a `RUN_ERROR` whose
      `code` is `Unavailable`, or a broken connection, run again to rejoin.
    """
    # Here, so that a server without AG-UI clients doesn't build the protocol's models at every start.
    from threadkeep.api.ag_ui.run_input import AgUiInput
    from threadkeep.api.ag_ui.run_stream import RunStream
    from threadkeep.api.ag_ui.submitting import AgUiRequest

    request = AgUiRequest(call, assistant, AgUiInput.of(body))
    follower = await request.submit()
    abandon = None
    if on_disconnect == "cancel" and follower and follower.is_new:
        abandon = partial(call.service.runs.abandon, follower.run)
    return sse.event_stream(call.api.settings, RunStream(request).frames(follower), {}, abandon)
