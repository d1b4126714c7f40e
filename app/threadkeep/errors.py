"""Every error that Threadkeep raises on purpose.

ThreadkeepError
├── StartupError      the server can't start; printed as it is, with no traceback
│   └── ConfigError   a mistake in the project file or the environment
├── RequestError      a caller's request can't be served; carries an HTTP status
│   ├── Unauthenticated, Forbidden, NotFound, Conflict
│   └── TooLarge, Invalid, TooManyRequests, Unavailable
├── UnstorableState   a graph produced a value that no checkpoint can hold
└── Superseded        another worker has taken this run over

The agent, the tool guards and the MCP supervisor add their own below ThreadkeepError.
"""

from typing import Any


class ThreadkeepError(Exception):
    pass


class StartupError(ThreadkeepError):
    pass


class ConfigError(StartupError):
    pass


class RequestError(ThreadkeepError):
    """Keyword arguments become extra fields of the reply."""

    status = 400

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields


class Unauthenticated(RequestError):
    status = 401


class Forbidden(RequestError):
    status = 403


class NotFound(RequestError):
    status = 404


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


class UnstorableState(ThreadkeepError):
    pass


class Superseded(ThreadkeepError):
    """Code that turns a tool's exceptions into results must let this one through."""
