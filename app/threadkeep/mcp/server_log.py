"""What an MCP server prints outside the protocol: logged at a bounded rate, without its secrets."""

from collections import deque
from collections.abc import Mapping, Sequence

import structlog

from threadkeep.mcp.framing import Frame, Oversized
from threadkeep.pacing import TokenBucket
from threadkeep.secrets import Scrubber

log = structlog.get_logger(__name__)

_KEPT_LINES = 40
_LINE_WIDTH = 2000
# Hiding "1" wherever it occurs would garble the text and protect nothing.
_SHORTEST_SECRET = 4


class ServerLog:
    def __init__(self, server: str) -> None:
        self._server = server
        self._scrubber = Scrubber()
        self._stderr: deque[Frame] = deque(maxlen=_KEPT_LINES)
        self._lines_since_start = 0
        self._allowance = TokenBucket(burst=200, per_second=20)
        self._skipped = 0

    def hide(self, variables: Mapping[str, str]) -> None:
        self._scrubber.add_variables(variables, _SHORTEST_SECRET)

    def redact(self, text: str) -> str:
        return self._scrubber.scrub(text)

    def note_start(self) -> None:
        self._lines_since_start = 0

    def stderr(self, lines: Sequence[Frame]) -> None:
        lines = [line for line in lines if line]
        self._stderr.extend(lines)
        self._lines_since_start += len(lines)
        self.record("MCP server stderr", lines)

    def record(self, event: str, lines: Sequence[Frame]) -> None:
        granted = self._allowance.take_up_to(len(lines))
        for line in lines[:granted]:
            skipped = {"lines_skipped": self._skipped} if self._skipped else {}
            self._skipped = 0
            log.info(event, mcp_server=self._server, line=self._shown(line), **skipped)
        self._skipped += len(lines) - granted

    def recent_stderr(self) -> list[str]:
        return [self._shown(line) for line in self._stderr]

    def last_words(self, count: int) -> list[str]:
        """The last lines of stderr since the latest start."""
        count = min(count, self._lines_since_start)
        return self.recent_stderr()[-count:] if count else []

    def _shown(self, line: Frame) -> str:
        if isinstance(line, Oversized):
            # Its start may end in half a secret, which wouldn't be recognised.
            return "[a line too long to keep]"
        margin = 4 * self._scrubber.longest
        text = self.redact(line[: 4 * _LINE_WIDTH + margin].decode(errors="replace").rstrip())
        return text if len(text) <= _LINE_WIDTH else text[:_LINE_WIDTH] + "…"
