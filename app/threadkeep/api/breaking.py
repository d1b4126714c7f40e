"""Breaks a response off when this process stops. The official clients take a clean end as final."""

import logging
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass
class _Response:
    is_broken: bool = False


_current: ContextVar[_Response] = ContextVar("threadkeep_response")


def breakable(app: ASGIApp) -> ASGIApp:
    """Goes outside the project's middleware, which would end the response properly on our behalf."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        _current.set(response := _Response())

        def send_all_but_the_end(message: Message) -> Awaitable[None]:
            if response.is_broken and message["type"] == "http.response.body":
                message = {**message, "more_body": True}
            return send(message)

        await app(scope, receive, send_all_but_the_end)

    return serve


def break_off() -> None:
    """The current response's connection will be closed without the mark of a complete body."""
    _current.get().is_broken = True
    logging.getLogger("uvicorn.error").addFilter(_is_not_about_a_break)


def _is_not_about_a_break(record: logging.LogRecord) -> bool:
    return "without completing response" not in str(record.msg)
