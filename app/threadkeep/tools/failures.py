"""What a tool's exception means, and how much of it may be shown."""

from typing import Any

import httpx
from langchain_core.tools import BaseTool, ToolException

from threadkeep.errors import CallLost, CallNotSent
from threadkeep.secrets import scrubbed, without_url_details
from threadkeep.tools.results import message_in

_BUSY_STATUSES = {408, 429, 502, 503, 504}
_LONGEST_DESCRIPTION = 2000
_NEVER_SENT = (CallNotSent, ConnectionRefusedError, httpx.ConnectError, httpx.ConnectTimeout)


class Handled(Exception):
    """A tool raised `error`, and its ToolNode has made `result` of that."""

    def __init__(self, error: Exception, result: Any) -> None:
        self.error, self.result = error, result


def describe(error: BaseException) -> str:
    # HTTP and database clients quote their URLs and headers in their errors.
    text = without_url_details(scrubbed(str(error))[:_LONGEST_DESCRIPTION])
    if text and isinstance(error, ToolException | CallLost | CallNotSent):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def may_pass(error: BaseException) -> bool:
    """Whether the same call may succeed in a moment. Says nothing of whether it is safe to repeat."""
    if isinstance(error, ConnectionError | TimeoutError | httpx.TransportError | CallLost | CallNotSent):
        return True
    return _status(error) in _BUSY_STATUSES


def may_have_happened(error: BaseException) -> bool:
    """Whether a request may have arrived although no reply did."""
    if isinstance(error, _NEVER_SENT):
        return False
    return isinstance(error, ConnectionError | TimeoutError | httpx.TransportError)


def shows_no_effect(outcome: Any, call_id: str | None, tool: BaseTool) -> bool:
    """Whether a try's result or exception says that nothing was done. A bug may come after the effect."""
    if isinstance(outcome, _NEVER_SENT) or _status(outcome) in range(400, 500):
        return True
    message = None if isinstance(outcome, Exception) else message_in(outcome, call_id)
    has_declined = isinstance(outcome, ToolException) or (message is not None and message.status == "error")
    # An MCP server, whose tools have a JSON Schema, reports its bugs in the same way.
    return has_declined and not isinstance(tool.args_schema, dict)


def _status(error: BaseException) -> Any:
    return getattr(getattr(error, "response", None), "status_code", None)
