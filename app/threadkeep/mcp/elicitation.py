"""Elicitation: a server's question goes to the run whose call raised it, or to nobody.

Only streamable HTTP says which call a question belongs to. Elsewhere it is found by elimination:
the call that asks can't finish before it has its answer.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any
from uuid import UUID

from threadkeep.mcp.call import McpCall
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.tasks import Changes

# Short, because elimination goes wrong once the server could have given up on its question.
_SECONDS_TO_ELIMINATE = 2.0
_ACTIONS = ("accept", "decline", "cancel")
_CANCEL = {"action": "cancel"}


Suspects = dict[int, UUID | None]
"""Runs, by request id."""


class Unanswerable(Exception):
    """Says why a question is put to nobody."""


class Elicitations:
    def __init__(self, calls: Mapping[int, McpCall], config: McpServerConfig, changes: Changes) -> None:
        self._calls = calls
        self._config = config
        self._changes = changes
        self._asking_tools: set[str] = set()
        self._abandoned: dict[int, tuple[UUID | None, float]] = {}

    def must_wait(self, call: McpCall) -> bool:
        """Tools that are known to ask serve one run at a time, so that their questions can be told apart."""
        return call.remote_name in self._asking_tools and any(
            other.remote_name in self._asking_tools and other.run_id != call.run_id
            for other in self._calls.values()
        )

    def note_abandoned(self, request_id: int, call: McpCall) -> None:
        """A server may ignore the cancellation, carry on, and ask."""
        now = time.monotonic()
        self._abandoned = {key: entry for key, entry in self._abandoned.items() if entry[1] > now}
        self._abandoned[request_id] = (call.run_id, now + self._config.timeout)

    def note_answered(self, request_id: int) -> None:
        self._abandoned.pop(request_id, None)

    def suspects(self, related: int | None) -> Suspects:
        """The requests that a question arriving now may belong to, with their runs."""
        now = time.monotonic()
        runs = {key: run_id for key, (run_id, until) in self._abandoned.items() if until > now}
        runs |= {key: call.run_id for key, call in self._calls.items()}
        return runs if related is None else {key: runs[key] for key in runs.keys() & {related}}

    async def answer(self, params: Any, suspects: Suspects, *, certain: bool) -> dict[str, Any]:
        """Return the result for the server. Raises Unanswerable."""
        abandoned = suspects.keys() - self._calls.keys()

        def runs() -> set[UUID | None]:
            # A cancelled call stays a suspect even if it ends now: it may have asked just before.
            abandoned.update(suspects.keys() & self._abandoned.keys())
            return {run_id for key, run_id in suspects.items() if key in self._calls or key in abandoned}

        if not await self._changes.until(lambda: len(runs()) <= 1, _SECONDS_TO_ELIMINATE):
            raise Unanswerable("calls of several runs are in flight, and it could belong to any of them")
        calls = {key: self._calls[key] for key in suspects if key in self._calls}
        if not calls:
            raise Unanswerable("it belongs to no call in flight")
        if not certain and len(tools := {call.remote_name for call in calls.values()}) == 1:
            self._asking_tools |= tools
        return await self._ask(params, calls)

    async def _ask(self, params: Any, calls: dict[int, McpCall]) -> dict[str, Any]:
        reply = asyncio.create_task(put_to_a_person(params, [*calls.values()], self._config.question_timeout))
        reply.add_done_callback(lambda _: self._changes.notify())
        try:
            await self._changes.until(lambda: reply.done() or not calls.keys() & self._calls.keys())
        finally:
            reply.cancel()
            await asyncio.wait([reply])
        return _CANCEL if reply.cancelled() else reply.result()


async def put_to_a_person(params: Any, calls: list[McpCall], seconds: float) -> dict[str, Any]:
    """Ask in the run that the calls belong to, and return the result for the server. Raises Unanswerable."""
    if not isinstance(params, dict) or not isinstance(params.get("requestedSchema", {}), dict):
        raise Unanswerable("it is malformed")
    first, *others = calls
    if first.scope is None:
        raise Unanswerable("the call was made outside a run")
    question: dict[str, Any] = {
        "type": "mcp_elicitation",
        "server": first.server,
        "tool": None if others else first.name,
        "tool_call_id": None if others else first.tool_call_id,
    }
    question |= {key: params[key] for key in ("message", "url") if key in params}
    form = params.get("requestedSchema")
    with ExitStack() as pauses:
        for call in calls:
            pauses.enter_context(call.waiting_for_a_person())
        asking = first.scope.ask(question, _response_schema(form), seconds)
        try:
            return _as_result(await asyncio.create_task(asking, context=first.context.copy()), form)
        except TimeoutError:
            return _CANCEL
        except Exception as error:
            raise Unanswerable(f"asking failed with {type(error).__name__}") from None


def _response_schema(form: dict[str, Any] | None) -> dict[str, Any]:
    """The form's fields to accept, or MCP's own `{action, content}`."""

    def envelope(actions: list[str], **more: Any) -> dict[str, Any]:
        properties = {"action": {"enum": actions}, **more}
        return {"type": "object", "properties": properties, "required": [*properties]}

    if form is None:
        return envelope([*_ACTIONS])
    fields = {**form, "type": "object", "additionalProperties": False}
    fields.pop("$schema", None)
    return {"anyOf": [fields, envelope(["accept"], content=fields), envelope(["decline", "cancel"])]}


def _as_result(answer: Any, form: dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(answer, dict):
        return _CANCEL
    # A form may have a field of its own called "action".
    if form is not None and answer.keys() <= set(form.get("properties") or ()):
        return {"action": "accept", "content": answer}
    if answer.get("action") not in _ACTIONS:
        return _CANCEL
    return {key: answer[key] for key in ("action", "content") if key in answer}
