"""Structured logs: readable on a terminal, JSON anywhere else. Libraries' logs take the same form."""

import logging
import sys

import structlog
from structlog.typing import Processor

# These print URLs, which may hold credentials, or repeat what we log ourselves.
_QUIET = (
    "httpx",
    "httpx2",
    "httpcore",
    "openai",
    "alembic",
    "procrastinate",
    "uvicorn",
    "mcp",
    "sse_starlette",
)


def configure_logs(level: str) -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        if sys.stderr.isatty()
        else structlog.processors.TimeStamper("iso"),
    ]
    rendering: list[Processor]
    if sys.stderr.isatty():
        # Not the default traceback: it prints local variables, and so secrets.
        rendering = [
            structlog.dev.ConsoleRenderer(
                exception_formatter=structlog.dev.plain_traceback, repr_native_str=True
            )
        ]
    else:
        rendering = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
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
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
    # In an outage it warns of every connection; the hub says it once.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
