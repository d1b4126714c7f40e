"""What a server says outside the protocol: logged at a bounded rate, without its secrets."""

import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, unquote

import structlog

from threadkeep.mcp.framing import Frame, Oversized

log = structlog.get_logger(__name__)

_KEPT_LINES = 40
_LINE_WIDTH = 2000
# Hiding "1" or "true" wherever it occurs would garble the text and protect nothing.
_SHORTEST_SECRET = 4
_NOT_SECRETS = frozenset({"true", "false"})
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s]+)@")


class Allowance:
    """A token bucket."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst = burst
        self._per_second = per_second
        self._left = float(burst)
        self._counted_at = time.monotonic()

    def take(self, wanted: int = 1) -> int:
        now = time.monotonic()
        self._left = min(self._burst, self._left + (now - self._counted_at) * self._per_second)
        self._counted_at = now
        granted = min(wanted, int(self._left))
        self._left -= granted
        return granted


class ServerLog:
    def __init__(self, server: str) -> None:
        self._server = server
        self._labels: dict[str, str] = {}
        self._secrets: re.Pattern[str] | None = None
        self._stderr: deque[Frame] = deque(maxlen=_KEPT_LINES)
        self._lines_since_start = 0
        self._allowance = Allowance(burst=200, per_second=20)
        self._skipped = 0

    def hide(self, secrets: Mapping[str, str]) -> None:
        """From now on, show each value as `${NAME}`, which still tells the reader what to fix."""
        for name, value in secrets.items():
            for part in _telling_parts(value):
                if len(part) >= _SHORTEST_SECRET and part.lower() not in _NOT_SECRETS:
                    self._labels[part] = f"${{{name}}}"
        if self._labels:
            longest_first = sorted(self._labels, key=len, reverse=True)
            self._secrets = re.compile("|".join(map(re.escape, longest_first)))

    def redact(self, text: str) -> str:
        if self._secrets:
            text = self._secrets.sub(lambda match: self._labels[match[0]], text)
        return _URL_PASSWORD.sub(r"\1***@", text)

    def note_start(self) -> None:
        self._lines_since_start = 0

    def stderr(self, lines: Sequence[Frame]) -> None:
        lines = [line for line in lines if line]
        self._stderr.extend(lines)
        self._lines_since_start += len(lines)
        self.record("MCP server stderr", lines)

    def record(self, event: str, lines: Sequence[Frame]) -> None:
        granted = self._allowance.take(len(lines))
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
        margin = 4 * max(map(len, self._labels), default=0)
        text = self.redact(line[: 4 * _LINE_WIDTH + margin].decode(errors="replace").rstrip())
        return text if len(text) <= _LINE_WIDTH else text[:_LINE_WIDTH] + "…"


def _telling_parts(value: str) -> list[str]:
    """The value, and the pieces of it that a server may print alone."""
    parts = [value, *(line.strip() for line in value.splitlines())]
    if value.lower().startswith(("bearer ", "basic ", "token ")):
        parts.append(value.partition(" ")[2])
    if password := _URL_PASSWORD.search(value):
        parts += [password[2], unquote(password[2])]
    if "://" in value:
        parts += [item for _, item in parse_qsl(value.partition("?")[2])]
    return parts
