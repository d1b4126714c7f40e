"""Where a run came from. It is stored with the run, so that any replica can carry on the request's ids."""

from contextvars import ContextVar
from typing import NotRequired, TypedDict

# Only the API, which FastAPI has loaded already, and which does nothing while tracing is off.
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

request_id: ContextVar[str | None] = ContextVar("threadkeep_request_id", default=None)
api_url: ContextVar[str | None] = ContextVar("threadkeep_api_url", default=None)
"""Where the API is reached. A worker, which has none, knows it only from the runs that it executes."""


class Origin(TypedDict):
    request_id: str | None
    api_url: NotRequired[str | None]
    trace: dict[str, str]
    """The W3C headers of the request's span."""
    delay: float
    """The seconds that the caller asked the run to wait, which aren't the queue's doing."""


def current_origin(delay: float) -> Origin:
    trace: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(trace)
    return {"request_id": request_id.get(), "api_url": api_url.get(), "trace": trace, "delay": delay}
