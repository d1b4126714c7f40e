"""One connection to an MCP server, from its start to a crash, a replacement or the stop."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any

import structlog

from threadkeep import wire
from threadkeep.errors import CallFailed, CallLost, CallNotSent
from threadkeep.mcp.call import McpCall
from threadkeep.mcp.elicitation import Elicitations, Suspects, Unanswerable
from threadkeep.mcp.framing import Frame, Message, Oversized, decode, own_error
from threadkeep.mcp.server_log import ServerLog
from threadkeep.mcp.transport import Throttled, Transport, patiently
from threadkeep.pacing import backoff
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.tasks import Changes, Tasks

log = structlog.get_logger(__name__)

# The SDK's client counts its own requests from 0.
_FIRST_ID = 1_000_000
_INVALID_REQUEST = -32600
_LONGEST_PAUSE = 30.0


class Session:
    def __init__(
        self,
        name: str,
        config: McpServerConfig,
        transport: Transport,
        server_log: ServerLog,
        changes: Changes,
    ) -> None:
        # Here, because the SDK takes half a second to import, and many projects have no MCP server.
        from threadkeep.mcp.client import Client

        self._name = name
        self._config = config
        self._log = server_log
        self._changes = changes
        self._ids = itertools.count(_FIRST_ID)
        self._answers: dict[int, asyncio.Future[Message]] = {}
        self._open_questions: dict[int | str, asyncio.Task[None]] = {}
        self.transport = transport
        self.tasks = Tasks()
        self.client = Client(self._send_patiently, self.tasks)
        self.protocol_version: str | None = None
        self.calls: dict[int, McpCall] = {}
        """Those that someone still waits for, by request id."""
        self.questions = Elicitations(self.calls, config, changes)
        self.ended: str | None = None
        """Why it takes no more calls."""
        self.doubted_by: int | None = None
        """The oldest call that went unanswered since the server last answered a ping."""
        self.tools_changed = False
        self.has_served = False

    async def call(self, call: McpCall) -> Message:
        """Return the server's answer. Raises CallNotSent or CallLost with a reason."""
        request_id = next(self._ids)
        self.calls[request_id] = call
        call.in_flight = True
        try:
            answer = await self._request(request_id, "tools/call", call.params(request_id))
        except (CallFailed, asyncio.CancelledError) as error:
            if not isinstance(error, Throttled):
                self.doubted_by = min(request_id, self.doubted_by or request_id)
            if isinstance(error, CallNotSent):
                call.in_flight = call.rounds > 0
            else:
                self.questions.note_abandoned(request_id, call)
                params = {"requestId": request_id, "reason": "The caller stopped waiting"}
                self.tasks.spawn(self._tell({"method": "notifications/cancelled", "params": params}))
            raise
        finally:
            del self.calls[request_id]
            self._changes.notify()
        self.has_served = True
        return answer

    async def probe(self, method: str) -> None:
        """Even an error is a sign of life. Raises CallFailed with a reason."""
        is_stateless = self.client.is_stateless
        with suppress(Throttled):
            # The revision 2026-07-28 has no ping.
            await self._request(next(self._ids), "server/discover" if is_stateless else method, {})
            # No session ends when such a server is deployed anew, so only looking shows its new tools.
            self.tools_changed |= is_stateless and not self.client.announces_changes
        self.doubted_by = None
        self._changes.notify()

    async def subscribe_to_changes(self) -> None:
        """A stateless server tells of changes only while a request for them is open."""
        for failures in itertools.count():
            with suppress(CallFailed):
                wanted = {"notifications": {"toolsListChanged": True}}
                await self._request(next(self._ids), "subscriptions/listen", wanted)
            await asyncio.sleep(backoff(failures, 1, _LONGEST_PAUSE))

    def routing_headers(self, message: Message) -> dict[str, str]:
        return self.client.routing_headers(message)

    def retire(self, reason: str) -> None:
        """Take no more calls, but let those in flight finish."""
        self.ended = self.ended or reason
        self._changes.notify()

    def lose(self, reason: str) -> None:
        self.retire(reason)
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(CallLost(reason))

    async def close(self) -> None:
        self.lose("was stopped")
        try:
            await self.tasks.cancel()
        finally:
            self.client.close()
            await self.transport.close()

    def receive(self, frame: Frame, related: int | None = None) -> bool:
        if isinstance(frame, Oversized):
            messages = self._in_place_of(frame, related)
        else:
            noise, messages = decode(frame)
            if noise.strip():
                self._log.record("MCP server sent something that isn't protocol", [noise])
        for message in messages:
            self._route(message, related)
        return related is not None and any(_answered_id(message) == related for message in messages)

    def _in_place_of(self, frame: Oversized, related: int | None) -> list[Message]:
        limit = self._config.max_message_size.human_readable()
        reason = f"sent an answer over the limit of {limit}. Ask for less, or raise max_message_size"
        self._log.record("MCP server sent a message over max_message_size", [frame])
        request_id = frame.answered_id()
        request_id = related if request_id is None else request_id
        return [] if request_id is None else [own_error(request_id, reason)]

    def _route(self, message: Message, related: int | None) -> None:
        if (request_id := _answered_id(message)) is not None and request_id >= _FIRST_ID:
            self.questions.note_answered(request_id)
            if (answer := self._answers.get(request_id)) and not answer.done():
                answer.set_result(message)
            return
        match message:
            case {"method": "notifications/progress", "params": {"progressToken": int(token)} as params}:
                if call := self.calls.get(token):
                    call.report_progress(params)
            # The tools may also have changed just before a subscription began.
            case {"method": "notifications/tools/list_changed" | "notifications/subscriptions/acknowledged"}:
                self.tools_changed = True
                self._changes.notify()
            case {"method": "notifications/message", "params": params}:
                self._log.record("MCP server log", [wire.dumps(params)])
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as key}}:
                if question := self._open_questions.get(key):
                    question.cancel()
            case {"method": "elicitation/create", "id": int() | str() as key}:
                suspects = self.questions.suspects(related)
                answering = self._answer(key, message.get("params"), suspects, certain=related is not None)
                self._open_questions[key] = self.tasks.spawn(answering)
                self._open_questions[key].add_done_callback(lambda _: self._open_questions.pop(key, None))
            case {"method": str(method)} if "id" not in message:
                log.debug("MCP notification ignored", mcp_server=self._name, method=method[:100])
            case _:
                match message:
                    case {"result": {"protocolVersion": str(agreed)}}:
                        self.protocol_version = agreed
                if not self.client.receive(message):
                    self._log.record("MCP server sent a message that can't be used", [wire.dumps(message)])

    async def _request(self, request_id: int, method: str, params: dict[str, Any]) -> Message:
        answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._answers[request_id] = answer

        async def deliver() -> None:
            try:
                if not answer.done():
                    request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
                    await self.transport.send(self.client.stamped(request))
            except CallFailed as error:
                if not answer.done():
                    answer.set_exception(error)

        delivery = self.tasks.spawn(deliver())
        try:
            return await answer
        except asyncio.CancelledError:
            delivery.cancel()
            raise
        finally:
            del self._answers[request_id]

    async def _answer(self, key: int | str, params: Any, suspects: Suspects, *, certain: bool) -> None:
        try:
            await self._tell(
                {"id": key, "result": await self.questions.answer(params, suspects, certain=certain)}
            )
        except Unanswerable as why:
            log.warning("MCP server's question was refused", mcp_server=self._name, because=str(why))
            error = {"code": _INVALID_REQUEST, "message": f"Threadkeep can't pass this question on: {why}."}
            await self._tell({"id": key, "error": error})

    async def _tell(self, message: Message) -> None:
        # Nobody waits for these, and pings judge the server's health.
        with suppress(CallFailed):
            await self._send_patiently(self.client.stamped({"jsonrpc": "2.0", **message}))

    async def _send_patiently(self, message: Message) -> None:
        await patiently(lambda: self.transport.send(message), self._config.start_timeout)


def _answered_id(message: Message) -> int | None:
    if "method" in message:
        return None
    key = message.get("id")
    # Some servers echo ids as strings.
    if isinstance(key, str) and key.isdecimal() and len(key) < 19:
        return int(key)
    return key if isinstance(key, int) else None
