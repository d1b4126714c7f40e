"""Every error that Threadkeep raises on purpose.

ThreadkeepError
├── StartupError      the server can't start; printed as it is, with no traceback
│   └── ConfigError   a mistake in the project file or the environment
├── RequestError      a caller's request can't be served; carries an HTTP status
│   ├── Unauthenticated, Forbidden, Refused, NotFound, Conflict
│   └── TooSlow, TooLarge, Invalid, TooManyRequests, Unavailable
├── UnstorableState   a graph produced a value that no checkpoint can hold
├── SpendLimitReached, PriceUnknown   `auth.limits.spend` refused a model call
├── Superseded        another worker has taken this run over
└── CallFailed        a call to an MCP server got no answer
    └── CallNotSent, CallLost

The agent adds ModelFailed, and `once` adds EffectFailed.
"""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class ThreadkeepError(Exception):
    """Raised on purpose, with a message for a person."""


class StartupError(ThreadkeepError):
    """The server, or a command, can't start. The message says what to change."""


class ConfigError(StartupError):
    """The message starts with the file and line, or with the variable."""


class RequestError(ThreadkeepError):
    """Keyword arguments become extra fields of the reply."""

    status = 400
    headers: Mapping[str, str] | None = None

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields


class Unauthenticated(RequestError):
    status = 401


class Forbidden(RequestError):
    status = 403


class NotFound(RequestError):
    status = 404


class TooSlow(RequestError):
    status = 408


class Conflict(RequestError):
    status = 409


class TooLarge(RequestError):
    status = 413


class Invalid(RequestError):
    status = 422


class TooManyRequests(RequestError):
    status = 429


class Unavailable(RequestError):
    status = 503


class Refused(RequestError):
    """By one of the project's auth handlers, which chose the status."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


class UnstorableState(ThreadkeepError):
    """The message names the field."""


class SpendLimitReached(ThreadkeepError):
    """The run's user has spent all that they may."""


class PriceUnknown(ThreadkeepError):
    """The message names the model."""


class Superseded(ThreadkeepError):
    """Code that turns a tool's exceptions into results must let this one through."""


class CallFailed(ThreadkeepError):
    """An answer that reports an error is a result, and raises nothing."""


class CallNotSent(CallFailed):
    """The call certainly didn't reach the server, so it is safe to make again."""


class CallLost(CallFailed):
    """The call may have had its effect."""


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The last sentence of a message about an unknown name, with its leading space."""
    match = nearest(word[:200], choices)
    return f' Did you mean "{match}"?' if match else otherwise and f" {otherwise}"
