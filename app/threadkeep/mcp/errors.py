"""How a call to an MCP server fails to get an answer.

CallFailed
├── CallNotSent   it certainly didn't reach the server, so it is safe to make again
└── CallLost      it may have had its effect

An answer that reports an error is a result, not an exception.
"""

from threadkeep.errors import ThreadkeepError


class CallFailed(ThreadkeepError):
    pass


class CallNotSent(CallFailed):
    pass


class CallLost(CallFailed):
    pass
