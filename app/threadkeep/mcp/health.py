"""Pings an MCP server to tell a busy one from a stuck one, and times the restarts of a failed one."""

import asyncio

from threadkeep.errors import CallFailed
from threadkeep.mcp.session import Session
from threadkeep.pacing import backoff
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.tasks import Changes

_TICK = 0.1
_SECONDS_TO_LEARN_WHY = 0.5

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 30.0
_FAILURES_TO_OPEN = 5
_FAILED_STARTS_TO_OPEN = 3


async def watch(session: Session, config: McpServerConfig, changes: Changes) -> None:
    """Ping at intervals, and at once after a call goes unanswered. Retire the session if it fails."""
    while not session.ended:
        await changes.until(lambda: session.doubted_by, config.ping_interval)
        await _check(session, config, changes)


async def _check(session: Session, config: McpServerConfig, changes: Changes) -> None:
    probes = [session.tasks.spawn(_probe(session, "ping", changes))]
    # Counted in ticks, so that a stall of our own event loop isn't blamed on the server.
    waited = silence = 0.0
    while not (await asyncio.wait(probes, timeout=_TICK, return_when="FIRST_COMPLETED"))[0]:
        waited += _TICK
        silence = 0.0 if _is_busy(session) else silence + _TICK
        patience = config.cancel_grace if session.doubted_by else config.ping_timeout
        if silence >= patience:
            stuck = f"was still stuck {patience:g} s after a call was cancelled"
            session.retire(stuck if session.doubted_by else f"didn't answer a ping within {patience:g} s")
            break
        if waited >= patience / 2 and len(probes) == 1:
            # Hand-written servers often ignore pings, but every server lists its tools.
            probes.append(session.tasks.spawn(_probe(session, "tools/list", changes)))
    for probe in probes:
        probe.cancel()


async def _probe(session: Session, method: str, changes: Changes) -> None:
    try:
        await session.probe(method)
    except CallFailed as error:
        # An exit code explains more than a broken pipe does.
        await changes.until(lambda: session.ended, _SECONDS_TO_LEARN_WHY)
        session.retire(str(error))


def _is_busy(session: Session) -> bool:
    """Whether a call that is still wanted explains the silence."""
    if session.doubted_by is None:
        return bool(session.calls)
    # Later calls are only queued behind the abandoned one.
    return any(key < session.doubted_by and not call.timeout.pauses for key, call in session.calls.items())


class Breaker:
    """Counts failures in a row. While it is open, calls fail at once and starts go on as probes."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self.note_started()

    def note_started(self) -> None:
        self._failed_starts = 0
        self.is_open = False

    def note_failure(self, *, started: bool, hung: bool) -> None:
        self._failures += 1
        self._failed_starts += not started
        # One start that hangs has already taken longer than any caller waits.
        self.is_open |= (
            hung or self._failures >= _FAILURES_TO_OPEN or self._failed_starts >= _FAILED_STARTS_TO_OPEN
        )

    def pause(self) -> float:
        """Seconds until the next start."""
        return backoff(self._failures - 1, _FIRST_PAUSE, _LONGEST_PAUSE)
