"""Keeps one configured MCP server running, and routes each call to its current session."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import structlog

from threadkeep.errors import CallFailed, CallLost, CallNotSent
from threadkeep.mcp import health, input_rounds
from threadkeep.mcp.call import McpCall
from threadkeep.mcp.catalog import Catalog
from threadkeep.mcp.framing import Message
from threadkeep.mcp.http import HttpTransport
from threadkeep.mcp.server_log import ServerLog
from threadkeep.mcp.session import Session
from threadkeep.mcp.status import ServerStatus, State
from threadkeep.mcp.stdio import StdioTransport
from threadkeep.mcp.transport import Throttled, Transport, patiently
from threadkeep.pacing import PausableTimeout
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.tasks import Changes, Tasks

log = structlog.get_logger(__name__)

_SECONDS_TO_COUNT_AS_STABLE = 10.0
_SECONDS_BETWEEN_LISTINGS = 0.2
_SECONDS_TO_LEARN_WHY = 0.5
_SESSIONS_PER_CALL = 3
_STDERR_LINES_IN_AN_ERROR = 10
_ON_REQUEST = "was restarted on request"


class Server:
    def __init__(
        self, name: str, config: McpServerConfig, root: Path, on_death: Callable[[str], None]
    ) -> None:
        self.name = name
        self.config = config
        self.catalog = Catalog(name, config.disabled_tools, self.call)
        self.last_error: str | None = None
        self.instructions: str | None = None
        """As it last gave them."""
        self._root = root
        self._log = ServerLog(name)
        self._changes = Changes()
        self._breaker = health.Breaker()
        self._tasks = Tasks(on_death)
        self._sessions: dict[Session, asyncio.Task[None] | None] = {}
        """All that aren't closed yet, each with the task that is closing it."""
        self._session: Session | None = None
        self._running = False
        self._starts = 0
        self._restart_wanted = False
        self._ready_since: datetime | None = None
        self._reason = "hasn't started yet"
        self._last_error_at: datetime | None = None

    @property
    def state(self) -> State:
        if not self._running:
            return "disabled" if self.config.disabled else "stopped"
        if self._ready_since and self._session and not self._session.ended:
            return "ready"
        if self._breaker.is_open:
            return "failed"
        return "restarting" if self.catalog.tools else "starting"

    async def start(self) -> None:
        """Return once it is ready, has failed, or has used up `start_timeout`. It goes on trying."""
        if self.config.disabled:
            return
        self._running = True
        self._tasks.spawn(self._supervise(), vital=f'the supervision of MCP server "{self.name}"')
        await self._settle()

    async def restart(self) -> None:
        self._breaker.reset()
        self._restart_wanted = True
        if self._session:
            self._session.retire(_ON_REQUEST)
        self._changes.notify()
        await self._changes.until(lambda: not self._restart_wanted or not self._running)
        await self._settle()

    async def stop(self) -> None:
        self._running = False
        self._changes.notify()
        await self._tasks.cancel()
        await asyncio.gather(*[self._close(session) for session in list(self._sessions)])

    def unavailable(self) -> str | None:
        match self.state:
            case "ready" | "restarting":
                return None if self.catalog.tools else self._about("offers no tools at present")
            case "disabled" | "stopped" as state:
                return self._about(f"is {state}")
            case _:
                return self._about(self._reason)

    def status(self) -> ServerStatus:
        state = self.state
        alive = self._session if self._session and not self._session.ended else None
        return ServerStatus(
            name=self.name,
            state=state,
            transport=self.config.type or ("http" if self.config.url else "stdio"),
            stateless=bool(alive and alive.client.is_stateless),
            required=self.config.required,
            pid=alive.transport.pid if alive else None,
            restarts=max(self._starts - 1, 0),
            tools=[tool.name for tool in self.catalog.tools],
            calls_in_flight=sum(len(session.calls) for session in self._sessions),
            ready_since=self._ready_since if state == "ready" else None,
            last_error=self.last_error,
            last_error_at=self._last_error_at,
            stderr=self._log.recent_stderr(),
        )

    async def call(self, call: McpCall) -> Message:
        """Return the server's answer. Raises CallNotSent or CallLost."""
        guarded = call.pause_guard is not None and "timeout" not in self.config.model_fields_set
        call.sends_user = self.config.send_user
        call.timeout = PausableTimeout(None if guarded else self.config.timeout)
        try:
            async with call.timeout:
                return await self._complete(call)
        except TimeoutError:
            doing = "answer" if call.in_flight else "become free"
            reason = f"didn't {doing} within {self.config.timeout:g} s"
        except CallFailed as error:
            reason = str(error)
        if call.in_flight:
            raise CallLost(f"{self._about(reason)} The call to {call.name} may or may not have taken effect.")
        raise CallNotSent(f"{self._about(reason)} The call to {call.name} was not made.")

    async def _complete(self, call: McpCall) -> Message:
        while True:
            answer = await patiently(lambda: self._deliver(call), self.config.restart_wait)
            if not input_rounds.asks_for_input(answer):
                return answer
            if refusal := await input_rounds.prepare_next_round(call, answer, self.config.question_timeout):
                return refusal

    async def _deliver(self, call: McpCall) -> Message:
        refused_by: list[Session] = []
        reason = ""
        while len(refused_by) < _SESSIONS_PER_CALL:
            session = await self._session_for(call)
            if session in refused_by:
                # It has answered a ping since, so what it refuses is this call.
                break
            try:
                return await session.call(call)
            except Throttled:
                raise
            except CallNotSent as error:
                refused_by.append(session)
                reason = str(error)
        raise CallNotSent(reason)

    async def _session_for(self, call: McpCall) -> Session:
        while True:
            session = self._session
            if session is None or self.state != "ready":
                await self._changes.until(self._is_settled, self.config.restart_wait)
                if self.state != "ready":
                    raise CallNotSent(f"is unavailable: it {self._reason if self._running else 'is stopped'}")
            elif session.doubted_by:
                # Held back, because a call that is sent to a stuck server can't be taken back.
                await self._changes.next()
            elif session.questions.must_wait(call):
                with call.waiting_for_a_person():
                    await self._changes.next()
            else:
                return session

    def _is_settled(self) -> bool:
        return self.state not in ("starting", "restarting")

    async def _settle(self) -> None:
        # The margin lets a start that hangs report so itself.
        await self._changes.until(self._is_settled, self.config.start_timeout + _SECONDS_TO_LEARN_WHY)

    async def _supervise(self) -> None:
        while True:
            self._restart_wanted = False
            self._starts += 1
            self._log.note_start()
            session = Session(self.name, self.config, self._transport(), self._log, self._changes)
            self._session, self._sessions[session] = session, None
            self._changes.notify()
            await self._live(session)
            if session.calls:
                self._tasks.spawn(self._close_when_idle(session))
            else:
                # First, as it may hold a port or a lock that the next one needs.
                await self._close(session)
            await self._changes.until(lambda: self._restart_wanted, self._breaker.pause())

    async def _live(self, session: Session) -> None:
        session.tasks.spawn(self._open(session))
        limit = self.config.start_timeout
        hung = not await self._changes.until(lambda: self._ready_since or session.ended, limit)
        if hung:
            session.retire(
                f"wasn't ready within {limit:g} s. Check that it speaks MCP, or raise start_timeout"
            )
        await self._changes.until(lambda: session.ended)
        ready_since, self._ready_since = self._ready_since, None
        self._reason = session.ended or ""
        if session.ended == _ON_REQUEST:
            return
        now = datetime.now(UTC)
        if session.has_served or (now - (ready_since or now)).total_seconds() > _SECONDS_TO_COUNT_AS_STABLE:
            self._breaker.reset()
        self._breaker.note_failure(started=ready_since is not None, hung=hung)
        self.last_error, self._last_error_at = self._about(self._reason), now
        if words := self._log.last_words(_STDERR_LINES_IN_AN_ERROR):
            self.last_error += "\n  ".join([" Its last lines of stderr:", *words])
        log.warning("MCP server is down", mcp_server=self.name, state=self.state, error=self.last_error)
        self._changes.notify()

    async def _open(self, session: Session) -> None:
        try:
            await session.transport.open(session)
            instructions = await session.client.shake_hands(prefer_stateless=self.config.stateless)
            listed = await session.client.list_tools()
            if not listed:
                raise CallFailed("offers no tools. Check its arguments and environment")
            if session.ended:
                return
            self.instructions = instructions
            self.catalog.update(listed)
        except (CallFailed, OSError, ValueError) as error:
            # An exit code explains more than a broken pipe does.
            await self._changes.until(
                lambda: session.ended, _SECONDS_TO_LEARN_WHY * bool(session.transport.pid)
            )
            session.retire(str(error) if isinstance(error, CallFailed) else f"can't start: {error}")
            return
        self._ready_since = datetime.now(UTC)
        self._breaker.note_started()
        self._changes.notify()
        log.info("MCP server is ready", mcp_server=self.name, pid=session.transport.pid, tools=len(listed))
        session.tasks.spawn(health.watch(session, self.config, self._changes))
        if session.client.announces_changes:
            session.tasks.spawn(session.subscribe_to_changes())
        await self._follow_tool_changes(session)

    async def _follow_tool_changes(self, session: Session) -> None:
        while await self._changes.until(lambda: session.tools_changed):
            session.tools_changed = False
            try:
                listed = await session.client.list_tools()
            except CallFailed as error:
                log.warning("MCP tools not refreshed", mcp_server=self.name, error=self._about(str(error)))
            else:
                if not session.ended:
                    self.catalog.update(listed)
            # Some servers announce a change every time they are asked.
            await asyncio.sleep(_SECONDS_BETWEEN_LISTINGS)

    async def _close_when_idle(self, session: Session) -> None:
        await self._changes.until(lambda: not session.calls)
        await self._close(session)

    async def _close(self, session: Session) -> None:
        # Shielded, so that a stop waits for a close that has begun instead of cutting it short.
        closing = self._sessions[session] = self._sessions.get(session) or asyncio.create_task(
            session.close()
        )
        await asyncio.shield(closing)
        self._sessions.pop(session, None)

    def _transport(self) -> Transport:
        if self.config.url is not None:
            return HttpTransport(self.config.url.get_secret_value(), self.config, self._log)
        return StdioTransport(self.config.command or "", self.config, self._root, self._log)

    def _about(self, reason: str) -> str:
        return f'MCP server "{self.name}" {self._log.redact(reason).rstrip(".")}.'
