"""Structured logs: readable on a terminal, JSON anywhere else. Libraries' logs take the same form."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor

from threadkeep.secrets import needs_scrubbing, scrubbed

# These print URLs, which may hold credentials, or repeat what we log ourselves.
_QUIET = (
    "apprise",
    "httpx",
    "httpx2",
    "httpcore",
    "httpcore2",
    "urllib3",
    "openai",
    "alembic",
    "procrastinate",
    "uvicorn",
    "mcp",
    "sse_starlette",
)
_LEVELS = {"exception": "error", "warn": "warning"}
_LONGEST_VALUE = 8000
# A caller could otherwise blank these out, by sending them as secrets.
_OUR_OWN = frozenset({"thread_id", "run_id", "level", "timestamp"})
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Not the default traceback: it prints local variables, and so secrets.
_render = structlog.dev.ConsoleRenderer(
    exception_formatter=structlog.dev.plain_traceback, repr_native_str=True
)


def json_line(_logger: object, _method: str, event: EventDict) -> str:
    with suppress(TypeError):
        line = orjson.dumps(event, default=str, option=orjson.OPT_UTC_Z).decode()
        # Most lines are short and plain. A backslash could hide a secret from the quick test.
        if line.isascii() and "\\" not in line and len(line) < _LONGEST_VALUE and not needs_scrubbing(line):
            return line
    # As ASCII, since some readers also end a line at U+0085 and U+2028.
    return json.dumps(_cleaned(event), separators=(",", ":"))


def terminal_line(logger: object, method: str, event: EventDict) -> str:
    event = {**_cleaned(event), "timestamp": time.strftime("%H:%M:%S")}
    # The renderer escapes the other values. These two must not start a line, or move the cursor.
    event["event"] = _escaped(str(event.get("event")))
    if trace := event.get("exception"):
        event["exception"] = "\n".join(f"  | {_escaped(line)}" for line in str(trace).split("\n"))
    return _render(logger, method, event)


def _escaped(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _cleaned(event: EventDict) -> dict[str, Any]:
    return {
        name: _clean(value, str if name in _OUR_OWN else scrubbed, depth=20) for name, value in event.items()
    }


def _clean(value: Any, scrub: Callable[[str], str], depth: int) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, dict) and depth:
        return {scrub(str(key)): _clean(item, scrub, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_clean(item, scrub, depth - 1) for item in value]
    # Scrubbed first, or a cut could leave half a secret. The middle goes: a traceback ends in its cause.
    text, half = scrub(str(value)), _LONGEST_VALUE // 2
    return text if len(text) <= _LONGEST_VALUE else f"{text[:half]}[...]{text[-half:]}"


def _stamp(_logger: object, method: str, event: EventDict) -> EventDict:
    """Leaves the time for orjson to format, which costs a fraction of structlog's TimeStamper."""
    event["level"], event["timestamp"] = _LEVELS.get(method, method), datetime.now(UTC)
    return event


def configure_logs(level: str) -> None:
    shared: list[Processor] = [structlog.contextvars.merge_contextvars, _stamp]
    rendering: list[Processor] = [
        structlog.processors.format_exc_info,
        terminal_line if sys.stderr.isatty() else json_line,
    ]
    structlog.configure(
        processors=[*shared, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
    # In an outage it warns of every connection; the hub says it once.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
