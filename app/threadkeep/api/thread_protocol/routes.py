"""The thread protocol's routes."""

from collections.abc import AsyncIterator
from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Response, WebSocket

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.breaking import break_off
from threadkeep.api.routing import Authenticated, Call, StaysOpen, new_router, reply
from threadkeep.api.run_bodies import IdempotencyKey
from threadkeep.api.thread_protocol import commands
from threadkeep.api.thread_protocol.commands import CommandReply
from threadkeep.api.thread_protocol.socket import Socket
from threadkeep.api.thread_protocol.subscriptions import Rendered, Subscribe, Subscriptions
from threadkeep.errors import Unavailable

router = new_router("Thread protocol")


@router.post("/threads/{thread_id}/commands", response_model=CommandReply)
async def command(
    thread_id: UUID,
    body: Annotated[dict[str, Any], Body()],
    call: Authenticated,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Takes `{id, method, params}`: `run.start`, which creates the thread if need be, or `input.respond`.

    A refused command gets 200 too, with `type: "error"`.

    | `method` | `params` |
    |---|---|
    | `run.start` | Those of any run, and `idempotency_key` in place of the header. |
    | `input.respond` | `interrupt_id`, `response` and perhaps `approval_id`; or several, as `responses`. |

    `input.respond` also takes `update`, `goto`, `config` and `metadata`. A late one gets `no_such_interrupt`.
    """
    if idempotency_key and isinstance(params := body.get("params"), dict):
        body = {**body, "params": {"idempotency_key": idempotency_key, **params}}
    return reply(await commands.obey(call, thread_id, body))


@router.post("/threads/{thread_id}/stream/events", responses=sse.EVENT_STREAM)
async def subscribe(thread_id: UUID, body: Subscribe, call: StaysOpen) -> Response:
    """The thread's events, across runs, until the caller disconnects. A WebSocket here takes commands too.

    | channel | data |
    |---|---|
    | `lifecycle` | `running`, or `started` for a subgraph. Then `completed`, `interrupted` or `failed`. |
    | `input` | `input.requested`, with the interrupt as both `payload` and `value`; `input.answered`. |
    | `messages` | A model's reply as content blocks. One that breaks off is emptied and ends with `error`. |
    | `values`, `updates` | The state, and `{node: update}`. Messages that no model made arrive only here. |
    | `checkpoints` | `{id, parent_id, step, source}`, just before the step's `values`. |
    | `tools` | `tool-started`, `tool-output-delta`, `tool-finished`, `tool-error`. |
    | `tasks` | Starts and results, without the task's input. |
    | `custom`, `custom:name` | What the graph writes, and the named channels of its stream transformers. |

    A run that didn't begin with `run.start` feeds only `lifecycle` and `input`, and `values` and `updates` if
    it has those modes. A cancelled run's last event has `cancelled: true`.

    `seq` rises within a thread, with holes, and is the same on every replica. Drop repeats by `event_id`.
    `{"type": "gap"}` marks expired events. The thread need not exist yet.

    A WebSocket holds up to 200 subscriptions, which `subscription.subscribe` and `.unsubscribe` manage. It is
    authenticated by its handshake's headers, and `http.cors` must allow its `Origin`.
    """
    subscriptions = Subscriptions(call, thread_id)
    await subscriptions.add("only", body)
    return sse.event_stream(call.api.settings, _frames(call, subscriptions), {})


@router.websocket("/threads/{thread_id}/stream/events")
async def socket(thread_id: UUID, websocket: WebSocket, call: StaysOpen) -> None:
    await Socket(call, websocket, thread_id).serve()


async def _frames(call: Call, subscriptions: Subscriptions) -> AsyncIterator[bytes]:
    try:
        async for chunk in subscriptions.chunks():
            yield b"".join(map(_frame, chunk))
    except Unavailable:
        break_off()
    except commands.REFUSALS as error:
        yield sse.frame("error", wire.dumps(commands.refused(call, error, None)))


def _frame(rendered: Rendered) -> bytes:
    event, data = rendered
    return sse.frame("gap", data) if event is None else sse.frame(event.name, data, event.seq)
